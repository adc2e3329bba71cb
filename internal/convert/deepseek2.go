package convert

import "slices"

const (
	latentDefaults = `"kv_lora_rank":512, "qk_rope_head_dim":64, "rope_interleave":true`

	deepSeek2Defaults = `{` + latentDefaults + `, "q_lora_rank":1536, "qk_nope_head_dim":128, "v_head_dim":128,
		"scoring_func":"softmax", "topk_method":"greedy", "n_shared_experts":2, "routed_scaling_factor":1}`
	deepSeek3Defaults = `{` + latentDefaults + `, "q_lora_rank":1536, "qk_nope_head_dim":128, "v_head_dim":128, "max_position_embeddings":4096,
		"scoring_func":"sigmoid", "first_k_dense_replace":3, "n_shared_experts":1, "norm_topk_prob":true, "routed_scaling_factor":2.5, "n_group":8, "topk_group":4}`
	glm4MoELiteDefaults = `{` + latentDefaults + `, "q_lora_rank":768, "qk_nope_head_dim":192, "v_head_dim":256, "max_position_embeddings":202752,
		"scoring_func":"sigmoid", "first_k_dense_replace":1, "n_shared_experts":1, "norm_topk_prob":true, "routed_scaling_factor":1.8, "rms_norm_eps":1e-5}`
)

// latentAttention is the shape of multi-head latent attention.
type latentAttention struct {
	QueryRank uint32 `json:"q_lora_rank"`
	Rank      uint32 `json:"kv_lora_rank"`
	// A key has a part of its own head, and a rotated one that all heads share.
	Unrotated   uint32 `json:"qk_nope_head_dim"`
	Rotated     uint32 `json:"qk_rope_head_dim"`
	ValueWidth  uint32 `json:"v_head_dim"`
	Interleaved bool   `json:"rope_interleave"`
}

func deepSeek2(b *builder) {
	var a latentAttention
	b.read(&a)
	b.requireActivation(b.Activation, "silu", "swish")
	b.HeadWidth, b.KVHeads = a.Rotated, 1
	b.beginDecoder()
	b.set("vocab_size", b.Vocab)
	a.describe(b)
	r := b.deepSeekRouting()
	b.numberedBlocks(func(l layer) {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		a.add(l.within("self_attn."))
		l.module("ffn_norm", "post_attention_layernorm", traits{}, b.Width)
		l.routedFeedForward(r)
	})
	b.endDecoder(traits{})
}

func (b *builder) deepSeekRouting() routing {
	var c struct {
		routing
		Scoring string   `json:"scoring_func"`
		Method  string   `json:"topk_method"`
		Kinds   []string `json:"mlp_layer_types"` // as transformers 5 saves GLM's
	}
	b.read(&c)
	if sparse := slices.Index(c.Kinds, "sparse"); sparse >= 0 {
		c.Dense = uint32(sparse)
	}
	if c.Method == "greedy" {
		c.Groups, c.GroupsUsed = 1, 1
	}
	gating, known := map[string]uint32{"softmax": softmaxGating, "sigmoid": sigmoidGating}[c.Scoring]
	b.require(known, "the scoring_func %.40q is not supported", c.Scoring)
	b.describeRouting(c.routing)
	b.set("leading_dense_block_count", c.Dense)
	b.set("expert_gating_func", gating)
	return c.routing
}

func (a latentAttention) describe(b *builder) {
	b.require(a.Interleaved, "RoPE without rope_interleave is not supported")
	b.check(checkSize("qk_nope_head_dim", a.Unrotated, maxHeadWidth))
	b.check(checkSize("qk_rope_head_dim", a.Rotated, maxHeadWidth))
	b.check(checkSize("v_head_dim", a.ValueWidth, maxHeadWidth))
	if a.QueryRank > 0 {
		b.set("attention.q_lora_rank", a.QueryRank)
	}
	b.set("attention.kv_lora_rank", a.Rank)
	b.set("attention.key_length", a.Rank+a.Rotated)
	b.set("attention.value_length", a.Rank)
	b.set("attention.key_length_mla", a.Unrotated+a.Rotated)
	b.set("attention.value_length_mla", a.ValueWidth)
	b.set("rope.dimension_count", a.Rotated)
	// YaRN's magnitude scales whole scores here, and GGUF has a tenth of its weight.
	if r := b.Rope; r.Type == "yarn" && r.MScaleAllDim != 0 {
		b.require(r.MScale == r.MScaleAllDim && r.Magnitude == 0, "YaRN's mscale must equal its mscale_all_dim, without an attention_factor")
		b.set("rope.scaling.yarn_log_multiplier", float32(0.1*r.MScaleAllDim))
		r.MScale = 0
	}
	b.wholeRope("linear", "yarn")
}

func (a latentAttention) add(l layer) {
	queries := l.Heads * (a.Unrotated + a.Rotated)
	if a.QueryRank == 0 {
		l.module("attn_q", "q_proj", traits{}, queries, l.Width)
	} else {
		l.module("attn_q_a", "q_a_proj", traits{}, a.QueryRank, l.Width)
		l.module("attn_q_a_norm", "q_a_layernorm", traits{}, a.QueryRank)
		l.module("attn_q_b", "q_b_proj", traits{}, queries, a.QueryRank)
	}
	l.module("attn_kv_a_mqa", "kv_a_proj_with_mqa", traits{}, a.Rank+a.Rotated, l.Width)
	l.module("attn_kv_a_norm", "kv_a_layernorm", traits{}, a.Rank)
	// Each head has the rows of its key, then those of its value. The first are
	// transposed, to take queries into the latent space.
	head := a.Unrotated + a.ValueWidth
	both := l.take(l.from+"kv_b_proj.weight", l.Heads*head, a.Rank)
	l.put(l.to+"attn_k_b.weight", both.transposed(a.Unrotated, a.Rank, head), traits{}, l.Heads, a.Rank, a.Unrotated)
	l.put(l.to+"attn_v_b.weight", both, runs(a.Unrotated, a.ValueWidth, head), l.Heads, a.ValueWidth, a.Rank)
	l.module("attn_output", "o_proj", traits{}, l.Width, l.Heads*a.ValueWidth)
}
