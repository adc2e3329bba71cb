package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

func runFlags(o *source.Options) *pflag.FlagSet {
	flags := newFlags("run")
	flags.SetInterspersed(false) // All that follows the model is the runtime's.
	flags.Func("quant", quantHelp("TYPE"), func(name string) (err error) {
		o.Quant, err = parseQuant(name)
		return err
	})
	flags.StringArrayVar(&o.Adapters, "lora", nil, "merge `ADAPTER`, a PEFT folder or a GGUF adapter, before quantizing; may be repeated")
	return flags
}

func run(arguments []string) error {
	o := source.Options{Log: os.Stderr, Quick: true}
	flags := runFlags(&o)
	if err := flags.Parse(arguments); err != nil {
		return usagef("%w; the runtime's arguments go after the model", err)
	}
	if flags.Arg(0) == "" {
		return usagef("run needs a model: mkbundle run MODEL chat")
	}
	argument := flags.Arg(0)
	defaults, err := runDefaults(argument, flags.Args()[1:])
	if err != nil {
		return err
	}
	// The runtime opens the model last, so that help or a mistake costs no download.
	var located source.Model // unless the argument is a file that runs as it is
	open := func(ctx context.Context, path string) ([]byte, string, func() error, error) {
		if path != argument {
			return mapModel(ctx, path)
		}
		path, name, opened, err := locate(ctx, argument, o)
		if err != nil {
			return nil, "", nil, err
		}
		located = opened
		model, ownName, release, err := mapModel(ctx, path)
		return model, cmp.Or(name, ownName), release, err
	}
	openProjector := func(ctx context.Context, path string) ([]byte, func() error, error) {
		if file, _ := cutMember(path); located == nil || source.IsFile(file) {
			return mapProjector(ctx, path)
		}
		if packed, isPacked := located.(*packedModel); isPacked {
			inCache, _ := packed.Path(ctx)
			return mapProjector(ctx, inCache)
		}
		return fetchProjector(ctx, located)
	}
	return exitStatus(runtime.Main(runtime.Launch{
		Command: []string{os.Args[0], "run", argument}, Version: currentVersion(),
		Defaults: append(defaults, "-m", argument), Args: flags.Args()[1:], Open: open, OpenProjector: openProjector,
	}))
}

// runDefaults returns the settings of a model in Ollama's store, and none for any other.
func runDefaults(argument string, arguments []string) ([]string, error) {
	if !source.IsOllama(argument) {
		return nil, nil
	}
	model, err := source.Open(context.Background(), argument, source.Options{Log: io.Discard})
	if err != nil {
		return nil, err
	}
	l := lineupOf(model, argument)
	return l.defaults(), l.parts[0].checkTemplate(arguments)
}

// serve runs a server with no model of its own, for --models-dir or -m.
func serve(arguments []string) error {
	return exitStatus(runtime.Main(runtime.Launch{Command: os.Args[:1], Version: currentVersion(), Args: arguments, Open: mapModel, OpenProjector: mapProjector}))
}

// mapModel maps a GGUF file, or the one in a bundle or a llamafile. Nothing else
// of those is used.
func mapModel(_ context.Context, path string) (model []byte, name string, release func() error, err error) {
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

// locate returns the model as a file, and its name unless the file says it. It refuses
// what cannot run before it downloads or converts anything large.
func locate(ctx context.Context, argument string, o source.Options) (path, name string, model source.Model, err error) {
	if _, member := cutMember(argument); (member != "" || source.IsFile(argument)) && o.Quant == nil && len(o.Adapters) == 0 {
		return argument, "", nil, nil // The runtime checks the rest.
	}
	if model, err = openModel(ctx, argument, o); err != nil {
		return "", "", nil, err
	}
	if _, _, err := checkModel(ctx, model, argument, nil); err != nil {
		return "", "", nil, err
	}
	path, err = model.Path(ctx)
	return path, model.Name(), model, err
}

func openModel(ctx context.Context, argument string, o source.Options) (source.Model, error) {
	model, err := openSource(ctx, argument, o)
	if packed, isPacked := model.(*packedModel); isPacked {
		return source.Rewrite(ctx, packed, argument, o)
	}
	return model, err
}
