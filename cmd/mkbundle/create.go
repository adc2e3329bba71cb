package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/internal/progress"
	"mkbundle/internal/source"
)

type createOptions struct{ packing }

func (o *createOptions) flags() *pflag.FlagSet {
	flags := newFlags("create")
	flags.StringVarP(&o.output, "output", "o", "", "the bundle to write; a `FILE` that ends in .gguf gets the model alone")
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
	case o.output == "" || o.output == "-":
		return usagef("create needs a file to write: add -o model.bin")
	case o.modelOnly() && len(o.defaults) > 0:
		return usagef("%s would be a plain GGUF file, which cannot hold default arguments; name it model.bin", o.output)
	case o.modelOnly() && len(models) > 1:
		return usagef("%s would be a plain GGUF file, which holds one model; name it model.bin", o.output)
	}
	flags.Visit(func(flag *pflag.Flag) {
		if o.modelOnly() && !slices.Contains([]string{"output", "quant", "lora", "no-ptx", "no-mmproj"}, flag.Name) {
			err = usagef("%s would be a plain GGUF file, to which --%s does not apply; name it model.bin", o.output, flag.Name)
		}
	})
	return cmp.Or(err, o.setModels(models), o.checkDefaults())
}

// create does what can fail quickly before what takes long.
func create(arguments []string) error {
	var o createOptions
	if err := o.parse(arguments); err != nil {
		return err
	}
	ctx, stop := startPacking()
	defer stop()
	if err := checkOutput(o.output, append(o.inputs(), o.paths()...)...); err != nil {
		return err
	}
	lineups, err := o.openAll(ctx, len(o.models) > 1 || !o.hasDefaults && !o.modelOnly())
	if err != nil {
		return err
	}
	l := lineups[0]
	switch {
	case o.modelOnly() && len(l.models()) > 1:
		return l.chooseOne(o.models[0].value)
	case o.modelOnly():
		return o.saveModel(ctx, l.models()[0])
	case len(lineups) > 1:
		l = &lineup{settings: settings{files: map[string][]byte{}}}
		for _, other := range lineups {
			if err := l.join(other, len(l.parts), o.notef); err != nil {
				return err
			}
		}
	case (!o.hasDefaults || l.lasting) && len(l.arguments) > 0:
		o.notef("The default arguments come from %s: %s", o.models[0].value, quoteWithoutKeys(l.arguments))
	}
	return o.pack(ctx, l, "")
}

func (o *createOptions) saveModel(ctx context.Context, p *part) error {
	found, err := survey(ctx, p, nil)
	if err != nil {
		return err
	}
	if projector, err := usableProjector(ctx, p.model, p.source); (projector != nil || err != nil) && !o.projectors.decline {
		o.notef("A GGUF file holds the language model alone; a bundle would have its vision projector too.")
	}
	if err := o.fetch(ctx, p, ""); err != nil {
		return err
	}
	meter := progress.Start(os.Stderr, "Writing "+filepath.Base(o.output), 0, found.size)
	err = source.Save(ctx, o.output, found.size, source.Stream{Model: p.model, Meter: meter})
	meter.Close()
	if err != nil {
		return err
	}
	return o.announce("Try: mkbundle run " + commandFor(o.output) + " " + found.firstArguments)
}
