package model

import "mkbundle/runtime/internal/op"

// nomicBERT is bert with RoPE for positions, and a gated feed-forward block.
func nomicBERT(b *builder) {
	b.model.Bidirectional = true
	rope := b.rope(halves)
	x := b.layerNorm(bertEmbed(b), "token_embd_norm")
	for l := range b.layers() {
		q, k, v := l.qkv(x)
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.layerNorm(l.add(x, l.linear(a, "attn_output", x.Width)), "attn_output_norm")
		x = l.layerNorm(l.add(x, l.feedForward(x, op.SiLU)), "layer_output_norm")
	}
	pooling := b.pooling(MeanPooling)
	if pooling == RankPooling {
		b.fail("nomic-bert rerankers are not supported; bert ones are")
	}
	b.result(x, pooling)
}
