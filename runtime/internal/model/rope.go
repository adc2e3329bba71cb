package model

import (
	"cmp"
	"math"

	"mkbundle/runtime/internal/op"
)

// A pairing says which two values of a head rotate together.
type pairing bool

const (
	adjacentPairs pairing = false
	halves        pairing = true
)

// rope folds the base, the frequency factors and any scaling into one frequency
// for each pair, so that backends know nothing of them. Sectioned RoPE is the
// same for text, whose tokens have one position in every section.
func (b *builder) rope(p pairing) *op.Rope {
	base := b.number("rope.freq_base", 10000)
	freqs := b.frequencies(base, b.size("rope.dimension_count", b.headWidth), b.headWidth)
	for i, factor := range b.frequencyFactors(len(freqs)) {
		freqs[i] /= float64(factor)
	}
	scale := b.stretch(freqs, base) * b.number("rope.scaling.attn_factor", 1)
	return newRope(p, b.headWidth, freqs, scale)
}

// slidingRope is that of Gemma's sliding layers, which have a base of their own and no scaling.
func (b *builder) slidingRope(headWidth int) *op.Rope {
	freqs := b.frequencies(b.number("rope.freq_base_swa", 10000), b.size("rope.dimension_count_swa", headWidth), headWidth)
	return newRope(halves, headWidth, freqs, 1)
}

func newRope(p pairing, headWidth int, freqs []float64, scale float64) *op.Rope {
	rope := &op.Rope{HeadWidth: headWidth, Scale: float32(scale), Halves: bool(p)}
	for _, f := range freqs {
		rope.Freqs = append(rope.Freqs, float32(f))
	}
	return rope
}

func (b *builder) frequencies(base float64, rotated, headWidth int) []float64 {
	if rotated%2 != 0 || rotated > headWidth {
		b.fail("cannot rotate %d values of a head of %d", rotated, headWidth)
		return nil
	}
	freqs := make([]float64, rotated/2)
	for i := range freqs {
		freqs[i] = math.Pow(base, -2*float64(i)/float64(rotated))
	}
	return freqs
}

// frequencyFactors returns a divisor for each frequency, or nil. Phi has two
// sets, and a cache holds keys of only one, so the longest sequence decides.
func (b *builder) frequencyFactors(pairs int) []float32 {
	if !b.has("rope_factors_long.weight") {
		return b.optionalFloats("rope_freqs.weight", pairs)
	}
	long, short := b.floats("rope_factors_long.weight", pairs), b.floats("rope_factors_short.weight", pairs)
	if cmp.Or(b.Context, b.model.TrainedContext) > b.originalContext() {
		return long
	}
	return short
}

func (b *builder) originalContext() int {
	return cmp.Or(b.count("rope.scaling.original_context_length"), b.model.TrainedContext)
}

// stretch slows the frequencies for a longer context than the model first
// learned, and returns the factor that rotated values are to be scaled by.
func (b *builder) stretch(freqs []float64, base float64) (scale float64) {
	factor := b.number("rope.scaling.factor", b.number("rope.scale_linear", 1))
	switch kind, _ := b.file.Metadata.String(b.key("rope.scaling.type")); kind {
	case "none", "longrope":
	case "", "linear":
		for i := range freqs {
			freqs[i] /= factor
		}
	case "yarn":
		return b.yarn(freqs, base, factor)
	default:
		b.fail("the RoPE scaling %.40q is not supported; linear, yarn and longrope are", kind)
	}
	return 1
}

// yarn leaves alone the pairs that turn many times within the original context,
// slows by the whole factor those that turn less than once, and blends the rest.
func (b *builder) yarn(freqs []float64, base, factor float64) (scale float64) {
	rotated := float64(2 * len(freqs))
	pairThatTurns := func(times float64) float64 {
		return rotated * math.Log(float64(b.originalContext())/(times*2*math.Pi)) / (2 * math.Log(base))
	}
	first, last := pairThatTurns(b.number("rope.scaling.yarn_beta_fast", 32)), pairThatTurns(b.number("rope.scaling.yarn_beta_slow", 1))
	// gpt-oss was trained without the rounding, which its first files do not say.
	if b.flag("rope.scaling.yarn_truncate", b.model.Architecture != "gpt-oss") {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, rotated-1)
	for i := range freqs {
		slowed := min(max((float64(i)-first)/max(last-first, 0.001), 0), 1)
		freqs[i] *= 1 - slowed + slowed/factor
	}
	return b.yarnScale(factor)
}

func (b *builder) yarnScale(factor float64) float64 {
	// Converters store two settings under this key. transformers' attention_factor is the
	// scale itself. One below 1 is vLLM's attn_factor, which transformers and llama.cpp ignore.
	if stated := b.optionalNumber("rope.scaling.yarn_attn_factor"); stated >= 1 {
		return stated
	}
	growth := 0.1 * math.Log(max(factor, 1))
	return (1 + growth) / (1 + growth*b.optionalNumber("rope.scaling.yarn_log_multiplier"))
}
