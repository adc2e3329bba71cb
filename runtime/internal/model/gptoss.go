package model

import "mkbundle/runtime/internal/op"

// gptOSS has attention sinks, a window in alternate layers, and clamped experts. Every product has a bias.
func gptOSS(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		if l.slides(2) {
			l.window = b.slidingWindow()
		}
		attention := l.attention()
		attention.Sinks = l.floats("attn_sinks.weight", l.heads)
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attendBy(attention, l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))

		h := l.norm(x, "post_attention_norm")
		x = l.add(x, l.experts(h, l.route(h), op.ClampedSiLU))
	}
	b.logits(x)
}
