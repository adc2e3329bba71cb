package model

import "mkbundle/runtime/internal/op"

// feedForward is the gated block: down(a(gate(x)) * up(x)).
func (s scope) feedForward(x op.Value, a op.Activation) op.Value {
	return s.gatedBlock(x, a, "", s.size("feed_forward_length", required))
}

// gatedBlock is feedForward over the tensors whose names have a suffix.
func (s scope) gatedBlock(x op.Value, a op.Activation, suffix string, hidden int) op.Value {
	gate, up := s.linear(x, "ffn_gate"+suffix, hidden), s.linear(x, "ffn_up"+suffix, hidden)
	return s.linear(s.gated(up, a, gate), "ffn_down"+suffix, x.Width)
}

// feedForwardOrExperts is whichever of the two the layer has.
func (s scope) feedForwardOrExperts(x op.Value) op.Value {
	if s.hasExperts() {
		return s.experts(x, s.route(x), op.SiLU)
	}
	return s.feedForward(x, op.SiLU)
}

func (s scope) hasExperts() bool { return s.b.count("expert_count") > 0 && !s.has("ffn_down.weight") }

// route scores every expert.
func (s scope) route(x op.Value) op.Value {
	return s.linear(x, "ffn_gate_inp", s.size("expert_count", required))
}

func (s scope) experts(x, scores op.Value, a op.Activation) op.Value {
	f := &op.Experts{Count: scores.Width, Used: s.size("expert_used_count", required), Activation: a}
	if !s.b.flag("expert_weights_norm", true) {
		s.b.fail("experts whose weights do not sum to one (%s) are not supported", s.b.key("expert_weights_norm"))
	}
	length := "expert_feed_forward_length"
	if !s.b.states(length) { // Mixtral
		length = "feed_forward_length"
	}
	hidden := s.size(length, required)
	if s.has("ffn_gate_up_exps.weight") {
		both := s.bank("ffn_gate_up_exps", f.Count, 2*hidden, x.Width)
		f.Gate, f.Up = half(both, 0), half(both, hidden)
	} else {
		f.Gate, f.Up = s.bank("ffn_gate_exps", f.Count, hidden, x.Width), s.bank("ffn_up_exps", f.Count, hidden, x.Width)
	}
	f.Down = s.bank("ffn_down_exps", f.Count, x.Width, hidden)
	// Beside a fused matrix the scales may still be separate.
	if f.Gate.Scales == nil && f.Up.Scales == nil {
		f.Gate.Scales, f.Up.Scales = s.optionalFloats("ffn_gate_exps.scale", f.Count), s.optionalFloats("ffn_up_exps.scale", f.Count)
	}
	return s.record("ffn_exps", f, x.Width, x, scores)
}

func (s scope) bank(name string, count, rows, cols int) op.Bank {
	return op.Bank{
		Weights: s.matrix(name+".weight", cols, rows, count), Stride: rows, Rows: rows,
		Scales: s.optionalFloats(name+".scale", count), Bias: s.optionalFloats(name+".bias", rows, count),
	}
}

// half returns the half of each expert's rows that begins at first.
func half(both op.Bank, first int) op.Bank {
	bank := both
	bank.First, bank.Rows, bank.Bias = first, both.Rows/2, nil
	for start := first; start < len(both.Bias); start += both.Rows {
		bank.Bias = append(bank.Bias, both.Bias[start:start+bank.Rows]...)
	}
	return bank
}
