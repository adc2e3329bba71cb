package convert

import (
	"cmp"
	"maps"
	"slices"

	"mkbundle/internal/gguf"
)

const (
	anyGemma4Defaults = gemmaDefaults + `, "num_hidden_layers":30, "vocab_size":262144, "global_head_dim":512,
		"rope_parameters":{"full_attention":{"rope_type":"proportional", "partial_rotary_factor":0.25}}`
	gemma4Defaults        = `{` + anyGemma4Defaults + `, "sliding_window":512, "hidden_size_per_layer_input":256}`
	gemma4UnifiedDefaults = `{` + anyGemma4Defaults + `, "sliding_window":1024, "max_position_embeddings":262144}`
)

type gemma4Config struct {
	SharedLayers  uint32 `json:"num_kv_shared_layers"`
	InputWidth    uint32 `json:"hidden_size_per_layer_input"`
	DoubleWidth   bool   `json:"use_double_wide_mlp"`
	KeysAreValues bool   `json:"attention_k_eq_v"`
	Experts       bool   `json:"enable_moe_block"`

	// transformers 5 writes per_layer_config in place of the other two.
	GlobalHeadWidth uint32             `json:"global_head_dim"`
	GlobalKVHeads   uint32             `json:"num_global_key_value_heads"`
	PerLayer        map[int]gemma4Head `json:"per_layer_config"`
}

type gemma4Head struct {
	Width   uint32 `json:"head_dim"`
	KVHeads uint32 `json:"num_key_value_heads"`
}

func gemma4(b *builder) {
	var c gemma4Config
	b.read(&c)
	b.require(c.SharedLayers < b.Layers, "num_kv_shared_layers must be less than num_hidden_layers")
	b.beginGemma()
	local, global := gemma4Head{b.HeadWidth, b.KVHeads}, c.globalHead(b)
	sliding := b.isLocal(6)
	sliding[b.Layers-1] = false // transformers insists on that.
	c.describe(b, sliding, global)
	if c.InputWidth > 0 {
		b.module("per_layer_token_embd", b.root+"embed_tokens_per_layer", traits{}, b.Vocab, b.Layers*c.InputWidth)
		b.module("per_layer_model_proj", b.root+"per_layer_model_projection", traits{delicate: true}, b.Layers*c.InputWidth, b.Width)
		b.module("per_layer_proj_norm", b.root+"per_layer_projection_norm", traits{}, c.InputWidth)
	}
	var kvHeads, hidden []int32
	for _, l := range b.layers("layers") {
		head, width, shares := global, b.FeedForward, uint32(l.index) >= b.Layers-c.SharedLayers
		if sliding[l.index] {
			head = local
		}
		if shares && c.DoubleWidth {
			width *= 2
		}
		kvHeads, hidden = append(kvHeads, int32(head.KVHeads)), append(hidden, int32(width))
		l.gemmaNorms(traits{})
		l.gemma4Attention(head, shares, c.KeysAreValues && !sliding[l.index])
		l.feedForward(width)
		if c.Experts {
			l.gemma4Experts()
		}
		l.gemma4Ending(c.InputWidth)
	}
	if global.KVHeads != local.KVHeads {
		b.set("attention.head_count_kv", kvHeads)
	}
	if c.DoubleWidth {
		b.set("feed_forward_length", hidden)
	}
	b.endDecoder(traits{})
}

// gemma4Unified takes pictures and sound without an encoder, which no tower here can stand for.
func gemma4Unified(b *builder) {
	gemma4(b)
	b.notes = []string{"The parts for pictures and sound are left out, so the model takes only text"}
}

// globalHead is the shape of attention in the layers without a window.
func (c *gemma4Config) globalHead(b *builder) gemma4Head {
	head := gemma4Head{Width: c.GlobalHeadWidth}
	if c.KeysAreValues {
		head.KVHeads = c.GlobalKVHeads
	}
	if len(c.PerLayer) > 0 {
		head = c.PerLayer[slices.Max(slices.Collect(maps.Keys(c.PerLayer)))]
	}
	head = gemma4Head{cmp.Or(head.Width, b.HeadWidth), cmp.Or(head.KVHeads, b.KVHeads)}
	b.check(checkSize("global_head_dim", head.Width, maxHeadWidth))
	b.check(checkSize("num_global_key_value_heads", head.KVHeads, b.Heads))
	return head
}

func (c *gemma4Config) describe(b *builder, sliding []bool, global gemma4Head) {
	b.set("attention.sliding_window_pattern", sliding)
	b.set("attention.shared_kv_layers", c.SharedLayers)
	b.set("embedding_length_per_layer_input", c.InputWidth)
	b.describeHeadWidth(global.Width, "")
	b.describeHeadWidth(b.HeadWidth, "_swa")
	b.set("rope.dimension_count", global.Width)
	b.set("rope.dimension_count_swa", b.HeadWidth)
	b.proportionalRope(global.Width)
	if c.Experts {
		b.describeExperts()
		b.set("expert_feed_forward_length", b.ExpertWidth)
	}
}

func (l layer) gemma4Attention(head gemma4Head, sharesCache, keysAreValues bool) {
	queries, keys := l.Heads*head.Width, head.KVHeads*head.Width
	l.module("attn_q", "self_attn.q_proj", traits{}, queries, l.Width)
	l.module("attn_q_norm", "self_attn.q_norm", traits{}, head.Width)
	l.module("attn_output", "self_attn.o_proj", traits{}, l.Width, queries)
	if sharesCache { // Some checkpoints have these all the same, and nothing reads them.
		l.ignoreAll(l.from + "self_attn.k_")
		l.ignoreAll(l.from + "self_attn.v_")
		return
	}
	l.module("attn_k", "self_attn.k_proj", traits{}, keys, l.Width)
	l.module("attn_k_norm", "self_attn.k_norm", traits{}, head.Width)
	if !keysAreValues {
		l.module("attn_v", "self_attn.v_proj", traits{}, keys, l.Width)
	}
}

// gemma4Experts work beside the dense block. GGUF keeps their gates and up projections together.
func (l layer) gemma4Experts() {
	l.router("router.proj")
	l.add("ffn_gate_inp.scale", "router.scale", traits{}, l.Width)
	l.add("ffn_gate_up_exps.weight", "experts.gate_up_proj", traits{}, l.Experts, 2*l.ExpertWidth, l.Width)
	l.add("ffn_down_exps.weight", "experts.down_proj", traits{}, l.Experts, l.Width, l.ExpertWidth)
	l.add("ffn_down_exps.scale", "router.per_expert_scale", traits{}, l.Experts)
	l.module("post_ffw_norm_1", "post_feedforward_layernorm_1", traits{}, l.Width)
	l.module("pre_ffw_norm_2", "pre_feedforward_layernorm_2", traits{}, l.Width)
	l.module("post_ffw_norm_2", "post_feedforward_layernorm_2", traits{}, l.Width)
}

// gemma4Ending adds what mixes in a layer's own embedding, and its output's scale.
func (l layer) gemma4Ending(inputWidth uint32) {
	if inputWidth > 0 {
		l.module("inp_gate", "per_layer_input_gate", traits{}, inputWidth, l.Width)
		l.module("proj", "per_layer_projection", traits{}, l.Width, inputWidth)
		l.module("post_norm", "post_per_layer_input_norm", traits{}, l.Width)
	}
	l.add("layer_output_scale.weight", "layer_scalar", traits{}, 1)
}

// describeGemma4 turns a description as SentencePiece into Gemma 4's, which has merges.
func (p *pipeline) describeGemma4(v *vocabulary, metadata gguf.Metadata) {
	delete(metadata, tokenizerPrefix+"pre")
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"merges"] = "gemma4", p.merges()
	metadata[tokenizerPrefix+"add_bos_token"] = true
	// llama.cpp's parser of replies sees these only if they are not control tokens.
	visible := []string{"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", `<|"|>`}
	for id, token := range v.tokens {
		v.scores[id] = addedScore
		if slices.Contains(visible, token) {
			v.types[id] = userDefinedToken
		}
	}
}
