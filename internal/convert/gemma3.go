package convert

import "slices"

const gemma3Defaults = `{` + gemmaDefaults + `, "num_hidden_layers":26, "vocab_size":262208, "sliding_window":4096,
	"sliding_window_pattern":6, "query_pre_attn_scalar":256}`

func gemma3(b *builder) {
	var c struct {
		Period      uint32  `json:"sliding_window_pattern"`
		QueryScalar float64 `json:"query_pre_attn_scalar"`
	}
	b.read(&c)
	b.beginGemma()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope("linear", "yarn")
	// GGUF has no key for the scale of attention: runtimes know the 27B model by its depth.
	scalar := b.HeadWidth
	if b.Layers == 62 {
		scalar = b.Width / b.Heads
	}
	b.require(c.QueryScalar == float64(scalar), "a query_pre_attn_scalar of %g is not supported; it must be %d", c.QueryScalar, scalar)
	if sliding := b.isLocal(c.Period); !slices.Equal(sliding, periodic(b.Layers, 6)) {
		b.set("attention.sliding_window_pattern", sliding)
	}
	for _, l := range b.layers("layers") {
		l.gemmaNorms(plusOne)
		l.attention(traits{})
		l.headNorms(plusOne)
		l.feedForward(b.FeedForward)
	}
	b.endDecoder(plusOne)
}

// gemmaEmbedding's dense layers come with its pooling.
func gemmaEmbedding(b *builder) {
	b.require(b.Bidirectional == true, "a Gemma3TextModel without use_bidirectional_attention is not supported")
	b.Bidirectional = nil
	gemma3(b)
	b.set("attention.causal", false)
}

func (b *builder) beginGemma() {
	var c struct {
		Activation   string  `json:"hidden_activation"`
		LogitCap     float32 `json:"final_logit_softcapping"`
		AttentionCap float32 `json:"attn_logit_softcapping"`
	}
	b.read(&c)
	b.requireActivation(c.Activation, "gelu_pytorch_tanh")
	b.require(c.AttentionCap == 0, "attn_logit_softcapping is not supported")
	b.beginDecoder()
	b.set("attention.sliding_window", b.SlidingWindow)
	b.set("rope.freq_base_swa", float32(b.LocalRopeBase))
	if c.LogitCap != 0 {
		b.set("final_logit_softcapping", c.LogitCap)
	}
}

func (l layer) gemmaNorms(norm traits) {
	l.module("attn_norm", "input_layernorm", norm, l.Width)
	l.module("post_attention_norm", "post_attention_layernorm", norm, l.Width)
	l.module("ffn_norm", "pre_feedforward_layernorm", norm, l.Width)
	l.module("post_ffw_norm", "post_feedforward_layernorm", norm, l.Width)
}
