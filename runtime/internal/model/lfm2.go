package model

import "mkbundle/runtime/internal/op"

// lfm2 is LFM2 and 2.5, dense or with experts: a short convolution in most layers, and Qwen3's attention in the others.
func lfm2(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		if l.keyHeads == 0 {
			x = l.add(x, lfmConv(l, h))
		} else {
			l.window = b.slidingWindow()
			x = l.add(x, l.linear(lfmAttention(l, h, rope), "attn_output", x.Width))
		}
		x = l.add(x, l.feedForwardOrExperts(l.norm(x, "ffn_norm")))
	}
	b.head(b.norm(x, "token_embd_norm"), 1) // The last norm has that name.
}

// lfmConv is C * conv(B * x).
func lfmConv(l scope, h op.Value) op.Value {
	n := h.Width
	b, c, x := l.triple(h, "shortconv.in_proj", part{"shortconv.b", n}, part{"shortconv.c", n}, part{"shortconv.x", n})
	y := l.conv(l.gated(x, op.Identity, b), "shortconv.conv", l.size("shortconv.l_cache", required), op.Identity)
	return l.linear(l.gated(y, op.Identity, c), "shortconv.out_proj", n)
}

func lfmAttention(l scope, h op.Value, rope *op.Rope) op.Value {
	q, k, v := l.qkv(h)
	q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
	return l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
}
