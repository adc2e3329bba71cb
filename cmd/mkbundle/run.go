package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

func runFlags(q *quantFlag) *pflag.FlagSet {
	flags := newFlags("run")
	flags.SetInterspersed(false) // All that follows the model is the runtime's.
	q.register(flags)
	return flags
}

func run(arguments []string) error {
	var q quantFlag
	flags := runFlags(&q)
	if err := flags.Parse(arguments); err != nil {
		return usagef("%w; the runtime's arguments go after the model", err)
	}
	if flags.Arg(0) == "" {
		return usagef("run needs a model: mkbundle run MODEL chat")
	}
	argument := flags.Arg(0)
	launch := runtime.Launch{Command: []string{os.Args[0], "run", argument}, Version: currentVersion(), Args: flags.Args()[1:], Open: mapModel}
	if needsModel(launch.Args) {
		path, name, err := locate(argument, q, launch.Args)
		if err != nil {
			return err
		}
		if launch.Model, _, _, err = mapModel(path); err != nil {
			return err
		}
		launch.Name = name
	}
	return exitStatus(runtime.Main(launch))
}

// mapModel maps a GGUF file, or the one in a bundle or a llamafile. Nothing else
// of those is used.
func mapModel(path string) (model []byte, name string, release func() error, err error) {
	packed, err := openPacked(path)
	if err != nil {
		return nil, "", nil, err
	}
	if packed == nil {
		mapping, err := mmap.Open(path)
		if err != nil {
			return nil, "", nil, err
		}
		return mapping.Data, filepath.Base(path), mapping.Close, nil
	}
	if !packed.aligned {
		_ = packed.release()
		return nil, "", nil, fmt.Errorf("%s: the model in it is not aligned, so it cannot run in place; pack it with mkbundle create", path)
	}
	return packed.data, packed.Name(), packed.release, nil
}

// needsModel spares a download to someone who only asks for help. After another
// flag, the same word may be that flag's value.
func needsModel(arguments []string) bool {
	i := slices.IndexFunc(arguments, func(a string) bool { return a == "-h" || a == "--help" || a == "--version" })
	return i < 0 || i > 0 && strings.HasPrefix(arguments[i-1], "-") && arguments[i-1] != "--server"
}

// locate returns the model as a file, and its name. It refuses what cannot run
// before it downloads or converts anything large.
func locate(argument string, q quantFlag, arguments []string) (path, name string, err error) {
	if _, member := cutMember(argument); (member != "" || source.IsFile(argument)) && q.chosen == nil {
		return argument, filepath.Base(argument), nil // The runtime checks the rest.
	}
	if err := runtime.Check(nil, 0, arguments); err != nil {
		return "", "", usageError{cmp.Or(errors.Unwrap(err), err)} // Without "in the default arguments".
	}
	ctx, stop := interruptible()
	defer stop()
	model, err := openModel(ctx, argument, q)
	if err != nil {
		return "", "", err
	}
	if _, _, err := checkModel(ctx, model, argument, nil); err != nil {
		return "", "", err
	}
	path, err = model.Path(ctx)
	return path, model.Name(), err
}
