package model

import "mkbundle/runtime/internal/op"

// granite is llama with four scales. Its mixtures of experts may have a shared one,
// and its hybrids have Mamba-2 in most layers, and mostly no RoPE.
func granite(b *builder) {
	rope, residual := b.rope(adjacentPairs), b.number("residual_scale", 1)
	x := b.scaled(b.embed(), b.number("embedding_scale", 1))
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		if l.keyHeads == 0 {
			h = l.mamba2(h)
		} else {
			h = graniteAttention(l, h, rope)
		}
		x = l.add(x, l.scaled(h, residual))
		h = l.norm(x, "ffn_norm")
		x = l.add(x, l.scaled(l.addSharedExpert(l.feedForwardOrExperts(h), h), residual))
	}
	b.head(b.norm(x, "output_norm"), 1/b.number("logit_scale", 1))
}

func graniteAttention(l scope, h op.Value, rope *op.Rope) op.Value {
	q, k, v := l.qkv(h)
	if l.b.flag("rope.scaling.finetuned", true) {
		q, k = l.rotate(q, rope), l.rotate(k, rope)
	}
	return l.linear(l.attend(q, k, v), "attn_output", h.Width)
}
