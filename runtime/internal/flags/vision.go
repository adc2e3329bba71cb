package flags

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"mkbundle/runtime/internal/picture"
)

// visionOptions choose a model's projector.
type visionOptions struct {
	// Projector is the path of --mmproj.
	Projector string
	declined  bool
}

func (o *Options) defineVision(g *flagGroup) {
	g.Func(g.spelled("-mm --mmproj"), "let the model see, with the vision projector in `FILE` (default: the bundle's)", func(path string) error {
		if o.Vision = (visionOptions{Projector: path}); path == "none" {
			o.Vision = visionOptions{declined: true}
		}
		return nil
	})
	g.BoolVar(&o.Vision.declined, g.spelled("--no-mmproj"), false, "take text alone, though the model has a projector")
	g.integer(&o.Model.ImageMaxTokens, "--image-max-tokens", 0, 0, maxContext,
		"shrink an image that would take more than `N` tokens (default: the model's own limit)")
}

// UsesProjector reports whether a model's projector is to be loaded. Only conversations have images.
func (o *Options) UsesProjector() bool {
	return !o.Vision.declined && (o.start.name == ModeChat || o.start.name == ModeServer || o.start.name == ModeBatch)
}

const imageSpelling = "--image"

// ReadPicture reads an image from where Read would read a text.
func (f Files) ReadPicture(ctx context.Context, path string) (*picture.Picture, error) {
	var file bytes.Buffer
	err := await(ctx, path, func() error {
		source, err := f.open(path)
		if err != nil {
			return err
		}
		defer source.Close()
		_, err = file.ReadFrom(io.LimitReader(source, picture.MaxBytes+1))
		return err
	})
	if err != nil {
		return nil, err
	}
	p, err := picture.Parse(file.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}
