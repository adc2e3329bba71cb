package model

// llama is Llama 1 to 3, Mistral 7B, SmolLM and their many relatives. With experts it is Mixtral.
func llama(b *builder) {
	rope := b.rope(adjacentPairs)
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.feedForwardOrExperts(l.norm(x, "ffn_norm")))
	}
	b.logits(x)
}
