package source

import (
	"context"
	"fmt"

	"mkbundle/internal/convert"
)

// conversion is a model in safetensors.
type conversion struct {
	*convert.Plan
	name    string
	origin  string // identifies the folder from any working directory
	options Options
}

func newConversion(ctx context.Context, folder convert.Folder, name, origin string, o Options) (Model, error) {
	plan, err := convert.NewPlan(ctx, folder, convert.Options{Name: name, Type: o.quant()})
	if err != nil {
		return nil, err
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(o.Log, note)
	}
	return &conversion{Plan: plan, name: name, origin: origin, options: o}, nil
}

func (c *conversion) Name() string { return c.name }

func (c *conversion) Head(context.Context) ([]byte, int64, error) { return c.Plan.Head, c.Size, nil }

// Path converts into the cache.
func (c *conversion) Path(ctx context.Context) (string, error) {
	return saveInCache(ctx, c, c.origin+" "+convert.MixName(c.options.quant()), "Converting", c.options.Log)
}
