package convert

import (
	"slices"
	"strings"
)

func qwen2(b *builder) {
	b.beginQwen()
	b.describeUnusualHeadWidth()
	b.wholeRope("linear", "yarn")
	for _, l := range b.layers("layers") {
		l.llamaBlock(traits{})
	}
	b.endDecoder(traits{})
}

func qwen3(b *builder) {
	b.beginQwen()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope("linear", "yarn")
	feedForward := b.qwenFeedForward()
	for _, l := range b.layers("layers") {
		l.llamaAttention(traits{})
		l.headNorms(traits{})
		feedForward(l)
	}
	b.endDecoder(traits{})
}

// qwenFeedForward returns what adds a layer's feed-forward block, which has experts in some families.
func (b *builder) qwenFeedForward() func(layer) {
	if !strings.HasSuffix(b.family.name, "moe") && b.family.name != "qwen3next" {
		return func(l layer) { l.feedForward(b.FeedForward) }
	}
	var c struct {
		Shared    uint32 `json:"shared_expert_intermediate_size"`
		Normalize bool   `json:"norm_topk_prob"`
		Step      uint32 `json:"decoder_sparse_step"`
		Dense     []int  `json:"mlp_only_layers"`
	}
	b.read(&c)
	b.require(c.Normalize, "experts without norm_topk_prob are not supported in %s", b.family.name)
	b.require(c.Step <= 1 && len(c.Dense) == 0, "dense layers beside experts are not supported in %s", b.family.name)
	b.describeExperts()
	b.set("expert_feed_forward_length", b.ExpertWidth)
	if c.Shared > 0 {
		b.set("expert_shared_feed_forward_length", c.Shared)
	}
	return func(l layer) {
		l.router("mlp.gate")
		l.experts("mlp.experts.", gated, b.ExpertWidth, b.Width)
		if c.Shared > 0 {
			l.mlp("_shexp", "mlp.shared_expert.", gated, c.Shared)
			l.module("ffn_gate_inp_shexp", "mlp.shared_expert_gate", traits{exact: true}, 1, b.Width)
		}
	}
}

func qwen3vl(b *builder) {
	var c struct {
		Vision struct {
			Deepstack []int `json:"deepstack_visual_indexes"`
		} `json:"vision_config"`
	}
	b.read(&c)
	b.set("n_deepstack_layers", uint32(len(c.Vision.Deepstack)))
	b.describeSections(24, 20, 20)
	qwen3(b)
}

func (b *builder) beginQwen() {
	var c struct {
		Slides bool `json:"use_sliding_window"`
	}
	b.read(&c)
	b.requireActivation(b.Activation, "silu", "swish")
	b.beginDecoder()
	if c.Slides {
		b.endContextAtWindow()
	}
}

// describeSections says which pairs follow time, height and width. In text all
// three are the position.
func (b *builder) describeSections(usual ...int32) {
	sections := b.Rope.Sections
	if sections == nil {
		sections = usual
	}
	b.set("rope.dimension_sections", slices.Concat(sections, make([]int32, 4))[:4])
}
