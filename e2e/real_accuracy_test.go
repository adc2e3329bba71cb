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

// divergences returns each server's mean KL divergence from transformers, by prompt and arithmetic.
func divergences(t *testing.T, weights string, urls ...string) map[string]map[string]float64 {
	t.Helper()
	means := make(map[string]map[string]float64)
	for _, url := range urls {
		means[url] = make(map[string]float64)
	}
	for line := range strings.Lines(tool(t, "transformers", "python", with([]string{absolute(t, "accuracy/divergence.py"), weights}, urls...)...).Stdout) {
		var r struct {
			Server, Prompt, Arithmetic string
			Mean                       float64
		}
		harness.Decode(t, line, &r)
		t.Log(strings.TrimSpace(line))
		means[r.Server][r.Prompt+" "+r.Arithmetic] = r.Mean
	}
	return means
}

func TestRealAccuracyInF16(t *testing.T) {
	url := harness.Serve(t, harness.RealBundle(t, "f16")).URL
	means := divergences(t, realWeights(t, "f16"), url)[url]
	for _, kind := range []string{"short prefill", "short decode", "long prefill", "long decode"} {
		if within := 0 < means[kind] && means[kind] < 1e-4; !within {
			t.Errorf("%s: %.2e is not within 1e-4", kind, means[kind])
		}
	}
}

func TestRealErrorIsAtMostHalfOfLlamaCpps(t *testing.T) {
	for _, quant := range []string{"q8_0", "q4_0", "q4_k_m"} {
		t.Run(quant, func(t *testing.T) {
			weights, url := realWeights(t, quant), harness.Serve(t, harness.RealBundle(t, quant)).URL
			peer := toolCommand(t, "llama-server", "llama-server", "-m", weights, "--port", "0", "-c", "2048", "-np", "1", "-t", "1").Start(t).Listening(t).URL
			means := divergences(t, weights, url, peer)
			theirs := means[peer]["short prefill"] + means[peer]["long prefill"]
			for _, arithmetic := range []string{"prefill", "decode"} {
				ratio := (means[url]["short "+arithmetic] + means[url]["long "+arithmetic]) / theirs
				if t.Logf("%s: %.2f of llama.cpp's", arithmetic, ratio); !(0 < ratio && ratio <= 0.5) {
					t.Fail()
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
