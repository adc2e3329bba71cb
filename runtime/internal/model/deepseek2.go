package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// deepseek2 is DeepSeek V2 and V3, and GLM-4.7-Flash: latent attention, and after some dense layers, experts with a shared one.
func deepseek2(b *builder) { b.stack(deepseek2Layer(b)) }

func deepseek2Layer(b *builder) layerFunc {
	a := latentAttention{
		keyWidth: b.size("attention.key_length_mla", b.headWidth), rank: b.size("attention.kv_lora_rank", required),
		valueWidth: b.size("attention.value_length_mla", b.size("attention.value_length", required)),
	}
	a.rope, a.scale = b.rope(adjacentPairs), inverseRoot(a.keyWidth)
	a.rope.HeadWidth = b.size("rope.dimension_count", required)
	// This family's YaRN scales the whole score, and not the part that rotates.
	if growth := b.optionalNumber("rope.scaling.yarn_log_multiplier"); growth != 0 {
		a.rope.Scale, a.scale = 1, a.scale*math.Pow(1+growth*math.Log(b.number("rope.scaling.factor", 1)), 2)
	}
	return func(l scope, x op.Value) op.Value {
		return l.withFeedForward(l.add(x, l.linear(a.attend(l, l.norm(x, "attn_norm")), "attn_output", x.Width)), "ffn_norm")
	}
}

// In latentAttention, all heads' keys and values come from one vector of rank values
// for each token. Keys end with a rotated part, which the heads share.
type latentAttention struct {
	keyWidth, valueWidth, rank int
	rope                       *op.Rope
	scale                      float64
}

// attend maps queries into the latent space and results out of it, so that the cache holds only that.
func (a latentAttention) attend(l scope, h op.Value) op.Value {
	rotated, plain := a.rope.HeadWidth, a.keyWidth-a.rope.HeadWidth
	latent, shared := l.pair(h, "attn_kv_a_mqa", part{"attn_latent", a.rank}, part{"attn_k_rope", rotated})
	q := a.queries(l, h)
	latent, shared = l.norm(latent, "attn_kv_a_norm"), l.rotate(shared, a.rope)
	qPlain, qRotated := l.slice(q, "attn_q.plain", l.heads, 0, plain), l.rotate(l.slice(q, "attn_q.rotated", l.heads, plain, rotated), a.rope)
	f := l.attention()
	f.Scale = float32(a.scale)

	if l.has("attn_kv_b.weight") { // The first files keep the two maps in a form that needs a full cache.
		f.Cache.NarrowValues = a.valueWidth
		kv := l.linear(latent, "attn_kv_b", l.heads*(plain+a.valueWidth))
		copies := l.record("attn_k_rope.copies", &op.Slice{Run: rotated}, l.heads*rotated, shared)
		k := l.concat("attn_k", l.heads, l.slice(kv, "attn_k.plain", l.heads, 0, plain), copies)
		return l.attendBy(f, l.concat("attn_queries", l.heads, qPlain, qRotated), k, l.slice(kv, "attn_v", l.heads, plain, a.valueWidth))
	}
	f.Cache.NarrowValues, f.Cache.Latent, f.Cache.Values = a.rank, true, f.Cache.Keys
	q = l.concat("attn_queries", l.heads, l.headLinear(qPlain, "attn_k_b", a.rank), qRotated)
	return l.headLinear(l.attendBy(f, q, l.concat("attn_k", 1, latent, shared)), "attn_v_b", a.valueWidth)
}

func (a latentAttention) queries(l scope, h op.Value) op.Value {
	if rank := l.count("attention.q_lora_rank"); rank > 0 {
		return l.linear(l.norm(l.linear(h, "attn_q_a", rank), "attn_q_a_norm"), "attn_q_b", l.heads*a.keyWidth)
	}
	return l.linear(h, "attn_q", l.heads*a.keyWidth)
}
