package model

import "mkbundle/runtime/internal/op"

// gemma3Blocks27B tells the 27B model, whose files do not state its scale of attention.
const gemma3Blocks27B = 62

// gemma3 has a window in five of six layers, and a norm after each branch as well as before.
func gemma3(b *builder) { b.logits(gemma3Layers(b, b.slidingWindow())) }

func gemma3Layers(b *builder, window int) op.Value {
	fullRope, slidingRope := b.rope(halves), b.slidingRope(b.headWidth)
	x := b.scaledEmbed()
	for l := range b.layers() {
		rope := fullRope
		if l.slides(6) {
			rope, l.window = slidingRope, window
		}
		attention := l.attention()
		b.seeWholePictures(attention)
		if b.blocks == gemma3Blocks27B {
			attention.Scale = float32(b.number("attention.scale", inverseRoot(b.width/l.heads)))
		}
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
		a := l.attendBy(attention, l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.norm(l.linear(a, "attn_output", x.Width), "post_attention_norm"))
		x = l.add(x, l.norm(l.feedForward(l.norm(x, "ffn_norm"), op.GELU), "post_ffw_norm"))
	}
	return x
}
