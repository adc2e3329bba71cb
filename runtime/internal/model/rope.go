package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// A pairing says which two values of a head rotate together.
type pairing bool

const adjacentPairs pairing = false

// rope folds the base, the frequency factors and any scaling into one frequency
// for each pair, so that backends know nothing of them.
func (b *builder) rope(halves pairing) *op.Rope {
	b.refuse("rope.scaling.alpha", "NTK scaling")
	b.refuse("rope.scaling.yarn_log_multiplier", "DeepSeek's form of YaRN")
	rotated := b.size("rope.dimension_count", b.shape.headWidth)
	if rotated%2 != 0 || rotated > b.shape.headWidth {
		b.fail("cannot rotate %d values of a head of %d", rotated, b.shape.headWidth)
		return &op.Rope{}
	}
	base := b.number("rope.freq_base", 10000)
	freqs := make([]float64, rotated/2)
	for i := range freqs {
		freqs[i] = math.Pow(base, -2*float64(i)/float64(rotated))
	}
	if b.has("rope_freqs.weight") { // Llama 3
		for i, factor := range b.vector("rope_freqs.weight", len(freqs)) {
			freqs[i] /= float64(factor)
		}
	}
	scale := b.stretch(freqs, base) * b.number("rope.scaling.attn_factor", 1)

	rope := &op.Rope{HeadWidth: b.shape.headWidth, Scale: float32(scale), Halves: bool(halves)}
	for _, f := range freqs {
		rope.Freqs = append(rope.Freqs, float32(f))
	}
	return rope
}

// stretch slows the frequencies for a longer context than the model first
// learned, and returns the factor that rotated values are to be scaled by.
func (b *builder) stretch(freqs []float64, base float64) (scale float64) {
	factor := b.number("rope.scaling.factor", b.number("rope.scale_linear", 1))
	switch kind, _ := b.file.Metadata.String(b.key("rope.scaling.type")); kind {
	case "none":
	case "", "linear":
		for i := range freqs {
			freqs[i] /= factor
		}
	case "yarn":
		return b.yarn(freqs, base, factor)
	default:
		b.fail("the RoPE scaling %q is not supported; linear and yarn are", kind)
	}
	return 1
}

// yarn leaves alone the pairs that turn many times within the original context,
// slows by the whole factor those that turn less than once, and blends the rest.
func (b *builder) yarn(freqs []float64, base, factor float64) (scale float64) {
	context := float64(b.size("rope.scaling.original_context_length", b.shape.context))
	rotated := float64(2 * len(freqs))
	pairThatTurns := func(times float64) float64 {
		return rotated * math.Log(context/(times*2*math.Pi)) / (2 * math.Log(base))
	}
	first := max(math.Floor(pairThatTurns(b.number("rope.scaling.yarn_beta_fast", 32))), 0)
	last := min(math.Ceil(pairThatTurns(b.number("rope.scaling.yarn_beta_slow", 1))), rotated-1)
	for i := range freqs {
		slowed := min(max((float64(i)-first)/max(last-first, 0.001), 0), 1)
		freqs[i] *= 1 - slowed + slowed/factor
	}
	return b.number("rope.scaling.yarn_attn_factor", 1+0.1*math.Log(max(factor, 1)))
}
