package model

import "mkbundle/runtime/internal/op"

// GGUF's numbers for the ways of scoring experts. The third is the softmax of the chosen scores alone.
const (
	softmaxGating = 1 + iota
	sigmoidGating
	chosenSoftmaxGating
)

func (s scope) hasExperts() bool { return s.count("expert_count") > 0 && !s.has("ffn_down.weight") }

// route chooses each row's experts.
func (s scope) route(x op.Value) op.Value {
	b, scores := s.b, s.linear(x, "ffn_gate_inp", s.size("expert_count", required))
	f := &op.Route{
		Used: s.size("expert_used_count", required), Bias: s.optionalFloats("exp_probs_b.bias", scores.Width),
		Normalize: b.flag("expert_weights_norm", b.model.Architecture != "deepseek2"), Scale: float32(b.number("expert_weights_scale", 1)),
	}
	switch gating := b.count("expert_gating_func"); gating {
	case 0: // The families that have a bias all use the sigmoid, though some files do not say so.
		f.Sigmoid = f.Bias != nil
	case softmaxGating, sigmoidGating:
		f.Sigmoid = gating == sigmoidGating
	case chosenSoftmaxGating:
		f.Normalize = true
	default:
		b.fail("routing by other than softmax or sigmoid (%s is %d) is not supported", b.key("expert_gating_func"), gating)
	}
	if groups := b.count("expert_group_count"); groups > 1 {
		f.Groups, f.UsedGroups = groups, b.size("expert_group_used_count", required)
	}
	return s.record("ffn_route", f, 2*f.Used, scores)
}

// experts are gated by an activation. With ReLU they have no gates, and square it.
func (s scope) experts(x, routes op.Value, a op.Activation) op.Value {
	f := &op.Experts{Count: s.size("expert_count", required), Used: routes.Width / 2, Activation: a}
	length := "expert_feed_forward_length"
	if !s.b.states(length) { // Mixtral and Granite
		length = "feed_forward_length"
	}
	switch hidden := s.size(length, required); {
	case a == op.ReLU:
		f.Up = s.bank("ffn_up_exps", f.Count, hidden, x.Width)
	case s.has("ffn_gate_up_exps.weight"):
		both := s.bank("ffn_gate_up_exps", f.Count, 2*hidden, x.Width)
		f.Gate, f.Up = half(both, 0), half(both, hidden)
		// Beside a fused matrix the scales may still be separate.
		if both.Scales == nil {
			f.Gate.Scales, f.Up.Scales = s.optionalFloats("ffn_gate_exps.scale", f.Count), s.optionalFloats("ffn_up_exps.scale", f.Count)
		}
	default:
		f.Gate, f.Up = s.bank("ffn_gate_exps", f.Count, hidden, x.Width), s.bank("ffn_up_exps", f.Count, hidden, x.Width)
	}
	f.Down = s.bank("ffn_down_exps", f.Count, x.Width, f.Up.Rows)
	return s.record("ffn_exps", f, x.Width, x, routes)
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
