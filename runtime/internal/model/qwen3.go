package model

// qwen3 is Qwen3 and the decoder of Qwen3-VL, dense or with experts.
func qwen3(b *builder) {
	rope := b.interleavedRope()
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.feedForwardOrExperts(l.norm(x, "ffn_norm")))
		x = l.addDeepstack(x)
	}
	b.logits(x)
}
