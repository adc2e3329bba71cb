package convert

import "strings"

func llama(b *builder) {
	b.beginLlama()
	b.describeHeadWidth(b.HeadWidth, "")
	for _, l := range b.layers("layers") {
		l.llamaBlock(neighbourPairs(int(b.HeadWidth)))
	}
	b.endDecoder(traits{})
}

func (b *builder) beginLlama() {
	b.requireActivation(b.Activation, "silu", "swish")
	b.beginDecoder()
	b.llamaRope()
}

func (b *builder) llamaRope() {
	b.set("vocab_size", b.Vocab)
	b.set("rope.dimension_count", b.HeadWidth)
	b.wholeRope("linear", "yarn", "llama3")
	if b.Rope.Type == "llama3" {
		b.computed("rope_freqs.weight", b.Rope.divisors(int(b.HeadWidth)))
	}
}

// mistral reads the sliding window, which a llama's config.json may have too.
func mistral(b *builder) {
	llama(b)
	b.endContextAtWindow()
}

const mixtralDefaults = `{"max_position_embeddings":131072, "num_key_value_heads":8, "rms_norm_eps":1e-5, "rope_theta":1e6}`

func mixtral(b *builder) {
	b.beginLlama()
	b.describeHeadWidth(b.HeadWidth, "")
	b.describeExperts()
	b.endContextAtWindow()
	for _, l := range b.layers("layers") {
		l.llamaAttention(neighbourPairs(int(b.HeadWidth)))
		block := l.within(strings.TrimSuffix(l.either("block_sparse_moe.gate", "mlp.gate"), "gate"))
		block.router("gate")
		block.experts("experts.", numbered, b.FeedForward, b.Width)
	}
	b.endDecoder(traits{})
}

func mistral3(b *builder) {
	r := b.Rope
	// llama.cpp has a key for this magnitude, and its files use that.
	if r.Type == "yarn" && r.Magnitude == 0 && r.MScale == 1 && r.MScaleAllDim != 0 {
		b.set("rope.scaling.yarn_log_multiplier", float32(r.MScaleAllDim))
		r.MScale = 0
	}
	if r.Temperature != 0 {
		b.set("attention.temperature_scale", r.Temperature)
		b.set("rope.scaling.original_context_length", r.OriginalContext)
	}
	mistral(b)
}

// neighbourPairs interleaves the two halves of each head. transformers rotates
// row i with row i+width/2; a llama in GGUF rotates neighbours.
func neighbourPairs(headWidth int) traits {
	return traits{sourceRow: func(row int) int {
		within := row % headWidth
		return row - within + within%2*(headWidth/2) + within/2
	}}
}
