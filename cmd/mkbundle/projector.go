package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// registerProjectors defines the flags that choose the vision projectors of a bundle's models.
func (f *companionFlags) registerProjectors(flags *pflag.FlagSet) {
	f.register(flags, bundler.RoleProjector,
		"let a model see, with the vision projector `[NAME=]FILE` (default: the one that comes with it)",
		"leave out the vision projectors that come with the models")
}

// settleProjectors gives each model the projector that --mmproj names, or else the one
// that came with it, or else the one that it has. It checks that they fit.
func (p *packing) settleProjectors(ctx context.Context, l *lineup) error {
	chosen, err := p.projectors.byModel(l)
	if err != nil {
		return err
	}
	for _, model := range l.models() {
		if argument, isChosen := chosen[model]; isChosen {
			var projector source.Model
			if projector, err = source.OpenProjector(ctx, argument, p.optionsFor(model.Name)); err == nil {
				err = l.setCompanion(model, bundler.RoleProjector, projector, argument)
			}
		} else if p.projectors.decline {
			err = l.setCompanion(model, bundler.RoleProjector, nil, "")
		} else {
			err = p.bringProjector(ctx, l, model)
		}
		if err != nil {
			return err
		}
		if projector := l.companion(model, bundler.RoleProjector); projector != nil {
			if err := checkCompanion(ctx, model.model, projector.model, runtime.CheckProjector); err != nil {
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
	return l.setCompanion(model, bundler.RoleProjector, projector, model.origin)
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
	if err := checkCompanion(ctx, model, projector, runtime.CheckProjector); err != nil {
		return nil, err
	}
	return projector, nil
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
