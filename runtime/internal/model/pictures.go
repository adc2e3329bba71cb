package model

import (
	"slices"
	"strings"

	"mkbundle/runtime/internal/op"
)

// This file is the language model's side of a projector. Such a model has one input.
// A picture's row has a 1, its embedding, and one more for each layer of deepstack. A token's has zeros.

func (p *Projector) fedWidth() int { return 1 + (1+p.deepstack)*p.rowWidth }

// A MismatchError refuses a projector that was made for another model.
type MismatchError struct{ Reason string }

func (e *MismatchError) Error() string { return e.Reason }

// matchProjector fails the build if the projector does not fit the model.
func (b *builder) matchProjector() {
	p, name := b.Projector, b.model.Architecture
	switch {
	case !slices.Contains(p.decoders, name):
		b.mismatch("it is a %s projector, which serves %s models, and this one is %s", p.Kind, strings.Join(p.decoders, ", "), name)
	case p.rowWidth != b.width:
		b.mismatch("its rows have %d values, and the model's have %d", p.rowWidth, b.width)
	case p.deepstack > b.blocks || p.deepstack != b.count("n_deepstack_layers"):
		b.mismatch("it has %d deepstack layers, and the model takes %d", p.deepstack, b.count("n_deepstack_layers"))
	}
}

func (b *builder) mismatch(format string, args ...any) {
	if b.err == nil {
		b.fail(format, args...)
		b.err = &MismatchError{b.err.Error()}
	}
}

// withPictures puts the rows of pictures in the place of their tokens' embeddings.
func (b *builder) withPictures(x op.Value) op.Value {
	if b.Projector == nil {
		return x
	}
	b.model.Fed = b.Projector.fedWidth()
	isPicture := b.record("pictures.mask", &op.Slice{Run: 1}, 1, b.input("pictures", b.model.Fed))
	return b.add(b.after(x, "mask", &op.Mask{}, x, isPicture), b.pictureRows(0))
}

func (s scope) pictureRows(index int) op.Value {
	return s.record("pictures", &op.Slice{Start: 1 + index*s.b.width, Run: s.b.width}, s.b.width, s.b.program.Inputs[0])
}

// addDeepstack adds to a picture's rows what the projector has for this layer, if anything.
func (s scope) addDeepstack(x op.Value) op.Value {
	if s.b.Projector == nil || s.layer >= s.b.Projector.deepstack {
		return x
	}
	return s.add(x, s.pictureRows(1+s.layer))
}

// seeWholePictures lets a picture's rows see one another in this attention.
func (b *builder) seeWholePictures(f *op.Attention) {
	if b.Projector != nil {
		f.Bidirectional, b.model.WholePictures = true, true
	}
}

// interleavedRope is Qwen's M-RoPE. Pairs go round the three axes until an axis has had its section.
func (b *builder) interleavedRope() *op.Rope {
	rope := b.rope(halves)
	if b.Projector == nil {
		return rope // Text has the same position on every axis.
	}
	sections, _ := b.file.Metadata.Ints(b.key("rope.dimension_sections"))
	if len(sections) < 3 {
		b.fail("the metadata key %s, which images need, is missing", b.key("rope.dimension_sections"))
		return rope
	}
	for pair := range rope.Freqs {
		axis := op.ByPosition
		if pair/3 < int(sections[pair%3]) {
			axis += op.Index(pair % 3)
		}
		rope.Axes = append(rope.Axes, axis)
	}
	return rope
}
