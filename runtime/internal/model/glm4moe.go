package model

// glm4MoE is GLM-4.5 to 4.7: dense layers and then experts, with a shared one. The larger models have norms on heads.
func glm4MoE(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		q, k = l.optionalNorm(q, "attn_q_norm", l.headWidth), l.optionalNorm(k, "attn_k_norm", l.headWidth)
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		h := l.norm(x, "post_attention_norm")
		x = l.addSharedExpert(l.add(x, l.feedForwardOrExperts(h)), h)
	}
	b.logits(x)
}
