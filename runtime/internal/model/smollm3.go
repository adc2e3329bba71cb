package model

// smolLM3 is llama without RoPE in every fourth layer.
func smolLM3(b *builder) {
	rope := b.rope(adjacentPairs)
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		if l.isListed("attention.rope_pattern", 4) {
			q, k = l.rotate(q, rope), l.rotate(k, rope)
		}
		x = l.add(x, l.linear(l.attend(q, k, v), "attn_output", x.Width))
		x = l.add(x, l.feedForwardOrExperts(l.norm(x, "ffn_norm")))
	}
	b.logits(x)
}
