package testmodel

import "math/rand/v2"

// attention adds the four matrices. attn_q has that many vectors for each head.
func (m *model) attention(perHead int) {
	queries, keys := m.Heads*m.HeadWidth, m.KVHeads*m.HeadWidth
	m.matrix("attn_q", 1.25, m.Width, perHead*queries)
	m.matrix("attn_k", 1.25, m.Width, keys)
	m.matrix("attn_v", 1, m.Width, keys)
	m.matrix("attn_output", 0.5, queries, m.Width)
}

// slide gives a window to all layers but those of full attention.
func (m *model) slide() {
	var pattern []bool
	m.eachLayer(func() { pattern = append(pattern, !m.isFullAttention()) })
	m.set("attention.sliding_window", m.Window)
	m.set("attention.sliding_window_pattern", pattern)
}

func (m *model) deltaNet() {
	width := m.DeltaHeads * m.DeltaWidth
	mixed := 2*m.DeltaKeyHeads*m.DeltaWidth + width
	m.matrix("attn_qkv", 1, m.Width, mixed)
	m.matrix("attn_gate", 1, m.Width, width)
	m.matrix("ssm_beta", 1, m.Width, m.DeltaHeads)
	m.matrix("ssm_alpha", 1, m.Width, m.DeltaHeads)
	m.floatMatrix("ssm_conv1d", 1, 4, mixed)
	// Slow decays make the state matter many tokens later.
	m.floats("ssm_a", func(rng *rand.Rand, _ int) float32 { return -0.005 - rng.Float32()/20 }, m.DeltaHeads)
	m.floats("ssm_dt.bias", gain, m.DeltaHeads)
	m.norms(m.DeltaWidth, "ssm_norm")
	m.matrix("ssm_out", 0.5, width, m.Width)
}

// feedForward adds a dense block, or experts if the model has any.
func (m *model) feedForward() {
	if m.Experts == 0 {
		m.gatedBlock("")
		return
	}
	m.set("expert_count", m.Experts)
	m.set("expert_used_count", m.UsedExperts)
	m.set("expert_feed_forward_length", m.FeedForward)
	m.floatMatrix("ffn_gate_inp", 2, m.Width, m.Experts)
	m.gatedBlock("_exps", m.Experts)
}

// gatedBlock adds three matrices, with a third dimension if one is given.
func (m *model) gatedBlock(suffix string, count ...int) {
	in, out := append([]int{m.Width, m.FeedForward}, count...), append([]int{m.FeedForward, m.Width}, count...)
	m.matrix("ffn_gate"+suffix, 1, in...)
	m.matrix("ffn_up"+suffix, 1, in...)
	m.matrix("ffn_down"+suffix, 0.5, out...)
}
