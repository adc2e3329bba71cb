package convert

import (
	"cmp"
	"slices"
)

const (
	lfmDefaults = `"max_position_embeddings":128000, "rms_norm_eps":1e-5, "rope_theta":1e6, "tie_word_embeddings":true`

	lfm2Defaults = `{` + lfmDefaults + `, "num_key_value_heads":8, "conv_L_cache":3,
		"block_auto_adjust_ff_dim":true, "block_ffn_dim_multiplier":1, "block_multiple_of":256}`
	lfm2MoEDefaults = `{` + lfmDefaults + `, "num_key_value_heads":8, "conv_L_cache":3,
		"num_dense_layers":2, "use_expert_bias":true, "norm_topk_prob":true, "routed_scaling_factor":1}`
	lfm3Defaults = `{` + lfmDefaults + `, "num_key_value_heads":4, "conv_L_cache":7, "head_dim":128, "sliding_window":256,
		"use_sandwich_norm":true, "use_attention_gate":true, "rope_local_base_freq":1e4,
		"rope_parameters":{"full_attention":{"rope_type":"proportional", "partial_rotary_factor":0.5}}}`
)

func lfm2(b *builder) {
	var c struct {
		Attending  []int   `json:"full_attn_idxs"`
		Adjusts    bool    `json:"block_auto_adjust_ff_dim"`
		Multiplier float64 `json:"block_ffn_dim_multiplier"`
		Multiple   uint32  `json:"block_multiple_of"`
	}
	b.read(&c)
	if c.Adjusts {
		multiple := max(c.Multiple, 1)
		b.FeedForward = (uint32(cmp.Or(c.Multiplier, 1)*float64(2*b.FeedForward/3)) + multiple - 1) / multiple * multiple
	}
	for i := len(b.LayerTypes); i < int(b.Layers); i++ { // The first models list their layers so.
		b.LayerTypes = append(b.LayerTypes, "full_attention")
		if c.Attending != nil && !slices.Contains(c.Attending, i) {
			b.LayerTypes[i] = "conv"
		}
	}
	b.lfm2Layers(func(l layer) { l.mlp("", "", numbered, b.FeedForward) })
}

func lfm2MoE(b *builder) {
	var c struct {
		Dense     uint32  `json:"num_dense_layers"`
		Biased    bool    `json:"use_expert_bias"`
		Normalize bool    `json:"norm_topk_prob"`
		Scale     float32 `json:"routed_scaling_factor"`
	}
	b.read(&c)
	b.require(c.Normalize && c.Scale == 1, "lfm2moe needs norm_topk_prob, and a routed_scaling_factor of 1")
	b.describeExperts()
	b.set("expert_feed_forward_length", b.ExpertWidth)
	b.set("leading_dense_block_count", c.Dense)
	b.set("expert_gating_func", sigmoidGating)
	b.lfm2Layers(func(l layer) {
		if uint32(l.index) < c.Dense {
			l.mlp("", "", numbered, b.FeedForward)
			return
		}
		l.router("gate")
		if c.Biased {
			l.add("exp_probs_b.bias", "expert_bias", traits{}, b.Experts)
		}
		l.experts("experts.", numbered, b.ExpertWidth, b.Width)
	})
}

func (b *builder) lfm2Layers(feedForward func(layer)) {
	b.requireLayerTypes("conv", "full_attention")
	b.describeUnusualHeadWidth()
	b.set("vocab_size", b.Vocab)
	b.wholeRope("linear", "yarn")
	b.lfmLayers(func(l layer) {
		l.within("self_attn.").projections(traits{}, "out_proj")
		l.module("attn_q_norm", "self_attn.q_layernorm", traits{}, b.HeadWidth)
		l.module("attn_k_norm", "self_attn.k_layernorm", traits{}, b.HeadWidth)
	}, func(l layer) { feedForward(l.within("feed_forward.")) })
	b.module("token_embd_norm", b.root+"embedding_norm", traits{}, b.Width) // It is the last norm, despite both names.
	b.outputMatrix()
}

func lfm3(b *builder) {
	var c struct {
		Sandwich bool `json:"use_sandwich_norm"`
		Gated    bool `json:"use_attention_gate"`
	}
	b.read(&c)
	b.require(c.Gated, "lfm3 needs use_attention_gate")
	b.requireLayerTypes("conv", "sliding_attention", "full_attention")
	b.describeHeadWidth(b.HeadWidth, "")
	b.set("rope.dimension_count", b.HeadWidth)
	b.set("rope.freq_base_swa", float32(b.LocalRopeBase))
	b.proportionalRope(b.HeadWidth)
	var sliding []bool
	for _, kind := range b.LayerTypes {
		sliding = append(sliding, kind == "sliding_attention")
	}
	b.set("attention.sliding_window", b.SlidingWindow)
	b.set("attention.sliding_window_pattern", sliding)
	b.lfmLayers(func(l layer) {
		l.attention(traits{})
		l.headNorms(traits{})
		l.module("attn_gate", l.either("self_attn.gate_proj", "self_attn.g_proj"), traits{}, b.Heads, b.Width)
	}, func(l layer) {
		l.mlp("", "feed_forward.", numbered, b.FeedForward)
		if c.Sandwich {
			l.module("post_attention_norm", "post_operator_norm", traits{}, b.Width)
			l.module("post_ffw_norm", "post_ffn_norm", traits{}, b.Width)
		}
	})
	b.module("output_norm", b.root+"embedding_norm", traits{}, b.Width)
	b.outputMatrix()
}

// lfmLayers begin with attention or with a short convolution.
func (b *builder) lfmLayers(attention, feedForward func(layer)) {
	var c struct {
		Taps uint32 `json:"conv_L_cache"`
	}
	b.read(&c)
	if b.require(b.LayerTypes != nil, "layer_types is missing"); b.err != nil {
		return
	}
	b.beginDecoder()
	b.set("shortconv.l_cache", c.Taps)
	b.describeAttendingLayers(func(layer int) bool { return b.LayerTypes[layer] != "conv" })
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "operator_norm", traits{}, b.Width)
		if b.LayerTypes[l.index] == "conv" {
			l.module("shortconv.in_proj", "conv.in_proj", traits{}, 3*b.Width, b.Width)
			l.module("shortconv.conv", "conv.conv", traits{exact: true}, b.Width, 1, c.Taps)
			l.module("shortconv.out_proj", "conv.out_proj", traits{}, b.Width, b.Width)
		} else {
			attention(l)
		}
		l.module("ffn_norm", "ffn_norm", traits{}, b.Width)
		feedForward(l)
	}
}
