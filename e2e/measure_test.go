package e2e

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
)

type benchReport struct {
	Prefill     float64 `json:"prefill_tps"`
	Decode      float64 `json:"decode_tps"`
	Depth       int     `json:"n_depth"`
	Context     int64   `json:"n_ctx"`
	Cache       int64   `json:"cache_bytes"`
	Scratch     int64   `json:"scratch_bytes"`
	Placement   string
	Threads     int
	Repetitions int
}

type perplexityReport struct {
	Perplexity float64
	Chunks     int
	Scored     int `json:"tokens_scored"`
}

func TestBench(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, "--server", "-r", "STOP", "-c", "32")

	var r benchReport
	harness.Decode(t, harness.Run(t, bundle, "bench", "-p", "40", "-n", "8", "-d", "50", "-t", "1", "-r", "2", "--json", "--cpu-kernels", "portable").OK(t), &r)
	if r.Prefill <= 0 || r.Decode <= 0 || r.Depth != 50 || r.Threads != 1 || r.Repetitions != 2 || !strings.Contains(r.Placement, "portable") {
		t.Errorf("got %+v", r)
	}
	table := harness.Run(t, bundle, "-p", "0", "-n", "4", "bench").OK(t)
	if !regexp.MustCompile(`^decode 4 +[\d.]+ ± [\d.]+ tokens/s\n$`).MatchString(table) {
		t.Errorf("got %q", table)
	}
}

// The full tests compare with llama-perplexity. This one works the figure out
// from the server's probabilities, which shows that the right tokens are scored.
func TestPerplexity(t *testing.T) {
	t.Parallel()
	const text, size, chunks = "Sphinx of black quartz, judge my vow; pack my box with five dozen liquor jugs.", 8, 3
	model := tiny
	model.Type = quant.F32 // so that the two routes differ by rounding only
	bundle := harness.Bundle(t, model)
	server := harness.Serve(t, bundle)
	tokens := tokenize(t, server, text)
	loss, scored := 0.0, 0
	for start := 0; start < chunks*size; start += size {
		for next := start + size/2 + 1; next < start+size; next++ {
			var reply completion
			server.Call(t, "/completion", harness.JSON{"prompt": tokens[start:next], "n_predict": 1, "n_probs": 512}, &reply)
			for _, candidate := range reply.Probabilities[0].Top {
				if candidate.ID == tokens[next] {
					loss, scored = loss-candidate.Logprob, scored+1
				}
			}
		}
	}
	want := math.Exp(loss / float64(scored))

	file := harness.File(t, "text.txt", []byte(text))
	var r perplexityReport
	harness.Decode(t, harness.Run(t, bundle, "perplexity", "-f", file, "-c", "8", "--chunks", "3", "-ub", "2", "--json").OK(t), &r)
	if near := math.Abs(r.Perplexity/want-1) < 1e-3; !near || r.Scored != scored || r.Chunks != chunks {
		t.Errorf("got %+v, want %g over %d tokens", r, want, scored)
	}
	harness.Run(t, bundle, "perplexity", "-f", file).Refused(t, 1, "text.txt", "1024")
}
