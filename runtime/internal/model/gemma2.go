package model

import "mkbundle/runtime/internal/op"

// gemma2Blocks27B tells the 27B model, whose files do not state its scale of attention.
const gemma2Blocks27B = 46

// gemma2 has a window in alternate layers, a soft cap on attention, and a norm after each branch as well as before.
func gemma2(b *builder) {
	rope := b.rope(halves)
	x := b.scaledEmbed()
	for l := range b.layers() {
		if l.isListed("attention.sliding_window_pattern", 2) {
			l.window = b.size("attention.sliding_window", 4096)
		}
		attention := l.attention()
		attention.Cap = float32(b.number("attn_logit_softcapping", required))
		if b.blocks == gemma2Blocks27B {
			attention.Scale = float32(b.number("attention.scale", inverseRoot(b.width/l.heads)))
		}
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attendBy(attention, l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.norm(l.linear(a, "attn_output", x.Width), "post_attention_norm"))
		x = l.add(x, l.norm(l.feedForward(l.norm(x, "ffn_norm"), op.GELU), "post_ffw_norm"))
	}
	b.logits(x)
}
