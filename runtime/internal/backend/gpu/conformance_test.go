//go:build full

package gpu

import (
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/backendtest"
)

// Between them the targets cover both routes, both wave sizes and every set of
// instructions.
func TestConformance(t *testing.T) {
	for _, c := range []struct{ target, processors string }{
		{"sm_90", "132"},
		{"compute_75", "1"},
		{"gfx900", "7"},
		{"gfx1030", "40"},
	} {
		t.Run(c.target, func(t *testing.T) {
			t.Setenv("STANDIN_PROCESSORS", c.processors)
			d, ptx := emulated(t, install(t), c.target, nil)
			dev := open(t, d, 0, ptx, Options{})
			if got := Types(dev); len(got) != len(quant.Types())-1 {
				t.Errorf("there are kernels for %v, want all but F8_E4M3", got)
			}
			backendtest.Run(t, dev, backendtest.Options{Types: Types(dev)})
			t.Run("exact products", func(t *testing.T) { multipliesExactly(t, dev) })
			if !dev.graphs || dev.overlap != (c.target == "sm_90") {
				t.Errorf("graphs: %v, overlap: %v", dev.graphs, dev.overlap)
			}
		})
	}
}
