package model

// glm4 rotates half of each head, and has a norm after each branch as well as before.
func glm4(b *builder) {
	// The converter reorders the heads of GLM-4.1V, whose RoPE has sections.
	rope := b.rope(pairing(b.states("rope.dimension_sections")))
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.norm(l.linear(a, "attn_output", x.Width), "post_attention_norm"))
		x = l.add(x, l.norm(l.fusedFeedForward(l.norm(x, "ffn_norm")), "post_ffw_norm"))
	}
	b.logits(x)
}
