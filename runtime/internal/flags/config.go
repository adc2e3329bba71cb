package flags

import (
	"cmp"
	"context"

	"mkbundle/runtime/internal/loader"
)

const (
	perplexityContext = 512
	// perplexityOutputs bounds the rows of logits held at once, each as long as the vocabulary.
	perplexityOutputs = 64
)

// Config returns how to load the model in the chosen mode. It reads the files that the mode uses.
func (o *Options) Config(ctx context.Context, from Files) (c loader.Config, err error) {
	c = o.config()
	switch o.mode.name {
	case ModeChat, ModeServer, ModeBatch:
		if c.System, err = o.system.Read(ctx, from); err == nil {
			c.Template, err = o.template.read(ctx, from)
		}
	case ModeCompletion:
		c.System = o.system.value // only for the note that it goes unused, so no file is read
		c.Template.Format, err = o.template.format.read(ctx, from)
	}
	return c, err
}

// config is Config without any text.
func (o *Options) config() loader.Config {
	c := o.Model
	c.Defaults, c.Placement = o.generation.request, o.GPU.Placement
	if o.hostExperts {
		c.Placement.HostExperts = unbounded
	}
	switch o.start.name {
	case ModeServer:
		c.Spans = cmp.Or(max(o.Server.parallel, 0), defaultParallel)
	case ModeBatch:
		c.Spans = cmp.Or(max(o.Server.parallel, 0), batchParallel)
	case ModeBench:
		c.Context = max(c.Context, o.Bench.Depth+max(o.Bench.Prompt, o.Bench.Generate))
	case ModePerplexity:
		c.Context, c.Outputs = cmp.Or(c.Context, perplexityContext), min(perplexityOutputs, c.Rows)
	}
	return c
}

// ParseDefaults reads a bundle's default arguments alone. The configuration leaves
// out the files that they name, which need only exist where the bundle runs.
func ParseDefaults(defaults []string) (c loader.Config, notes []string, err error) {
	o := newOptions()
	packed, err := o.applyDefaults(defaults)
	if err != nil {
		return c, nil, err
	}
	c.Defaults, c.Template.Variables = o.generation.request, o.template.variables
	if source := o.template.source; !source.isFile {
		c.Template.Template = source.value
	}
	if format := &o.template.format; !format.source.isFile && format.source.value != "" {
		c.Template.Format = format.format(format.source.value)
	}
	return c, packed.notes, nil
}
