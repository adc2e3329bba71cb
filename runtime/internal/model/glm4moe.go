package model

import "mkbundle/runtime/internal/op"

// glm4MoE is GLM-4.5 to 4.7: dense layers and then experts, with a shared one. The larger models have norms on heads.
func glm4MoE(b *builder) { b.stack(glm4MoELayer(b)) }

func glm4MoELayer(b *builder) layerFunc {
	rope := b.rope(halves)
	return func(l scope, x op.Value) op.Value {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		q, k = l.optionalNorm(q, "attn_q_norm", l.headWidth), l.optionalNorm(k, "attn_k_norm", l.headWidth)
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		return l.withFeedForward(l.add(x, l.linear(a, "attn_output", x.Width)), "post_attention_norm")
	}
}
