//go:build full

package gpu

import (
	"cmp"
	"fmt"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/backendtest"
)

// someTypes has a type of each kind that the products treat apart. Builds are
// cached, so tests that share a set of types share a run of g++.
var someTypes = []string{"F32", "F16", "BF16", "Q8_0", "Q2_K", "Q4_K", "Q6_K"}

var wmmaTypes = []string{"F32", "F16", "BF16", "Q8_0"}

// Between them the targets cover both routes, both wave sizes and every set of
// instructions, and each vendor has every type.
func TestConformance(t *testing.T) {
	for _, c := range []struct {
		target, processors string
		types              []string
		quick              bool
	}{
		{"sm_90", "132", nil, false},
		{"compute_75", "1", someTypes, false},
		{"gfx900", "7", nil, false},
		// Only its dot product is its own.
		{"gfx1030", "40", someTypes, true},
		// Vega's products in waves of 32.
		{"gfx1010", "20", []string{"F32", "Q4_K", "Q8_0"}, true},
		// The two layouts of WMMA.
		{"gfx1151", "20", wmmaTypes, false},
		{"gfx1201", "32", wmmaTypes, false},
	} {
		t.Run(c.target, func(t *testing.T) {
			t.Setenv("STANDIN_PROCESSORS", c.processors)
			d, ptx := emulated(t, install(t), c.target, c.types)
			dev := open(t, d, 0, ptx, Options{})
			allButF8 := len(quant.Types()) - 1
			if got := Types(dev); len(got) != cmp.Or(len(c.types), allButF8) {
				t.Errorf("there are kernels for %v", got)
			}
			backendtest.Run(t, dev, backendtest.Options{Types: Types(dev), Quick: c.quick})
			t.Run("exact products", func(t *testing.T) { multipliesExactly(t, dev, Types(dev)) })
			// Variants only deal the same kernels' work differently, whatever the type.
			for i, v := range Alternatives(dev.Choices())[1:] {
				t.Run(fmt.Sprint("variants ", i+1), func(t *testing.T) {
					dev.Use(v)
					backendtest.Run(t, dev, backendtest.Options{Types: []quant.Type{quant.Q8_0}, Quick: c.types != nil || i > 0})
				})
			}
			if mode := dev.launching.latest; mode == oneByOne || (mode == overlappingGraphs) != (c.target == "sm_90") {
				t.Errorf("it launched as %q", mode)
			}
		})
	}
}
