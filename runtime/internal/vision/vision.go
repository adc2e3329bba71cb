// Package vision puts pictures in prompts, and encodes them when the engine asks.
//
// Nothing is compiled before the first picture. One picture is encoded at a time,
// on the devices of the language model, whose batches go on in between.
package vision

import (
	"context"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/tokenizer"
)

// A Vocabulary spells a picture's markers.
type Vocabulary interface {
	Encode(text string, o tokenizer.Options) []int32
}

// Options configure an encoder.
type Options struct {
	Projector  *model.Projector
	Vocabulary Vocabulary
	// Whole is the language model's WholePictures.
	Whole bool
	// Load compiles a program. The options have only its limits.
	Load func(context.Context, *op.Program, plan.Options) (*plan.Runner, error)
}

// An Encoder serves any number of goroutines.
type Encoder struct {
	options Options
	filler  int32
	recent  recent

	// turn is held while a picture is encoded. It guards the rest.
	turn    chan struct{}
	runners map[*op.Program]*plan.Runner // nil once closed
}

// New returns an encoder, or the error of Match.
func New(o Options) (*Encoder, error) {
	if err := Match(o.Projector, o.Vocabulary); err != nil {
		return nil, err
	}
	e := &Encoder{options: o, turn: make(chan struct{}, 1), runners: map[*op.Program]*plan.Runner{}}
	if filler := spell(o.Vocabulary, o.Projector.Filler); len(filler) == 1 {
		e.filler = filler[0]
	}
	return e, nil
}

// Match returns a *model.MismatchError if the vocabulary lacks the projector's markers.
func Match(p *model.Projector, v Vocabulary) error {
	for _, marker := range p.Markers {
		if len(spell(v, marker)) != 1 {
			return &model.MismatchError{Reason: fmt.Sprintf("it is a %s projector, and the model lacks its token %s", p.Kind, marker)}
		}
	}
	return nil
}

func spell(v Vocabulary, text string) []int32 {
	return v.Encode(text, tokenizer.Options{ParseSpecial: true})
}

// Kind returns the projector's type.
func (e *Encoder) Kind() string { return e.options.Projector.Kind }

// Placeholder returns what a chat template writes for a picture. Append's tokens replace all of it.
func (e *Encoder) Placeholder() string { return e.options.Projector.Placeholder }

// Padding returns the text that belongs on each side of a picture.
func (e *Encoder) Padding() string { return e.options.Projector.Padding }

// Append adds a picture, with its markers, to the end of a request's prompt. It decodes nothing.
func (e *Encoder) Append(r *engine.Request, p *picture.Picture) {
	layout := e.options.Projector.Lay(p.Width, p.Height)
	piece := engine.Piece{Start: len(r.Prompt), Source: &source{e, p, layout}}
	for _, part := range layout.Parts {
		r.Prompt = append(r.Prompt, spell(e.options.Vocabulary, part.Text)...)
		if part.Rows > 0 {
			piece.Blocks = append(piece.Blocks, engine.Block{Start: len(r.Prompt), Rows: part.Rows, Columns: part.Columns, Whole: e.options.Whole})
			r.Prompt = append(r.Prompt, slices.Repeat([]int32{e.filler}, part.Rows)...)
		}
	}
	piece.End = len(r.Prompt)
	r.Pieces = append(r.Pieces, piece)
}

// Tokens returns how many tokens Append adds for a picture.
func (e *Encoder) Tokens(p *picture.Picture) int {
	var r engine.Request
	e.Append(&r, p)
	return len(r.Prompt)
}
