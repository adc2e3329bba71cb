//go:build full

package e2e

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"mkbundle/e2e/internal/harness"
)

func TestGeneratorsFromSafetensors(t *testing.T) {
	folder := t.TempDir()
	var cases map[string]struct {
		Prompt []int
		Want   []float64
	}
	harness.Decode(t, tool(t, "transformers", "python", "-B", absolute(t, "accuracy/generators.py"), folder).Stdout, &cases)
	if len(cases) == 0 {
		t.Fatal("no model was saved")
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var reply struct {
				Choices [1]struct {
					Logprobs struct {
						Tokens []float64 `json:"token_logprobs"`
					}
				}
			}
			// Phi chooses its RoPE factors by the context, where transformers goes by the prompt.
			server := harness.Serve(t, harness.Pack(t, filepath.Join(folder, name), "--quant", "f16"), "-c", "64")
			server.Call(t, "/v1/completions", harness.JSON{"prompt": c.Prompt, "echo": true, "logprobs": 0, "max_tokens": 0}, &reply)
			got := reply.Choices[0].Logprobs.Tokens[1:]
			if !slices.EqualFunc(got, c.Want, func(a, b float64) bool { return math.Abs(a-b) <= 0.02 }) {
				t.Errorf("got  %.3f\nwant %.3f", got, c.Want)
			}
		})
	}
}
