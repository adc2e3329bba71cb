package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// gateCurve describes op.GLU to the kernels.
func gateCurve(a op.Activation) *layout.Curve {
	// sigmoid turns the argument of σ into the power of two in its divisor.
	const sigmoid = -math.Log2E
	endless := float32(math.Inf(1))
	c := &layout.Curve{Input: 1, Limit: endless, Linear: sigmoid, UpLowest: -endless, UpHighest: endless}
	switch a {
	case op.SiLU:
		c.Slope = 1
	case op.GELU:
		c.Slope, c.Linear, c.Cubic = 1, sigmoid*op.GELULinear, sigmoid*op.GELUCubic
	case op.ExactGELU:
		terms := op.ExactGELUTerms
		c.Slope, c.Linear, c.Cubic = 1, float32(sigmoid*terms[0]), float32(sigmoid*terms[1])
		for i := range c.Higher {
			c.Higher[i] = float32(sigmoid * terms[2+i])
		}
	case op.Sigmoid:
		c.Height = 1
	case op.Tanh:
		c.Height, c.Linear, c.Base = 2, 2*sigmoid, -1
	case op.Identity: // The divisor is always two.
		c.Slope, c.Linear = 2, 0
	case op.ReLU: // -min(-x, 0)
		c.Input, c.Limit, c.Slope, c.Linear = -1, 0, -2, 0
	case op.ClampedSiLU:
		c.Slope, c.Linear, c.Limit = 1, sigmoid*op.ClampedSlope, op.ClampedLimit
		c.UpLowest, c.UpHighest, c.UpLift = -op.ClampedLimit, op.ClampedLimit, 1
	}
	return c
}

// plainCurve describes op.Activate, as a gate whose partner is clamped to a constant.
func plainCurve(f op.Activate) *layout.Curve {
	c := gateCurve(f.Activation)
	c.UpLowest, c.UpHighest, c.UpLift = 0, 0, 1
	if f.Cap != 0 {
		c.Input, c.UpLift = c.Input/f.Cap, f.Cap
	}
	return c
}
