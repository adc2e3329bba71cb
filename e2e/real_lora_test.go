//go:build full

package e2e

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

func TestRealAdapterMatchesPEFT(t *testing.T) {
	const limit = 0.05
	adapter := t.TempDir()
	var want struct {
		Tokens   []int32
		Logprobs []map[int32]float64
		Moved    float64
	}
	harness.Decode(t, tool(t, "transformers", "python", absolute(t, "accuracy/lora.py"), strings.TrimPrefix(harness.RealModel, "hf:"), adapter).Stdout, &want)
	if moves := want.Moved > 20*limit; !moves {
		t.Fatalf("the adapter moves the model by only %g", want.Moved)
	}
	for name, base := range map[string]string{"safetensors": harness.RealModel, "GGUF": realWeights(t, "f16")} {
		t.Run(name, func(t *testing.T) {
			bundle := filepath.Join(t.TempDir(), "tuned.bin")
			harness.Command{
				Path: harness.Mkbundle(t), Args: []string{"create", base, "--lora", adapter, "--quant", "f16", "--no-ptx", "-o", bundle},
				Env: os.Environ(), Timeout: 10 * time.Minute,
			}.Run(t).OK(t)
			server := harness.Serve(t, bundle)
			worst := 0.0
			for i, reference := range want.Logprobs {
				var reply completion
				server.Call(t, "/completion", harness.JSON{"prompt": want.Tokens[:i+1], "n_predict": 1, "n_probs": 500, "temperature": 0, "ignore_eos": true}, &reply)
				compared := 0
				for _, candidate := range reply.Probabilities[0].Top {
					if logprob, found := reference[candidate.ID]; found {
						worst, compared = max(worst, math.Abs(candidate.Logprob-logprob)), compared+1
					}
				}
				if compared != len(reference) {
					t.Fatalf("after %d tokens, only %d of PEFT's likeliest are among ours", i+1, compared)
				}
			}
			t.Logf("at most %.4f from PEFT over %d positions; the adapter moves the model by up to %.1f", worst, len(want.Tokens), want.Moved)
			if within := worst < limit; !within {
				t.Errorf("that is not within %g", limit)
			}
		})
	}
}
