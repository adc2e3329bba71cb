package model

import "mkbundle/runtime/internal/op"

// qwen35 is Qwen3.5 and its successors, dense or with experts: gated DeltaNet in
// three of four layers, and gated attention in the fourth.
func qwen35(b *builder) {
	rope := b.interleavedRope()
	x := b.embed()
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		if l.isListed("attention.recurrent_layers", l.size("full_attention_interval", 4)) {
			x = l.add(x, qwen35DeltaNet(l, h))
		} else {
			x = l.add(x, qwen35Attention(l, h, rope))
		}
		h = l.norm(x, "post_attention_norm")
		if x = l.add(x, l.feedForwardOrExperts(h)); l.has("ffn_gate_inp_shexp.weight") {
			shared := l.gatedBlock(h, op.SiLU, "_shexp", l.size("expert_shared_feed_forward_length", required))
			x = l.add(x, l.gated(shared, op.Sigmoid, l.linear(h, "ffn_gate_inp_shexp", 1)))
		}
	}
	b.logits(x)
}

// qwen35Attention finds a gate after each head of the queries.
func qwen35Attention(l scope, h op.Value, rope *op.Rope) op.Value {
	n, width := l.headWidth, l.heads*l.headWidth
	p := l.qkvProjections(2 * width)
	both, k, v := l.project(h, p[0]), l.project(h, p[1]), l.project(h, p[2])
	q := l.record("attn_q.queries", &op.Slice{Run: n, Stride: 2 * n}, width, both)
	gate := l.record("attn_q.gates", &op.Slice{Start: n, Run: n, Stride: 2 * n}, width, both)
	q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
	a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
	return l.linear(l.gated(a, op.Sigmoid, gate), "attn_output", h.Width)
}

func qwen35DeltaNet(l scope, h op.Value) op.Value {
	f := &op.DeltaNet{
		Heads: l.size("ssm.time_step_rank", required), KeyHeads: l.size("ssm.group_count", required),
		HeadWidth: l.size("ssm.state_size", required), Epsilon: l.b.epsilon,
	}
	if !l.b.flag("ssm.v_head_reordered", true) {
		l.b.fail("value heads in transformers' order (%s is false) are not supported; use another GGUF of the model", l.b.key("ssm.v_head_reordered"))
	}
	width := f.Heads * f.HeadWidth
	f.State = &op.State{Name: l.prefix + "delta", Floats: width * f.HeadWidth}
	f.Decay, f.DecayBias = l.floats("ssm_a", f.Heads), l.floats("ssm_dt.bias", f.Heads)

	qkv, gate := l.pair(h, "attn_qkv_gate", part{"attn_qkv", 2*f.KeyHeads*f.HeadWidth + width}, part{"attn_gate", width})
	beta, alpha := l.pair(h, "ssm_beta_alpha", part{"ssm_beta", f.Heads}, part{"ssm_alpha", f.Heads})
	y := l.record("ssm", f, width, qwen35Conv(l, qkv), alpha, beta)
	return l.linear(l.gated(l.groupNorm(y, "ssm_norm", f.HeadWidth), op.SiLU, gate), "ssm_out", h.Width)
}

// qwen35Conv transposes the weights, which the file keeps by channel.
func qwen35Conv(l scope, x op.Value) op.Value {
	taps := l.size("ssm.conv_kernel", required)
	byChannel := l.floats("ssm_conv1d.weight", taps, x.Width)
	f := &op.Conv{State: &op.State{Name: l.prefix + "conv", Floats: (taps - 1) * x.Width}, Taps: taps, Weights: make([]float32, len(byChannel))}
	for i, w := range byChannel {
		f.Weights[i%taps*x.Width+i/taps] = w
	}
	return l.record("ssm_conv1d", f, x.Width, x)
}
