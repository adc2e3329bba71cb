package model

import (
	"slices"

	"mkbundle/runtime/internal/op"
)

// norm is RMSNorm over the whole row.
func (s scope) norm(x op.Value, name string) op.Value { return s.groupNorm(x, name, x.Width) }

// headNorm is RMSNorm over each attention head.
func (s scope) headNorm(x op.Value, name string) op.Value { return s.groupNorm(x, name, s.headWidth) }

func (s scope) groupNorm(x op.Value, name string, group int) op.Value {
	return s.record(name, &op.Norm{Gain: s.floats(name+".weight", group), Epsilon: s.b.epsilon}, x.Width, x)
}

// plainNorm is groupNorm without weights.
func (s scope) plainNorm(x op.Value, group int) op.Value {
	if s.b.err != nil {
		return x // The group may be of any size.
	}
	return s.after(x, "norm", &op.Norm{Gain: slices.Repeat([]float32{1}, group), Epsilon: s.b.epsilon}, x)
}

func (s scope) layerNorm(x op.Value, name string) op.Value {
	f := &op.Norm{Gain: s.floats(name+".weight", x.Width), Bias: s.floats(name+".bias", x.Width), Center: true, Epsilon: s.b.epsilon}
	return s.record(name, f, x.Width, x)
}

// plainLayerNorm is layerNorm for families that mostly have no biases.
func (s scope) plainLayerNorm(x op.Value, name string) op.Value {
	f := &op.Norm{Gain: s.floats(name+".weight", x.Width), Bias: s.optionalFloats(name+".bias", x.Width), Center: true, Epsilon: s.b.epsilon}
	return s.record(name, f, x.Width, x)
}

// namedActivation reads a key that has one of transformers' names.
func (b *builder) namedActivation(key string, fallback op.Activation) op.Activation {
	switch name, _ := b.file.Metadata.String(b.key(key)); name {
	case "":
	case "gelu":
		return op.ExactGELU
	case "gelu_new", "gelu_pytorch_tanh":
		return op.GELU
	case "silu", "swish":
		return op.SiLU
	default:
		b.fail("the activation %.40q (%s) is not supported; gelu and silu are", name, b.key(key))
	}
	return fallback
}

// add joins a branch to the residual stream x.
func (s scope) add(x, branch op.Value) op.Value { return s.after(branch, "add", &op.Add{}, x, branch) }

func (s scope) scale(x op.Value, factor float32) op.Value {
	return s.after(x, "scale", &op.Scale{Factors: []float32{factor}}, x)
}

// scaled is scale, unless that would change nothing.
func (s scope) scaled(x op.Value, factor float64) op.Value {
	if factor == 1 {
		return x
	}
	return s.scale(x, float32(factor))
}

// optionalNorm is groupNorm, if the file has its gains.
func (s scope) optionalNorm(x op.Value, name string, group int) op.Value {
	if !s.has(name + ".weight") {
		return x
	}
	return s.groupNorm(x, name, group)
}

// slice takes from each of that many equal parts of x a run of values.
func (s scope) slice(x op.Value, name string, parts, start, run int) op.Value {
	return s.record(name, &op.Slice{Start: start, Run: run, Stride: x.Width / parts}, parts*run, x)
}

func (s scope) concat(name string, heads int, first, second op.Value) op.Value {
	return s.record(name, &op.Concat{Heads: heads}, first.Width+second.Width, first, second)
}

func (s scope) activate(x op.Value, a op.Activation) op.Value {
	return s.after(x, "activate", &op.Activate{Activation: a}, x)
}

// gated is x * a(gate).
func (s scope) gated(x op.Value, a op.Activation, gate op.Value) op.Value {
	return s.after(x, "glu", &op.GLU{Activation: a}, gate, x)
}

// times multiplies constants by a factor, in place.
func times(values []float32, factor float64) []float32 {
	for i := range values {
		values[i] = float32(float64(values[i]) * factor)
	}
	return values
}
