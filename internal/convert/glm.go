package convert

const (
	glm4Defaults    = `{"max_position_embeddings":131072, "head_dim":128, "num_key_value_heads":2, "rms_norm_eps":1.5625e-7, "partial_rotary_factor":0.5}`
	glm4MoEDefaults = `{"max_position_embeddings":131072, "num_key_value_heads":8, "rms_norm_eps":1e-5, "partial_rotary_factor":0.5,
		"first_k_dense_replace":1, "n_shared_experts":1, "norm_topk_prob":true, "routed_scaling_factor":1}`
)

func glm4(b *builder) {
	b.beginGLM()
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		l.attention(traits{})
		l.module("post_attention_norm", "post_self_attn_layernorm", traits{}, b.Width)
		l.module("ffn_norm", "post_attention_layernorm", traits{}, b.Width)
		l.module("ffn_up", "mlp.gate_up_proj", traits{}, 2*b.FeedForward, b.Width)
		l.module("ffn_down", "mlp.down_proj", traits{}, b.Width, b.FeedForward)
		l.module("post_ffw_norm", "post_mlp_layernorm", traits{}, b.Width)
	}
	b.endDecoder(traits{})
}

func glm4MoE(b *builder) {
	var c struct {
		routing
		HeadNorms bool `json:"use_qk_norm"`
	}
	b.read(&c)
	b.beginGLM()
	b.describeRouting(c.routing)
	b.set("leading_dense_block_count", c.Dense)
	b.set("expert_gating_func", sigmoidGating)
	b.numberedBlocks(func(l layer) {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		l.attention(traits{})
		if c.HeadNorms {
			l.headNorms(traits{})
		}
		l.module("post_attention_norm", "post_attention_layernorm", traits{}, b.Width)
		l.routedFeedForward(c.routing)
	})
	b.endDecoder(traits{})
}

func (b *builder) beginGLM() {
	b.requireActivation(b.Activation, "silu", "swish")
	b.beginDecoder()
	b.describeHeadWidth(b.HeadWidth, "")
	b.partialRope("linear", "yarn")
}
