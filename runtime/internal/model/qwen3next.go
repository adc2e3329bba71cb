package model

import "mkbundle/runtime/internal/op"

// qwen3Next is Qwen3-Next and Qwen3-Coder-Next: qwen35 with its DeltaNet's heads grouped by key head.
func qwen3Next(b *builder) { qwenHybrid(b, qwen3NextInputs) }

func qwen3NextInputs(l scope, h op.Value, f *op.DeltaNet) (qkv, gate, alpha, beta op.Value) {
	f.Grouped = true
	groups, n, size := f.KeyHeads, f.HeadWidth, f.Heads/f.KeyHeads
	if l.has("ssm_in.weight") { // In the first files, each group has its query, key, values and gates together.
		all := l.linear(h, "ssm_in", 2*(groups+f.Heads)*n)
		qk := l.concat("ssm_qk", 1, l.slice(all, "ssm_q", groups, 0, n), l.slice(all, "ssm_k", groups, n, n))
		qkv = l.concat("ssm_qkv", 1, qk, l.slice(all, "ssm_v", groups, 2*n, size*n))
		gate = l.slice(all, "ssm_z", groups, (2+size)*n, size*n)
	} else {
		qkv, gate = qwen35QKV(l, h, f)
	}
	both := l.linear(h, "ssm_ba", 2*f.Heads)
	return qkv, gate, l.slice(both, "ssm_alpha", groups, size, size), l.slice(both, "ssm_beta", groups, 0, size)
}
