//go:build full

package e2e

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

var generators = flag.String("generators", "hf:ibm-granite/granite-4.0-350m,hf:openai-community/gpt2",
	"the published models, with commas between them, that TestRealLogProbabilities compares")

// docs/evidence/accuracy.md has the method. The limits for quantized weights are 1.5
// times llama.cpp's figures on the same prompts, which it lists.
func TestRealAccuracy(t *testing.T) {
	for quant, limits := range map[string]map[string]float64{
		"f16":    {"short": 1e-4, "long": 1e-4},
		"q8_0":   {"short": 1.5 * 2.1e-3, "long": 1.5 * 3.0e-3},
		"q4_0":   {"short": 1.5 * 2.4e-3, "long": 1.5 * 2.6e-3},
		"q4_k_m": {"short": 1.5 * 4.0e-3, "long": 1.5 * 3.9e-3},
	} {
		t.Run(quant, func(t *testing.T) {
			weights, bundle := realWeights(t, quant), harness.RealBundle(t, quant)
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
				if within := 0 < r.Mean && r.Mean < limits[r.Prompt]; !within {
					t.Errorf("that is not within the limit of %.2e", limits[r.Prompt])
				}
			}
		})
	}
}

func TestRealLogProbabilities(t *testing.T) {
	for model := range strings.SplitSeq(*generators, ",") {
		t.Run(model, func(t *testing.T) {
			url := harness.Serve(t, harness.PublishedBundle(t, model, "f16"), "-c", "1024").URL
			var errors map[string][]float64
			harness.Decode(t, tool(t, "transformers", "python", "-B", absolute(t, "accuracy/logprobs.py"), strings.TrimPrefix(model, "hf:"), url).Stdout, &errors)
			for _, phase := range []string{"prefill", "decode"} {
				if len(errors[phase]) == 0 {
					t.Fatalf("nothing was compared in %s", phase)
				}
				worst := slices.Max(errors[phase])
				if t.Logf("%s: the worst of %d is off by %.4f", phase, len(errors[phase]), worst); !(worst <= 0.05) {
					t.Error("that is more than 0.05")
				}
			}
		})
	}
}
