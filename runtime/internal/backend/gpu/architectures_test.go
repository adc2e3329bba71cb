//go:build full

package gpu

import (
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend/ref"
)

// Whole models put ops side by side, and so fuse them, in ways that the suite
// does not. Their weights are floats, so that rounding hides little.
func TestEveryArchitectureRunsWholly(t *testing.T) {
	d, _ := emulated(t, install(t), "sm_90", nil)
	runsEveryArchitecture(t, open(t, d, 0, nil, Options{}))
}

func runsEveryArchitecture(t *testing.T, dev *device) {
	for _, name := range testmodel.Architectures() {
		t.Run(name, func(t *testing.T) {
			part := wholeModel(t, testmodel.Options{Architecture: name, Width: 64, Heads: 2, KVHeads: 1, Window: 24, Type: quant.F32})
			for _, o := range part.Segments[0].Ops {
				if err := dev.Check(o, limitsOf(part)); err != nil {
					t.Fatalf("%s: %v", o.Name, err)
				}
			}
			// Tensor cores take queries and attention weights as halves.
			off := relativeSquare(must(converse(dev, part))(t), must(converse(ref.New(), part))(t))
			if t.Logf("relative squared error: %.2g", off); !(off < 1e-6) {
				t.Fail()
			}
		})
	}
}
