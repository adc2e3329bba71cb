package op

import "fmt"

// An Activation is a function of one value. With σ(x) = 1 / (1 + exp(-x)):
type Activation int

const (
	// SiLU is x * σ(x).
	SiLU Activation = iota
	// GELU is x * σ(GELULinear*x + GELUCubic*x³), the usual approximation by tanh.
	GELU
	// Sigmoid is σ(x).
	Sigmoid
	// Tanh is 2*σ(2x) - 1.
	Tanh
	// ClampedSiLU is g * σ(ClampedSlope*g), where g = min(x, ClampedLimit). As a
	// gate it also changes what it multiplies: see GLU.
	ClampedSiLU
	// ExactGELU is x * (1 + erf(x/√2)) / 2.
	ExactGELU
)

// The constants of the activations.
const (
	GELULinear   = 1.5957691216057308 // 2 * sqrt(2/π)
	GELUCubic    = 0.044715 * GELULinear
	ClampedSlope = 1.702
	ClampedLimit = 7
)

// ExactGELUTerms are the factors of x, x³ and so on up to x⁹ in a polynomial p,
// for which x * σ(p(x)) is within 4e-6 of ExactGELU. They are a minimax fit.
var ExactGELUTerms = [...]float64{1.595655152546605, 0.07293986301380137, -2.5095319888806134e-4, -6.093425020584249e-5, 2.2252551712953483e-6}

func (a Activation) String() string {
	if a.check() != nil {
		return fmt.Sprintf("Activation(%d)", int(a))
	}
	return [...]string{"SiLU", "GELU", "Sigmoid", "Tanh", "ClampedSiLU", "ExactGELU"}[a]
}

func (a Activation) check() error {
	if a < SiLU || a > ExactGELU {
		return fmt.Errorf("has the unknown activation %d", int(a))
	}
	return nil
}

// Activate applies Activation to each value. Unless Cap is zero:
//
//	y[i] = Cap * Activation(x[i] / Cap)
//
// which with Tanh is a soft cap.
type Activate struct {
	Activation Activation
	Cap        float32
}

// Kind implements Func.
func (*Activate) Kind() string { return "Activate" }

func (f *Activate) check(in []Value, out Value) error {
	if err := f.Activation.check(); err != nil {
		return err
	}
	return inputs(in, out.Selected, out.Width)
}

// GLU gates its second input with its first:
//
//	y[i] = Activation(gate[i]) * up[i]
//
// With ClampedSiLU, up[i] is first clamped to ±ClampedLimit and then has 1
// added. A gate that is one value wide applies to the whole row.
type GLU struct {
	Activation Activation
}

// Kind implements Func.
func (*GLU) Kind() string { return "GLU" }

func (f *GLU) check(in []Value, out Value) error {
	if err := f.Activation.check(); err != nil {
		return err
	}
	if len(in) > 0 && in[0].Width == 1 {
		return inputs(in, out.Selected, 1, out.Width)
	}
	return inputs(in, out.Selected, out.Width, out.Width)
}
