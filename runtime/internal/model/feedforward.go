package model

import "mkbundle/runtime/internal/op"

// feedForward is the gated block: down(a(gate(x)) * up(x)).
func (s scope) feedForward(x op.Value, a op.Activation) op.Value {
	return s.gatedBlock(x, a, "", s.size("feed_forward_length", required))
}

// gatedBlock is feedForward over the tensors whose names have a suffix.
func (s scope) gatedBlock(x op.Value, a op.Activation, suffix string, hidden int) op.Value {
	gate, up := s.linear(x, "ffn_gate"+suffix, hidden), s.linear(x, "ffn_up"+suffix, hidden)
	return s.down(s.gated(up, a, gate), "ffn_down"+suffix, x.Width)
}

// fusedFeedForward is feedForward where ffn_up holds the gate as well.
func (s scope) fusedFeedForward(x op.Value) op.Value {
	hidden := s.size("feed_forward_length", required)
	gate, up := s.pair(x, "ffn_up", part{"ffn_gate", hidden}, part{"ffn_up", hidden})
	return s.down(s.gated(up, op.SiLU, gate), "ffn_down", x.Width)
}

// down multiplies a GLU's output. A block of that has a few large values, so coarse rounding loses little.
func (s scope) down(x op.Value, name string, width int) op.Value {
	p := s.projection(name, width, x.Width)
	p.coarse = true
	return s.project(x, p)
}

// feedForwardOrExperts is whichever of the two the layer has.
func (s scope) feedForwardOrExperts(x op.Value) op.Value {
	if s.hasExperts() {
		return s.experts(x, s.route(x), op.SiLU)
	}
	return s.feedForward(x, op.SiLU)
}

// withFeedForward adds to x the layer's feed-forward block, or its experts and any shared one.
func (s scope) withFeedForward(x op.Value, norm string) op.Value {
	h := s.norm(x, norm)
	return s.addSharedExpert(s.add(x, s.feedForwardOrExperts(h)), h)
}

// addSharedExpert adds to y the block that all rows x go through, if the layer has one. It may have a gate of its own.
func (s scope) addSharedExpert(y, x op.Value) op.Value {
	if !s.has("ffn_down_shexp.weight") {
		return y
	}
	shared := s.gatedBlock(x, op.SiLU, "_shexp", s.sharedLength())
	if s.has("ffn_gate_inp_shexp.weight") {
		shared = s.gated(shared, op.Sigmoid, s.linear(x, "ffn_gate_inp_shexp", 1))
	}
	return s.add(y, shared)
}

func (s scope) sharedLength() int {
	return s.size("expert_shared_feed_forward_length", s.count("expert_shared_count")*s.count("expert_feed_forward_length"))
}
