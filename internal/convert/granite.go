package convert

import "slices"

const graniteDefaults = `{"attention_multiplier":1, "embedding_multiplier":1, "residual_multiplier":1, "logits_scaling":1}`

const graniteHybridDefaults = `{"attention_multiplier":1, "embedding_multiplier":1, "residual_multiplier":1, "logits_scaling":1,
	"shared_intermediate_size":1024, "mamba_n_heads":128, "mamba_n_groups":1, "mamba_d_state":256, "mamba_d_conv":4, "mamba_expand":2}`

func granite(b *builder) {
	b.beginGranite()
	for _, l := range b.layers("layers") {
		l.llamaBlock(neighbourPairs(int(b.HeadWidth)))
	}
	b.endDecoder(traits{})
}

func graniteMoE(b *builder) {
	b.beginGranite()
	b.graniteLayers(nil, make([]bool, b.Layers))
}

// graniteHybrid is also the class of Granite 4's models that only attend.
func graniteHybrid(b *builder) {
	var c struct {
		Positions string `json:"position_embedding_type"`
		Heads     uint32 `json:"mamba_n_heads"`
		Groups    uint32 `json:"mamba_n_groups"`
		State     uint32 `json:"mamba_d_state"`
		Kernel    uint32 `json:"mamba_d_conv"`
		Expand    uint32 `json:"mamba_expand"`
	}
	b.read(&c)
	b.requireLayerTypes("mamba", "linear_attention", "attention", "full_attention")
	recurrent := slices.Repeat([]bool{true}, int(b.Layers))
	for i, kind := range b.LayerTypes {
		recurrent[i] = kind == "mamba" || kind == "linear_attention"
	}
	switch {
	case slices.Contains(recurrent, true):
	case b.Experts > 0:
		b.become("granitemoe")
	default:
		b.become("granite")
	}
	b.beginGranite()
	m := &mamba2{heads: c.Heads, groups: c.Groups, state: c.State, kernel: c.Kernel, inner: c.Expand * b.Width}
	m.describe(b)
	b.describeAttendingLayers(func(layer int) bool { return !recurrent[layer] })
	b.set("rope.scaling.finetuned", c.Positions == "rope") // That is how GGUF says whether there is RoPE.
	b.graniteLayers(m, recurrent)
}

func (b *builder) beginGranite() {
	var c struct {
		Attention float32 `json:"attention_multiplier"`
		Embedding float32 `json:"embedding_multiplier"`
		Residual  float32 `json:"residual_multiplier"`
		Logits    float32 `json:"logits_scaling"`
	}
	b.read(&c)
	b.require(min(c.Attention, c.Embedding, c.Residual, c.Logits) > 0, "the multipliers and logits_scaling must be positive")
	b.beginLlama()
	b.describeUnusualHeadWidth()
	b.set("attention.scale", c.Attention)
	b.set("embedding_scale", c.Embedding)
	b.set("residual_scale", c.Residual)
	b.set("logit_scale", c.Logits)
}

// graniteLayers have routed experts, a shared one, or both.
func (b *builder) graniteLayers(m *mamba2, recurrent []bool) {
	var c struct {
		Shared uint32 `json:"shared_intermediate_size"`
	}
	b.read(&c)
	b.require(b.Experts > 0 || c.Shared > 0, "there are neither routed nor shared experts")
	shared := ""
	if b.Experts > 0 {
		b.describeExperts()
		shared = "_shexp"
	} else {
		b.set("feed_forward_length", c.Shared)
		b.set("expert_count", uint32(0))
		b.set("expert_used_count", uint32(0))
	}
	if c.Shared > 0 {
		b.set("expert_shared_feed_forward_length", c.Shared)
	}
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		if recurrent[l.index] {
			m.add(l.within("mamba."))
		} else {
			l.attention(neighbourPairs(int(b.HeadWidth)))
		}
		l.module("ffn_norm", "post_attention_layernorm", traits{}, b.Width)
		if b.Experts > 0 {
			l.within("block_sparse_moe.").graniteExperts()
		}
		if c.Shared > 0 {
			fused := l.take(l.from+"shared_mlp.input_linear.weight", 2*c.Shared, b.Width)
			l.putPart(l.to+"ffn_gate"+shared+".weight", fused, runs(0, c.Shared, 0), c.Shared, 2*c.Shared, b.Width)
			l.putPart(l.to+"ffn_up"+shared+".weight", fused, runs(c.Shared, c.Shared, 0), c.Shared, 2*c.Shared, b.Width)
			l.module("ffn_down"+shared, "shared_mlp.output_linear", traits{}, b.Width, c.Shared)
		}
	}
	b.endDecoder(traits{})
}

func (l layer) graniteExperts() {
	hidden := l.FeedForward
	if !l.has(l.from + "input_linear.weight") { // as transformers 5 holds them
		l.router("router")
		l.experts("experts.", gated, hidden, l.Width)
		return
	}
	l.router("router.layer")
	fused := l.take(l.from+"input_linear.weight", l.Experts, 2*hidden, l.Width)
	l.fusedExperts(fused, l.take(l.from+"output_linear.weight", l.Experts, l.Width, hidden), hidden, hidden)
}
