package model

import "mkbundle/runtime/internal/op"

// lfm3 adds to lfm2 sliding layers with a RoPE of their own, a gate for each head, and in some models norms after the branches.
func lfm3(b *builder) {
	fullRope, slidingRope := b.rope(halves), b.slidingRope(b.headWidth)
	x := b.embed()
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		if l.keyHeads == 0 {
			h = lfmConv(l, h)
		} else {
			rope := fullRope
			if l.slides(required) {
				rope, l.window = slidingRope, b.slidingWindow()
			}
			gate := l.linear(h, "attn_gate", l.heads)
			h = l.linear(l.gated(lfmAttention(l, h, rope), op.Sigmoid, gate), "attn_output", x.Width)
		}
		x = l.add(x, l.optionalNorm(h, "post_attention_norm", x.Width))
		x = l.add(x, l.optionalNorm(l.feedForward(l.norm(x, "ffn_norm"), op.SiLU), "post_ffw_norm", x.Width))
	}
	b.logits(x)
}
