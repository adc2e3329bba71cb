package model

import "mkbundle/runtime/internal/op"

// gpt2 has learned positions, LayerNorm, and a block without a gate. Every product has a bias.
func gpt2(b *builder) {
	x := b.withPositions(b.embed())
	for l := range b.layers() {
		q, k, v := l.qkv(l.layerNorm(x, "attn_norm"))
		x = l.add(x, l.linear(l.attend(q, k, v), "attn_output", x.Width))
		h := l.linear(l.layerNorm(x, "ffn_norm"), "ffn_up", l.size("feed_forward_length", required))
		x = l.add(x, l.linear(l.activate(h, op.GELU), "ffn_down", x.Width))
	}
	b.head(b.layerNorm(x, "output_norm"), 1)
}
