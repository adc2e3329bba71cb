package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/atomicfile"
	"mkbundle/internal/progress"
	"mkbundle/internal/source"
	"mkbundle/internal/units"
	"mkbundle/runtime"
)

type createOptions struct {
	model    string
	output   string
	quant    quantFlag
	ptx      ptxFlags
	defaults []string
}

func (o *createOptions) flags() *pflag.FlagSet {
	flags := newFlags("create")
	flags.StringVarP(&o.output, "output", "o", "", "the bundle to write; a `FILE` that ends in .gguf gets the model alone")
	o.quant.register(flags)
	o.ptx.register(flags)
	return flags
}

func (o *createOptions) parse(arguments []string) error {
	flags := o.flags()
	if err := flags.Parse(arguments); err != nil {
		return usagef("%w; see `mkbundle help create` (arguments for the bundle go after --)", err)
	}
	models := flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		models, o.defaults = models[:dash], models[dash:]
	}
	switch {
	case len(models) == 0 || models[0] == "":
		return usagef("create needs a model: mkbundle create MODEL -o model.bin")
	case len(models) > 1:
		return usagef("create takes one model, and %q is a second; arguments for the bundle go after --", models[1])
	case o.output == "" || o.output == "-":
		return usagef("create needs a file to write: add -o model.bin")
	case o.modelOnly() && len(o.defaults) > 0:
		return usagef("%s would be a plain GGUF file, which cannot hold default arguments; name it model.bin", o.output)
	case o.ptx.insist && o.ptx.decline:
		return usagef("--ptx and --no-ptx contradict each other; give one")
	case o.ptx.insist && o.modelOnly():
		return usagef("%s would be a plain GGUF file, which cannot hold PTX; name it model.bin", o.output)
	}
	o.model = models[0]
	if err := runtime.Check(nil, 0, o.defaults); err != nil {
		return usageError{err}
	}
	return nil
}

func (o *createOptions) modelOnly() bool { return strings.EqualFold(filepath.Ext(o.output), ".gguf") }

// create does what can fail quickly before what takes long.
func create(arguments []string) error {
	var o createOptions
	if err := o.parse(arguments); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program's file, which is the bundle's runtime: %w", err)
	}
	if err := checkOutput(o.output, self, o.model); err != nil {
		return err
	}
	model, head, size, err := openRunnable(ctx, o.model, o.quant, o.defaults)
	if err != nil {
		return err
	}
	contents := bundler.Contents{Version: currentVersion(), Target: target, ModelSize: size, Args: o.defaults}
	if !o.modelOnly() {
		if contents.Runtime, err = os.ReadFile(self); err != nil {
			return err
		}
		if contents.Files, err = kernelMembers(ctx, head, size, o.ptx); err != nil {
			return err
		}
	}
	inputs, err := model.Fetch(ctx)
	if err != nil {
		return err
	}
	if err := checkOutput(o.output, inputs...); err != nil {
		return err
	}
	if err := o.write(ctx, model, contents); err != nil {
		return err
	}
	return o.announce()
}

// openRunnable opens a model, unless the runtime could not run it. It also
// returns the start and the size of the model's file.
func openRunnable(ctx context.Context, argument string, q quantFlag, defaults []string) (model source.Model, head []byte, size int64, err error) {
	model, err = source.Open(ctx, argument, source.Options{Quant: q.chosen, Log: os.Stderr})
	if err != nil {
		return nil, nil, 0, err
	}
	head, size, err = model.Head(ctx)
	if err != nil {
		return nil, nil, 0, err
	}
	if err := runtime.Check(head, size, defaults); err != nil {
		return nil, nil, 0, fmt.Errorf("%s: %w", argument, err)
	}
	return model, head, size, nil
}

// checkOutput refuses a path that cannot be written, or that is an input under
// any name.
func checkOutput(output string, inputs ...string) error {
	if err := atomicfile.Check(output); err != nil {
		return err
	}
	existing, err := os.Stat(output)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("the output %s is the same file as the input %s; choose another name with -o", output, input)
		}
	}
	return nil
}

func (o *createOptions) write(ctx context.Context, model source.Model, contents bundler.Contents) error {
	size := contents.ModelSize
	meter := progress.Start(os.Stderr, "Writing "+filepath.Base(o.output), 0, size)
	defer meter.Close()
	stream := source.Stream{Model: model, Meter: meter}
	if o.modelOnly() {
		return source.Save(ctx, o.output, size, stream)
	}
	contents.Model = stream
	return bundler.Create(ctx, o.output, contents)
}

func (o *createOptions) announce() error {
	info, err := os.Stat(o.output)
	if err != nil {
		return err
	}
	command := o.output
	if filepath.Base(command) == command {
		command = "." + string(filepath.Separator) + command
	}
	if strings.Contains(command, " ") {
		command = `"` + command + `"`
	}
	if o.modelOnly() {
		command = "mkbundle run " + command
	}
	if len(o.defaults) == 0 { // Defaults may choose another mode.
		command += " chat"
	}
	fmt.Fprintf(os.Stderr, "Wrote %s (%s). Try: %s\n", o.output, units.Bytes(info.Size()), command)
	return nil
}
