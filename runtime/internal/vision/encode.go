package vision

import (
	"context"
	"errors"
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/plan"
)

// A source is a picture as the engine sees it.
type source struct {
	encoder *Encoder
	picture *picture.Picture
	layout  model.Layout
}

// Digest decodes a picture that is new, and keeps its views so that Rows need not decode it again.
func (s *source) Digest(ctx context.Context) ([32]byte, error) {
	if s.picture.Seen() {
		return s.picture.Digest(ctx)
	}
	views, err := s.decode(ctx)
	if err != nil {
		return [32]byte{}, err
	}
	digest, err := s.picture.Digest(ctx)
	if err == nil && s.encoder.recent.find(digest).rows == nil {
		s.encoder.recent.keep(memo{digest: digest, views: views})
	}
	return digest, err
}

func (s *source) decode(ctx context.Context) (views []*picture.RGB, err error) {
	err = s.picture.Decode(ctx, func(m *picture.RGB) error {
		views = s.layout.Views(m)
		return nil
	})
	return views, err
}

func (s *source) Rows(ctx context.Context, progress func(float64)) ([]float32, error) {
	e := s.encoder
	digest, err := s.picture.Digest(ctx)
	if err != nil {
		return nil, err
	}
	if rows := e.recent.find(digest).rows; rows != nil {
		return rows, nil
	}
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	known := e.recent.find(digest) // The last turn may have been the same picture's.
	switch {
	case known.rows != nil:
		return known.rows, nil
	case e.runners == nil:
		return nil, engine.ErrClosed
	case known.views == nil:
		if known.views, err = s.decode(ctx); err != nil {
			return nil, err
		}
	}
	rows, err := e.encode(ctx, s.layout, known.views, progress)
	if err != nil {
		return nil, fmt.Errorf("encoding an image: %w", err)
	}
	e.recent.keep(memo{digest: digest, rows: rows})
	return rows, nil
}

// encode counts progress in the tower's layers, which are nearly all of the work.
func (e *Encoder) encode(ctx context.Context, l model.Layout, views []*picture.RGB, progress func(float64)) ([]float32, error) {
	p := e.options.Projector
	layers, done, reported := p.Tower.Program.Layers+1, 0, -1
	report := func(layer int) {
		if done+layer > reported {
			reported = done + layer
			progress(float64(reported) / float64(layers*len(views)))
		}
	}
	return p.Encode(l, views, func(pass model.Pass, positions []op.Position, in [][]float32) ([][]float32, error) {
		out, err := e.run(ctx, pass, positions, in, report)
		if pass == p.Tower {
			done += layers
			report(0)
		}
		return out, err
	})
}

// Shape returns the limits that a pass is planned with.
func Shape(pass model.Pass) plan.Options { return plan.Options{Context: pass.Rows, Rows: pass.Rows} }

func (e *Encoder) run(ctx context.Context, pass model.Pass, positions []op.Position, in [][]float32, reached func(int)) (out [][]float32, err error) {
	program := pass.Program
	if e.runners[program] == nil {
		runner, err := e.options.Load(ctx, program, Shape(pass))
		if err != nil {
			return nil, err
		}
		e.runners[program] = runner
	}
	span := backend.Span{Rows: len(in[0]) / program.Inputs[0].Width, Positions: positions, Whole: true}
	for page := range backend.PagesFor(span.Rows) {
		span.Pages = append(span.Pages, int32(page))
	}
	for _, v := range program.Outputs {
		out = append(out, make([]float32, span.Rows*v.Width))
	}
	b := &backend.Batch{
		Tokens: make([]int32, span.Rows), Spans: []backend.Span{span},
		Abandoned: func() bool { return ctx.Err() != nil }, Reached: reached,
	}
	if err := e.runners[program].Run(b, in, out); err != nil {
		return nil, err
	}
	return out, ctx.Err() // An abandoned batch leaves anything in out.
}

// Close waits for the picture in progress, and frees what the devices hold. Close the engine first.
func (e *Encoder) Close() (err error) {
	e.turn <- struct{}{}
	defer func() { <-e.turn }()
	for _, runner := range e.runners {
		err = errors.Join(err, runner.Close())
	}
	e.runners = nil
	return err
}
