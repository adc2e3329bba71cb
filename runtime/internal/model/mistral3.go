package model

// mistral3 is Ministral 3 and Devstral 2: llama with queries that grow with their position.
func mistral3(b *builder) {
	rope := b.rope(adjacentPairs)
	growing := *rope
	growing.Growth, growing.Period = float32(b.optionalNumber("attention.temperature_scale")), b.originalContext()
	if growing.Growth != 0 && 2*len(rope.Freqs) != b.headWidth {
		b.fail("queries that grow with position must be rotated whole")
	}
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		a := l.attend(l.rotate(q, &growing), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		x = l.add(x, l.feedForwardOrExperts(l.norm(x, "ffn_norm")))
	}
	b.logits(x)
}
