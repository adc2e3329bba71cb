package model

import "mkbundle/runtime/internal/op"

// conv transposes the weights, which the file keeps by channel.
func (s scope) conv(x op.Value, name string, taps int, a op.Activation) op.Value {
	byChannel := s.floats(name+".weight", taps, x.Width)
	f := &op.Conv{
		State: &op.State{Name: s.prefix + "conv", Floats: (taps - 1) * x.Width}, Taps: taps,
		Weights: make([]float32, len(byChannel)), Bias: s.optionalFloats(name+".bias", x.Width), Activation: a,
	}
	for i, w := range byChannel {
		f.Weights[i%taps*x.Width+i/taps] = w
	}
	return s.record(name, f, x.Width, x)
}

// mamba2 gates its result first and normalizes it after, in groups.
func (s scope) mamba2(h op.Value) op.Value {
	width := s.size("ssm.inner_size", required)
	f := &op.Scan{Heads: s.size("ssm.time_step_rank", required), Groups: s.size("ssm.group_count", required), StateSize: s.size("ssm.state_size", required)}
	f.HeadWidth, f.State = width/f.Heads, &op.State{Name: s.prefix + "scan", Floats: width * f.StateSize}
	f.Decay, f.Skip, f.StepBias = s.floats("ssm_a", 1, f.Heads), s.floats("ssm_d", 1, f.Heads), s.floats("ssm_dt.bias", f.Heads)

	z, xBC, dt := s.triple(h, "ssm_in", part{"ssm_z", width}, part{"ssm_xbc", width + 2*f.Groups*f.StateSize}, part{"ssm_step", f.Heads})
	xBC = s.conv(xBC, "ssm_conv1d", s.size("ssm.conv_kernel", required), op.SiLU)
	y := s.gated(s.record("ssm", f, width, xBC, dt), op.SiLU, z)
	if f.Groups == 1 {
		return s.linear(s.norm(y, "ssm_norm"), "ssm_out", h.Width)
	}
	gains := &op.Scale{Factors: s.floats("ssm_norm.weight", width/f.Groups, f.Groups)}
	return s.linear(s.record("ssm_norm", gains, width, s.plainNorm(y, width/f.Groups)), "ssm_out", h.Width)
}
