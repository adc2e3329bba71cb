package convert

import "slices"

const gemma3Defaults = `{` + gemmaDefaults + `, "num_hidden_layers":26, "vocab_size":262208, "sliding_window":4096,
	"sliding_window_pattern":6, "query_pre_attn_scalar":256}`

func gemma3(b *builder) {
	var c struct {
		Period uint32 `json:"sliding_window_pattern"`
	}
	b.read(&c)
	b.beginGemma()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope("linear", "yarn")
	b.requireQueryScalar(62)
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

// beginGemma is for the generations whose windows have a RoPE of their own.
func (b *builder) beginGemma() {
	b.require(b.beginAnyGemma() == 0, "attn_logit_softcapping is not supported")
	b.set("rope.freq_base_swa", float32(b.LocalRopeBase))
}

func (b *builder) beginAnyGemma() (attentionCap float32) {
	var c struct {
		Activation   string  `json:"hidden_activation"`
		LogitCap     float32 `json:"final_logit_softcapping"`
		AttentionCap float32 `json:"attn_logit_softcapping"`
	}
	b.read(&c)
	b.requireActivation(c.Activation, "gelu_pytorch_tanh")
	b.beginDecoder()
	b.set("attention.sliding_window", b.SlidingWindow)
	if c.LogitCap != 0 {
		b.set("final_logit_softcapping", c.LogitCap)
	}
	return c.AttentionCap
}

// requireQueryScalar checks the scale of attention. GGUF has no key for it:
// runtimes know the 27B model by its depth.
func (b *builder) requireQueryScalar(layersOf27B uint32) {
	var c struct {
		Scalar float64 `json:"query_pre_attn_scalar"`
	}
	b.read(&c)
	scalar := b.HeadWidth
	if b.Layers == layersOf27B {
		scalar = b.Width / b.Heads
	}
	b.require(c.Scalar == float64(scalar), "a query_pre_attn_scalar of %g is not supported; it must be %d", c.Scalar, scalar)
}

func (l layer) gemmaNorms(norm traits) {
	l.module("attn_norm", "input_layernorm", norm, l.Width)
	l.module("post_attention_norm", "post_attention_layernorm", norm, l.Width)
	l.module("ffn_norm", "pre_feedforward_layernorm", norm, l.Width)
	l.module("post_ffw_norm", "post_feedforward_layernorm", norm, l.Width)
}
