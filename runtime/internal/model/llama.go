package model

// llama is Llama 1 to 3, Mistral 7B, SmolLM and their many relatives.
func llama(b *builder) {
	b.refuse("expert_count", "a mixture of experts")
	rope := b.rope(adjacentPairs)
	x := b.embed("token_embd")
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		q := l.linear(h, "attn_q", b.shape.queryWidth())
		k := l.linear(h, "attn_k", b.shape.keyWidth())
		v := l.linear(h, "attn_v", b.shape.keyWidth())
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.feedForward(l.norm(x, "ffn_norm")))
	}
	b.logits(x)
}
