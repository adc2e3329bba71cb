package model

import "mkbundle/runtime/internal/op"

// qwen35 is Qwen3.5 and its successors, dense or with experts: gated DeltaNet in
// three of four layers, and gated attention in the fourth.
func qwen35(b *builder) { qwenHybrid(b, qwen35Inputs) }

// deltaInputs projects h to what a DeltaNet reads, and to the gate on its result.
type deltaInputs func(l scope, h op.Value, f *op.DeltaNet) (qkv, gate, alpha, beta op.Value)

func qwenHybrid(b *builder, inputs deltaInputs) {
	rope := b.interleavedRope()
	x := b.embed()
	for l := range b.layers() {
		if h := l.norm(x, "attn_norm"); l.isListed("attention.recurrent_layers", l.size("full_attention_interval", 4)) {
			x = l.withFeedForward(l.add(x, qwen35DeltaNet(l, h, inputs)), "post_attention_norm")
		} else {
			x = l.withFeedForward(l.add(x, qwen35Attention(l, h, rope)), "post_attention_norm")
		}
	}
	b.logits(x)
}

func qwen35DraftLayer(b *builder) layerFunc {
	return func(l scope, x op.Value) op.Value {
		return l.withFeedForward(l.add(x, qwen35Attention(l, l.norm(x, "attn_norm"), b.interleavedRope())), "post_attention_norm")
	}
}

// qwen35Attention finds a gate after each head of the queries.
func qwen35Attention(l scope, h op.Value, rope *op.Rope) op.Value {
	n := l.headWidth
	p := l.qkvProjections(2 * l.heads * n)
	both, k, v := l.project(h, p[0]), l.project(h, p[1]), l.project(h, p[2])
	q, gate := l.slice(both, "attn_q.queries", l.heads, 0, n), l.slice(both, "attn_q.gates", l.heads, n, n)
	q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
	a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
	return l.linear(l.gated(a, op.Sigmoid, gate), "attn_output", h.Width)
}

func qwen35DeltaNet(l scope, h op.Value, inputs deltaInputs) op.Value {
	f := &op.DeltaNet{
		Heads: l.size("ssm.time_step_rank", required), KeyHeads: l.size("ssm.group_count", required),
		HeadWidth: l.size("ssm.state_size", required), Epsilon: l.b.epsilon,
	}
	width := f.Heads * f.HeadWidth
	f.State = &op.State{Name: l.prefix + "delta", Floats: width * f.HeadWidth}
	f.Decay, f.DecayBias = l.floats("ssm_a", f.Heads), l.floats("ssm_dt.bias", f.Heads)

	qkv, gate, alpha, beta := inputs(l, h, f)
	y := l.record("ssm", f, width, l.conv(qkv, "ssm_conv1d", l.size("ssm.conv_kernel", required), op.SiLU), alpha, beta)
	return l.linear(l.gated(l.groupNorm(y, "ssm_norm", f.HeadWidth), op.SiLU, gate), "ssm_out", h.Width)
}

func qwen35Inputs(l scope, h op.Value, f *op.DeltaNet) (qkv, gate, alpha, beta op.Value) {
	if !l.b.flag("ssm.v_head_reordered", true) {
		l.b.fail("value heads in transformers' order (%s is false) are not supported; use another GGUF of the model", l.b.key("ssm.v_head_reordered"))
	}
	qkv, gate = qwen35QKV(l, h, f)
	beta, alpha = l.pair(h, "ssm_beta_alpha", part{"ssm_beta", f.Heads}, part{"ssm_alpha", f.Heads})
	return qkv, gate, alpha, beta
}

func qwen35QKV(l scope, h op.Value, f *op.DeltaNet) (qkv, gate op.Value) {
	return l.pair(h, "attn_qkv_gate", part{"attn_qkv", (2*f.KeyHeads + f.Heads) * f.HeadWidth}, part{"attn_gate", f.Heads * f.HeadWidth})
}
