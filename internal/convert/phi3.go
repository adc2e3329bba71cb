package convert

import (
	"cmp"
	"math"
)

func phi3(b *builder) {
	b.requireActivation(b.Activation, "silu", "swish")
	b.beginDecoder()
	b.describeUnusualHeadWidth()
	b.set("attention.sliding_window", b.SlidingWindow)
	b.longRope()
	queries, keys := b.Heads*b.HeadWidth, b.KVHeads*b.HeadWidth
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		l.module("attn_qkv", "self_attn.qkv_proj", traits{}, queries+2*keys, b.Width)
		l.module("attn_output", "self_attn.o_proj", traits{}, b.Width, queries)
		l.module("ffn_norm", "post_attention_layernorm", traits{}, b.Width)
		l.module("ffn_up", "mlp.gate_up_proj", traits{}, 2*b.FeedForward, b.Width)
		l.module("ffn_down", "mlp.down_proj", traits{}, b.Width, b.FeedForward)
	}
	b.endDecoder(traits{})
}

// longRope has one list of divisors for the original context, and one for longer ones.
func (b *builder) longRope() {
	r := b.Rope
	if r.Type == "su" || r.Type == "yarn" { // Its names in the first releases.
		r.Type = "longrope"
	}
	pairs := int(b.partialRope("longrope") / 2)
	b.set("rope.scaling.original_context_length", r.OriginalContext)
	if r.Type != "longrope" {
		return
	}
	b.require(len(r.LongFactors) == pairs && len(r.ShortFactors) == pairs, "long_factor and short_factor must have %d values each", pairs)
	b.require(r.OriginalContext > 1, "original_max_position_embeddings must be more than 1")
	b.computed("rope_factors_short.weight", r.ShortFactors)
	b.computed("rope_factors_long.weight", r.LongFactors)
	original := float64(r.OriginalContext)
	stretch := max(cmp.Or(r.Factor, float64(b.Context)/original), 1)
	b.set("rope.scaling.attn_factor", float32(cmp.Or(r.Magnitude, math.Sqrt(1+math.Log(stretch)/math.Log(original)))))
}
