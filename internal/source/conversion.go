package source

import (
	"context"
	"fmt"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/progress"
)

// conversion is a model in safetensors, or a GGUF file with other weights.
type conversion struct {
	*convert.Plan
	base    Model // the GGUF file, if any
	name    string
	origin  string // identifies the input from any working directory
	options Options
}

func newConversion(ctx context.Context, folder convert.Folder, name, origin string, o Options) (Model, error) {
	adapters, err := o.openAdapters(ctx)
	if err != nil {
		return nil, err
	}
	if o.Quant == nil {
		o.Quant = new(defaultQuant)
	}
	plan, err := convert.NewPlan(ctx, folder, convert.Options{Name: name, Type: *o.Quant, Adapters: adapters})
	if err != nil {
		return nil, err
	}
	o.log(plan.Notes)
	return (&conversion{Plan: plan, name: name, origin: origin, options: o}).withTower(folder), nil
}

// Rewrite quantizes a model that is GGUF already and merges adapters into it, if
// the options ask for either. argument is what named the model.
func Rewrite(ctx context.Context, base Model, argument string, o Options) (Model, error) {
	if o.Quant == nil && len(o.Adapters) == 0 {
		return base, nil
	}
	adapters, err := o.openAdapters(ctx)
	if err != nil {
		return nil, err
	}
	head, size, err := base.Head(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := convert.NewRewrite(convert.Base{Label: argument, Head: head, Size: size, Write: base.Write}, o.Quant, adapters)
	if err != nil {
		return nil, err
	}
	o.log(plan.Notes)
	return &conversion{Plan: plan, base: base, name: base.Name(), origin: identify(argument), options: o}, nil
}

func (o Options) log(notes []string) {
	for _, note := range notes {
		fmt.Fprintln(o.Log, progress.Printable(note))
	}
}

func (c *conversion) Name() string { return c.name }

func (c *conversion) Head(context.Context) ([]byte, int64, error) { return c.Plan.Head, c.Size, nil }

func (c *conversion) Fetch(ctx context.Context) (inputs []string, err error) {
	if c.base != nil {
		if inputs, err = c.base.Fetch(ctx); err != nil {
			return nil, err
		}
	}
	more, err := c.Plan.Fetch(ctx)
	return append(inputs, more...), err
}

// Path converts into the cache.
func (c *conversion) Path(ctx context.Context) (string, error) {
	origin := []string{c.origin}
	if c.options.Quant != nil {
		origin = append(origin, convert.MixName(*c.options.Quant))
	}
	for _, adapter := range c.options.Adapters {
		origin = append(origin, identify(adapter))
	}
	return saveInCache(ctx, c, strings.Join(origin, " "), "Converting", c.options.Log)
}
