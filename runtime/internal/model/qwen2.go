package model

import "mkbundle/runtime/internal/op"

// qwen2 is Qwen2, Qwen2.5 and the R1 distills. Its files give queries, keys and values a bias.
func qwen2(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.feedForward(l.norm(x, "ffn_norm"), op.SiLU))
	}
	b.logits(x)
}
