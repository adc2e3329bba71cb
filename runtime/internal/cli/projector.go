package cli

import (
	"context"
	"errors"

	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/registry"
)

// entries returns the models that the run may use, and gives the one that it starts with
// the projector that --mmproj names, or else the one that comes with the file of -m.
func (a *app) entries(ctx context.Context) ([]*registry.Entry, error) {
	entries, err := a.findEntries(ctx)
	if err == nil && a.options.Draft != "" {
		a.addDraft(ctx, entries)
	}
	if err != nil || !a.options.UsesProjector() {
		return entries, err
	}
	path, e := a.options.Vision.Projector, a.chosen
	if e == nil && len(entries) == 1 {
		e = entries[0]
	}
	switch {
	case path != "" && e == nil:
		return nil, errors.New("--mmproj is for one model; choose it with -m")
	case path != "":
		projector, _, release, err := openGGUF(ctx, path)
		if err != nil {
			return nil, err
		}
		a.unmap = append(a.unmap, release)
		e.Config.Projector, e.Config.ProjectorName = projector, path
	case a.options.Weights != "" && a.chosen == nil && a.OpenProjector != nil:
		projector, release, err := a.OpenProjector(ctx, a.options.Weights)
		if err != nil && ctx.Err() == nil {
			a.notef("note: the vision projector is left out, so the model takes text alone: %v", err)
		} else if projector != nil {
			a.unmap = append(a.unmap, release)
			e.Config.Projector = projector
		}
	}
	return entries, ctx.Err()
}

// readPictures reads the files of --image.
func (a *app) readPictures(ctx context.Context) (pictures []*picture.Picture, err error) {
	for _, path := range a.options.Question.Images {
		p, err := a.files().ReadPicture(ctx, path)
		if err != nil {
			return nil, err
		}
		pictures = append(pictures, p)
	}
	return pictures, nil
}
