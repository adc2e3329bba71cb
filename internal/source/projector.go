package source

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/internal/convert"
)

// fromFolder is a model whose source may hold a licence and a vision projector too.
type fromFolder struct {
	Model
	folder    convert.Folder // nil in Ollama's store
	projector func(context.Context) (Model, error)
}

// ProjectorOf opens the vision projector that comes with a model from Open. It
// returns nil if there is none.
func ProjectorOf(ctx context.Context, model Model) (Model, error) {
	if c, ok := model.(*Configured); ok {
		model = c.Model
	}
	if s, ok := model.(*fromFolder); ok {
		return s.projector(ctx)
	}
	return nil, nil
}

// OpenProjector finds the projector that the argument names: a GGUF file, or that
// of a model. Only safetensors are converted to the options' type.
func OpenProjector(ctx context.Context, argument string, o Options) (Model, error) {
	if isGGUF(argument) || IsFile(argument) {
		return Open(ctx, argument, Options{Log: o.Log})
	}
	model, err := Open(ctx, argument, Options{Quant: o.Quant, Log: o.Log})
	if err != nil {
		return nil, err
	}
	projector, err := ProjectorOf(ctx, model)
	if err == nil && projector == nil {
		err = fmt.Errorf("%s has no vision projector", argument)
	}
	return projector, err
}

// withTower adds the image encoder that safetensors may hold beside the language model.
func (c *conversion) withTower(folder convert.Folder) Model {
	return &fromFolder{c, folder, func(ctx context.Context) (Model, error) {
		plan, err := convert.NewProjectorPlan(ctx, folder, convert.Options{Name: c.name, Type: *c.options.Quant})
		if plan == nil || err != nil {
			return nil, err
		}
		return &conversion{Plan: plan, name: "mmproj-" + c.name, origin: c.origin, options: Options{Quant: c.options.Quant, Log: c.options.Log}}, nil
	}}
}

// projectorFile opens a GGUF file, unless its name is empty.
func projectorFile(folder convert.Folder, name string) func(context.Context) (Model, error) {
	return func(context.Context) (Model, error) {
		if name == "" {
			return nil, nil
		}
		return &file{folder: folder, name: name, label: filepath.ToSlash(folder.String()) + "/" + name}, nil
	}
}

// pickProjector chooses among a repository's files for the named model: one in its
// folder if there is any, and in Q8_0, which is faster, unless the model is in floats.
func pickProjector(names []string, model string) string {
	isProjector := func(name string) bool {
		return isGGUF(name) && strings.Contains(strings.ToLower(path.Base(name)), "mmproj")
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isProjector(name) })
	if near := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return path.Dir(name) != path.Dir(model) }); len(near) > 0 {
		names = near
	}
	if len(names) == 0 || isProjector(model) {
		return ""
	}
	tags := []string{"F16", "BF16"}
	if !slices.ContainsFunc([]string{"F16", "BF16", "F32"}, func(tag string) bool { return hasTag(model, tag) }) {
		tags = slices.Insert(tags, 0, "Q8_0")
	}
	for _, tag := range tags {
		if i := slices.IndexFunc(names, func(name string) bool { return hasTag(name, tag) }); i >= 0 {
			return names[i]
		}
	}
	return names[0]
}
