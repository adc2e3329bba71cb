package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// projectorFlags choose the vision projectors of a bundle's models.
type projectorFlags struct {
	given   []named
	decline bool
}

func (f *projectorFlags) register(flags *pflag.FlagSet) {
	flags.Func("mmproj", "let a model see, with the vision projector `[NAME=]FILE` (default: the one that comes with it)", func(text string) error {
		if f.given = append(f.given, cutName(text)); cutName(text).value == "" {
			return errors.New("it names no projector")
		}
		return nil
	})
	flags.BoolVar(&f.decline, "no-mmproj", false, "leave out the vision projectors that come with the models")
}

func (f *projectorFlags) paths() (paths []string) {
	for _, given := range f.given {
		paths = append(paths, given.value)
	}
	return paths
}

func projectorName(model string) string { return nameFrom(model[:min(len(model), 48)] + "-mmproj") }

func (l *lineup) projectorOf(model *part) *part {
	i := slices.IndexFunc(l.parts, func(p *part) bool { return p.Role == bundler.RoleProjector && p.Owner == model.Name })
	if i < 0 {
		return nil
	}
	return l.parts[i]
}

// setProjector replaces a model's projector, or with nil drops it.
func (l *lineup) setProjector(model *part, projector source.Model, origin string) error {
	if old := l.projectorOf(model); old != nil {
		l.remove(old)
	}
	if projector == nil {
		return nil
	}
	model.Name = model.name()
	p := &part{Label: bundler.Label{Name: projectorName(model.Name), Role: bundler.RoleProjector, Owner: model.Name}, model: projector, origin: origin}
	if i := l.index(p.Name); i >= 0 {
		return nameTaken(l.parts[i], p)
	}
	l.parts = slices.Insert(l.parts, slices.Index(l.parts, model)+1, p)
	return nil
}

// settleProjectors gives each model the projector that --mmproj names, or else the one
// that came with it, or else the one that it has. It checks that they fit.
func (p *packing) settleProjectors(ctx context.Context, l *lineup) error {
	chosen := map[*part]string{}
	for _, given := range p.projectors.given {
		i := slices.Index(l.parts, l.models()[0])
		if given.name != "" {
			i = l.index(given.name)
		}
		if i < 0 || l.parts[i].Role != bundler.RoleModel || given.name == "" && len(l.models()) > 1 {
			return usagef("--mmproj must say which model it is for, as in NAME=FILE; the bundle holds %s", l.names())
		}
		chosen[l.parts[i]] = given.value
	}
	for _, model := range l.models() {
		var err error
		if argument, isChosen := chosen[model]; isChosen {
			var projector source.Model
			if projector, err = source.OpenProjector(ctx, argument, p.optionsFor(model.Name)); err == nil {
				err = l.setProjector(model, projector, argument)
			}
		} else if p.projectors.decline {
			err = l.setProjector(model, nil, "")
		} else {
			err = p.bringProjector(ctx, l, model)
		}
		if err != nil {
			return err
		}
		if projector := l.projectorOf(model); projector != nil {
			if err := checkProjector(ctx, model.model, projector.model); err != nil {
				return fmt.Errorf("%s cannot be the projector of %s: %w; name another with --mmproj, or give --no-mmproj", projector.origin, model.origin, err)
			}
		}
	}
	return nil
}

// bringProjector adds the projector that came with a model. One that cannot run is no
// reason to refuse the model.
func (p *packing) bringProjector(ctx context.Context, l *lineup, model *part) error {
	projector, err := usableProjector(ctx, model.model, model.source)
	if err != nil && ctx.Err() == nil {
		p.notef("The vision projector of %s is left out, so the model takes text alone: %v.", model.origin, err)
		return nil
	}
	if projector == nil {
		return err
	}
	return l.setProjector(model, projector, model.origin)
}

// usableProjector returns the projector in a model's source, or nil if there is none.
func usableProjector(ctx context.Context, model, from source.Model) (projector source.Model, err error) {
	if packed, ok := from.(*packedModel); !ok {
		projector, err = source.ProjectorOf(ctx, from)
	} else if packed.projector != nil {
		projector = packed.projector
	}
	if projector == nil || err != nil {
		return nil, err
	}
	if err := checkProjector(ctx, model, projector); err != nil {
		return nil, err
	}
	return projector, nil
}

func checkProjector(ctx context.Context, model, projector source.Model) error {
	modelHead, modelSize, err := model.Head(ctx)
	if err != nil {
		return err
	}
	head, size, err := projector.Head(ctx)
	if err != nil {
		return err
	}
	return runtime.CheckProjector(modelHead, modelSize, head, size)
}

// mapProjector maps the projector in a bundle or a llamafile, if there is one.
func mapProjector(ctx context.Context, path string) ([]byte, func() error, error) {
	packed, err := openPacked(path)
	if packed == nil {
		return nil, nil, err
	}
	projector, err := usableProjector(ctx, packed, packed)
	if projector != nil && !packed.projector.aligned {
		projector, err = nil, errors.New("it is not aligned, so it cannot run in place; pack it with mkbundle create")
	}
	if projector == nil {
		return nil, nil, errors.Join(err, packed.release())
	}
	return packed.projector.data, packed.release, nil
}

// fetchProjector downloads or converts the projector that comes with a model, if there is one, and maps it.
func fetchProjector(ctx context.Context, model source.Model) ([]byte, func() error, error) {
	projector, err := usableProjector(ctx, model, model)
	if projector == nil {
		return nil, nil, err
	}
	path, err := projector.Path(ctx)
	if err != nil {
		return nil, nil, err
	}
	data, _, release, err := mapModel(ctx, path)
	return data, release, err
}
