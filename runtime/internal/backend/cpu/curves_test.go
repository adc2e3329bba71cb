package cpu

import (
	"math"
	"testing"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// The conformance suite's tolerance would also pass the approximation by tanh, which is 5e-4 off.
func TestExactGELU(t *testing.T) {
	x, y := make([]float32, 4096), make([]float32, 4096)
	for i := range x {
		x[i] = float32(i-2048) / 128
	}
	for _, set := range kernel.Available() {
		set.Gate(y, x, x, plainCurve(op.Activate{Activation: op.ExactGELU}))
		for i, value := range x {
			want := float64(value) * math.Erfc(-float64(value)/math.Sqrt2) / 2
			if within := math.Abs(float64(y[i])-want) <= 1e-5; !within {
				t.Fatalf("%s: got %g for %g, want %g", set.Name, y[i], value, want)
			}
		}
	}
}
