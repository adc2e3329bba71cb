package model

// phi3 is Phi-3, Phi-3.5 and Phi-4. Its ffn_up holds the gate as well.
func phi3(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		l.window = b.slidingWindow()
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.fusedFeedForward(l.norm(x, "ffn_norm")))
	}
	b.logits(x)
}
