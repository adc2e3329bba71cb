package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// maxSize bounds every count in the metadata, so that products of two cannot overflow.
const maxSize = 1 << 30

// A shape holds the sizes that all architectures state.
type shape struct {
	context, layers            int
	width, hidden              int
	heads, keyHeads, headWidth int
	epsilon                    float32
}

func (s *shape) queryWidth() int { return s.heads * s.headWidth }
func (s *shape) keyWidth() int   { return s.keyHeads * s.headWidth }

func (b *builder) readShape() {
	s := &b.shape
	s.context = b.size("context_length", required)
	s.layers = b.size("block_count", required)
	s.width = b.size("embedding_length", required)
	s.hidden = b.size("feed_forward_length", required)
	s.heads = b.size("attention.head_count", required)
	s.keyHeads = b.size("attention.head_count_kv", s.heads)
	s.headWidth = b.size("attention.key_length", s.width/s.heads)
	s.epsilon = float32(b.number("attention.layer_norm_rms_epsilon", required))

	if s.heads%s.keyHeads != 0 {
		b.fail("%d attention heads cannot share %d key heads evenly", s.heads, s.keyHeads)
	}
	if s.headWidth > op.MaxHeadWidth {
		b.fail("attention heads are %d wide; the limit is %d", s.headWidth, op.MaxHeadWidth)
	}
	if n := b.size("attention.value_length", s.headWidth); n != s.headWidth {
		b.fail("values of %d with keys of %d are not supported", n, s.headWidth)
	}
}

// required is the fallback of a key that has none.
const required = 0

// key spells out a key of the architecture: "llama.block_count".
func (b *builder) key(name string) string { return b.architecture + "." + name }

// size reads a positive integer. After a failure it returns 1, which is safe to divide by.
func (b *builder) size(name string, fallback int) int {
	key := b.key(name)
	n, ok := b.file.Metadata.Int(key)
	switch {
	case ok && n > 0 && n <= maxSize:
		return n
	case b.file.Metadata.Has(key):
		b.fail("the metadata key %s is not one integer from 1 to %d", key, maxSize)
	case fallback == required:
		b.fail("the metadata key %s is missing", key)
	default:
		return fallback
	}
	return 1
}

// number reads a positive number. GGUF writers store zero to mean the default.
func (b *builder) number(name string, fallback float64) float64 {
	key := b.key(name)
	x, ok := b.file.Metadata.Float(key)
	switch {
	case ok && x > 0 && x <= math.MaxFloat32:
		return x
	case b.file.Metadata.Has(key) && (!ok || x != 0):
		b.fail("the metadata key %s is not a positive number", key)
	case fallback == required:
		b.fail("the metadata key %s is missing or zero", key)
	default:
		return fallback
	}
	return 1
}

// refuse fails the build if a key turns on a feature that the architecture lacks.
func (b *builder) refuse(name, feature string) {
	key := b.key(name)
	n, isInt := b.file.Metadata.Int(key)
	x, isFloat := b.file.Metadata.Float(key)
	if off := isInt && n == 0 || isFloat && x == 0; b.file.Metadata.Has(key) && !off {
		b.fail("%s (%s) is not supported in the %s architecture", feature, key, b.architecture)
	}
}
