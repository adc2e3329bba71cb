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
	// ReLU is max(x, 0). A value that gates itself by it gives the squared ReLU.
	ReLU
	// Identity is x. It makes GLU a plain product.
	Identity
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
	return [...]string{"SiLU", "GELU", "Sigmoid", "Tanh", "ClampedSiLU", "ExactGELU", "ReLU", "Identity"}[a]
}

func (a Activation) check() error {
	if a < SiLU || a > Identity {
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
// added. Each value of a narrower gate applies to an equal run of up, such as a head.
type GLU struct {
	Activation Activation
}

// Kind implements Func.
func (*GLU) Kind() string { return "GLU" }

func (f *GLU) check(in []Value, out Value) error {
	if err := f.Activation.check(); err != nil {
		return err
	}
	if len(in) > 0 && in[0].Width > 0 && out.Width%in[0].Width == 0 {
		return inputs(in, out.Selected, in[0].Width, out.Width)
	}
	return inputs(in, out.Selected, out.Width, out.Width)
}

// XIELU is an activation with learned factors. With p = max(x, 0) and n = min(x, 0):
//
//	y = Slope*x + Positive*p² + Negative*(exp(n) - 1 - n)
type XIELU struct {
	Slope, Positive, Negative float32
}

// Kind implements Func.
func (*XIELU) Kind() string { return "XIELU" }

func (*XIELU) check(in []Value, out Value) error { return inputs(in, out.Selected, out.Width) }
