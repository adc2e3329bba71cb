package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"mkbundle/internal/progress"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

type createOptions struct {
	packing
	model string
	quant quantFlag
}

func (o *createOptions) flags() *pflag.FlagSet {
	flags := newFlags("create")
	flags.StringVarP(&o.output, "output", "o", "", "the bundle to write; a `FILE` that ends in .gguf gets the model alone")
	o.quant.register(flags)
	o.register(flags)
	return flags
}

func (o *createOptions) parse(arguments []string) error {
	flags := o.flags()
	models, err := o.packing.parse(flags, arguments)
	switch {
	case err != nil:
		return err
	case len(models) == 0 || models[0] == "":
		return usagef("create needs a model: mkbundle create MODEL -o model.bin")
	case len(models) > 1:
		return usagef("create takes one model, and %q is a second; arguments for the bundle go after --", models[1])
	case o.output == "" || o.output == "-":
		return usagef("create needs a file to write: add -o model.bin")
	case o.modelOnly() && len(o.defaults) > 0:
		return usagef("%s would be a plain GGUF file, which cannot hold default arguments; name it model.bin", o.output)
	}
	flags.Visit(func(flag *pflag.Flag) {
		if o.modelOnly() && flag.Name != "output" && flag.Name != "quant" && flag.Name != "no-ptx" {
			err = usagef("%s would be a plain GGUF file, to which --%s does not apply; name it model.bin", o.output, flag.Name)
		}
	})
	if err != nil {
		return err
	}
	o.model = models[0]
	return o.checkDefaults()
}

// create does what can fail quickly before what takes long.
func create(arguments []string) error {
	var o createOptions
	if err := o.parse(arguments); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if err := checkOutput(o.output, append(o.inputs(), o.model)...); err != nil {
		return err
	}
	model, err := openModel(ctx, o.model, o.quant)
	if err != nil {
		return err
	}
	if o.modelOnly() {
		return o.saveModel(ctx, model)
	}
	var inherited settings
	if packed, ok := model.(*packedModel); ok {
		if inherited, err = packed.settings(!o.hasDefaults); err != nil {
			return err
		}
	}
	contents, err := o.contents(ctx, model, o.model, inherited)
	if err != nil {
		return err
	}
	if err := o.fetch(ctx, model); err != nil {
		return err
	}
	if !o.hasDefaults && len(contents.Args) > 0 {
		o.notef("The default arguments come from %s: %s", o.model, quoteArguments(contents.Args))
	}
	return o.write(ctx, model, contents)
}

func (o *createOptions) fetch(ctx context.Context, model source.Model) error {
	inputs, err := model.Fetch(ctx)
	if err != nil {
		return err
	}
	return checkOutput(o.output, inputs...)
}

func (o *createOptions) saveModel(ctx context.Context, model source.Model) error {
	head, size, err := checkModel(ctx, model, o.model, nil)
	if err != nil {
		return err
	}
	if err := o.fetch(ctx, model); err != nil {
		return err
	}
	arguments := runtime.FirstArguments(head, size) // Writing may unmap the head.
	meter := progress.Start(os.Stderr, "Writing "+filepath.Base(o.output), 0, size)
	err = source.Save(ctx, o.output, size, source.Stream{Model: model, Meter: meter})
	meter.Close()
	if err != nil {
		return err
	}
	return o.announce("Try: mkbundle run " + commandFor(o.output) + " " + arguments)
}

// openModel finds the model that a MODEL argument names.
func openModel(ctx context.Context, argument string, q quantFlag) (source.Model, error) {
	packed, err := openPacked(argument)
	switch {
	case err != nil:
		return nil, err
	case packed == nil:
		return source.Open(ctx, argument, source.Options{Quant: q.chosen, Log: os.Stderr})
	case q.chosen != nil:
		return nil, fmt.Errorf("%s: --quant converts safetensors, and a GGUF file keeps its types; leave it out", argument)
	}
	return packed, nil
}

// checkModel refuses a model that the runtime could not run. It returns the
// start and the size of the model's file.
func checkModel(ctx context.Context, model source.Model, label string, defaults []string) (head []byte, size int64, err error) {
	if head, size, err = model.Head(ctx); err != nil {
		return nil, 0, err
	}
	if err := runtime.Check(head, size, defaults); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", label, err)
	}
	return head, size, nil
}
