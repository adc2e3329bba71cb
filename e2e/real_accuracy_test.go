//go:build full

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// docs/accuracy.md has the method. The limits for quantized weights are 1.5
// times the figures of llama.cpp that it lists.
func TestRealAccuracy(t *testing.T) {
	for _, c := range []struct {
		quant string
		limit float64
	}{
		{"f16", 1e-4},
		{"q8_0", 1.5 * 1.8e-3},
		{"q4_0", 1.5 * 1.6e-3},
		{"q4_k_m", 1.5 * 2.9e-3},
	} {
		t.Run(c.quant, func(t *testing.T) {
			var weights, bundle string
			if c.quant == "q4_k_m" {
				weights = filepath.Join(t.TempDir(), "q4_k_m.gguf")
				tool(t, "llama.cpp", "llama-quantize", realWeights(t, "f16"), weights, "Q4_K_M")
				bundle = harness.Pack(t, weights)
			} else {
				weights, bundle = realWeights(t, c.quant), harness.RealBundle(t, c.quant)
			}
			report := tool(t, "transformers", "python", absolute(t, "accuracy/divergence.py"), weights, harness.Serve(t, bundle).URL).Stdout
			if strings.Count(report, "\n") != 4 {
				t.Fatalf("want prefill and decode, after short and long prompts; got:\n%s", report)
			}
			for line := range strings.Lines(report) {
				var r struct {
					Prompt, Arithmetic string
					Mean               float64
				}
				harness.Decode(t, line, &r)
				t.Logf("%s prompt, %s: %.2e", r.Prompt, r.Arithmetic, r.Mean)
				if within := 0 < r.Mean && r.Mean < c.limit; !within {
					t.Errorf("that is not within the limit of %.2e", c.limit)
				}
			}
		})
	}
}
