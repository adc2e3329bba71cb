package convert

// mamba2 is the shape of a Mamba-2 layer.
type mamba2 struct{ heads, groups, state, kernel, inner uint32 }

func (m *mamba2) describe(b *builder) {
	var c struct {
		Limits []any `json:"time_step_limit"`
	}
	b.read(&c)
	for _, limit := range c.Limits {
		bound, _ := limit.(float64) // Infinity is no number in JSON.
		b.require(bound == 0 || bound > 1e9, "a time_step_limit of %g is not supported", bound)
	}
	b.check(checkSize("the number of Mamba heads", m.heads, maxHeads))
	b.check(checkSize("the number of Mamba groups", m.groups, m.heads))
	b.require(m.inner%max(m.heads, 1) == 0 && m.heads%max(m.groups, 1) == 0,
		"%d Mamba heads in %d groups cannot share a width of %d", m.heads, m.groups, m.inner)
	b.set("ssm.conv_kernel", m.kernel)
	b.set("ssm.state_size", m.state)
	b.set("ssm.group_count", m.groups)
	b.set("ssm.inner_size", m.inner)
	b.set("ssm.time_step_rank", m.heads)
}

func (m *mamba2) add(l layer) {
	channels := m.inner + 2*m.groups*m.state
	l.module("ssm_in", "in_proj", traits{}, m.inner+channels+m.heads, l.Width)
	l.module("ssm_conv1d", "conv1d", traits{exact: true}, channels, 1, m.kernel)
	l.add("ssm_dt.bias", "dt_bias", traits{}, m.heads)
	l.add("ssm_a", "A_log", traits{exact: true, adjust: negatedExp}, m.heads)
	l.reshape(m.heads, 1)
	l.add("ssm_d", "D", traits{exact: true}, m.heads)
	l.reshape(m.heads, 1)
	l.add("ssm_norm.weight", "norm.weight", traits{exact: true}, m.inner)
	l.reshape(m.groups, m.inner/max(m.groups, 1))
	l.module("ssm_out", "out_proj", traits{}, l.Width, m.inner)
}
