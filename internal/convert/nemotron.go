package convert

import (
	"cmp"
	"slices"
	"strings"
)

const nemotronHDefaults = `{"max_position_embeddings":4096, "num_key_value_heads":8, "head_dim":128, "rms_norm_eps":1e-5,
	"mlp_hidden_act":"relu2", "mamba_hidden_act":"silu", "mamba_num_heads":128, "mamba_head_dim":64, "n_groups":8, "ssm_state_size":128, "conv_kernel":4,
	"n_shared_experts":1, "norm_topk_prob":true, "routed_scaling_factor":1}`

// nemotronLayers has the kinds of layer by their letters in hybrid_override_pattern.
var nemotronLayers = map[string]string{"M": "mamba", "*": "attention", "-": "mlp", "E": "moe"}

type nemotronConfig struct {
	routing
	Pattern         string `json:"hybrid_override_pattern"`
	Activation      string `json:"mlp_hidden_act"`
	MambaActivation string `json:"mamba_hidden_act"`
	MambaHeads      uint32 `json:"mamba_num_heads"`
	MambaHeadWidth  uint32 `json:"mamba_head_dim"`
	MambaGroups     uint32 `json:"n_groups"`
	State           uint32 `json:"ssm_state_size"`
	Kernel          uint32 `json:"conv_kernel"`
	SharedWidth     uint32 `json:"moe_shared_expert_intermediate_size"`
	Latent          uint32 `json:"moe_latent_size"`
}

// nemotronH has layers that are only one of Mamba-2, attention and a feed-forward block.
func nemotronH(b *builder) {
	var c nemotronConfig
	b.read(&c)
	b.requireActivation(c.Activation, "relu2")
	b.requireActivation(c.MambaActivation, "silu", "swish")
	if b.LayerTypes == nil {
		for _, letter := range strings.Split(c.Pattern, "") {
			b.LayerTypes = append(b.LayerTypes, cmp.Or(nemotronLayers[letter], letter))
		}
	}
	b.requireLayerTypes("mamba", "linear_attention", "attention", "full_attention", "mlp", "moe")
	if b.require(len(b.LayerTypes) == int(b.Layers), "hybrid_override_pattern lists %d layers of %d", len(b.LayerTypes), b.Layers); b.err != nil {
		return
	}
	c.describe(b)
	m := &mamba2{heads: c.MambaHeads, groups: c.MambaGroups, state: c.State, kernel: c.Kernel, inner: c.MambaHeads * c.MambaHeadWidth}
	m.describe(b)
	b.findRoot("embeddings.weight", "backbone.", "model.")
	b.module("token_embd", b.root+"embeddings", traits{}, b.Vocab, b.Width)
	hidden := make([]int32, b.Layers)
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "norm", traits{}, b.Width)
		switch mixer := l.within("mixer."); b.LayerTypes[l.index] {
		case "mamba", "linear_attention":
			m.add(mixer)
		case "mlp":
			hidden[l.index] = int32(b.FeedForward)
			mixer.mlp("", "", ungated, b.FeedForward)
		case "moe":
			hidden[l.index] = int32(b.ExpertWidth)
			c.addExperts(mixer)
		default:
			mixer.projections(neighbourPairs(int(b.HeadWidth)), "o_proj") // Nothing rotates them, but llama.cpp's files have this order.
		}
	}
	b.set("feed_forward_length", hidden)
	b.module("output_norm", b.root+"norm_f", traits{}, b.Width)
	b.outputMatrix()
}

func (c *nemotronConfig) describe(b *builder) {
	if slices.Contains(b.LayerTypes, "moe") {
		b.require(!slices.Contains(b.LayerTypes, "mlp"), "dense layers beside experts are not supported in %s", b.family.name)
		b.become("nemotron_h_moe")
		b.describeRouting(c.routing)
		b.set("expert_shared_feed_forward_length", c.SharedWidth)
		if c.Latent > 0 {
			b.set("moe_latent_size", c.Latent)
		}
	}
	b.describeDecoder()
	b.describeHeadWidth(b.HeadWidth, "")
	b.describeAttendingLayers(func(layer int) bool {
		return b.LayerTypes[layer] == "attention" || b.LayerTypes[layer] == "full_attention"
	})
	b.set("attention.layer_norm_epsilon", b.Epsilon)
	b.set("vocab_size", b.Vocab)
	b.set("rope.dimension_count", b.Width/b.Heads) // Nothing reads it.
	b.set("rope.scaling.finetuned", false)
}

func (c *nemotronConfig) addExperts(l layer) {
	l.biasedRouter("gate")
	if c.Latent > 0 {
		l.module("ffn_latent_down", "fc1_latent_proj", traits{}, c.Latent, l.Width)
		l.module("ffn_latent_up", "fc2_latent_proj", traits{}, l.Width, c.Latent)
	}
	l.experts("experts.", ungated, l.ExpertWidth, cmp.Or(c.Latent, l.Width))
	l.mlp("_shexp", "shared_experts.", ungated, c.SharedWidth)
}
