//go:build full

package e2e

import (
	"flag"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

var embedders = flag.String("embedders", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
	"the published models, with commas between them, that TestRealSearch compares")

func TestRealSearch(t *testing.T) {
	for repository := range strings.SplitSeq(*embedders, ",") {
		t.Run(repository, func(t *testing.T) {
			var cosines []float64
			url := servePublished(t, repository).URL
			harness.Decode(t, tool(t, "transformers", "python", absolute(t, "accuracy/search.py"), repository, url).Stdout, &cosines)
			if t.Logf("cosines: %.7f", cosines); len(cosines) == 0 {
				t.Error("no text was compared")
			}
			for i, cosine := range cosines {
				if within := cosine >= 0.9999; !within {
					t.Errorf("text %d has a cosine of %g", i, cosine)
				}
			}
		})
	}
}

func TestSearchFamiliesFromSafetensors(t *testing.T) {
	folder := t.TempDir()
	var cases map[string]struct {
		Route   string
		Request harness.JSON
		Want    [][]float64
	}
	harness.Decode(t, tool(t, "transformers", "python", absolute(t, "accuracy/searchers.py"), folder).Stdout, &cases)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var reply struct {
				Data    []struct{ Embedding []float64 }
				Results []struct {
					Index int
					Score float64 `json:"relevance_score"`
				}
			}
			harness.Serve(t, harness.Pack(t, filepath.Join(folder, name), "--quant", "f16")).Call(t, c.Route, c.Request, &reply)
			got := make([][]float64, len(c.Want))
			for i, entry := range reply.Data {
				got[i] = entry.Embedding
			}
			for _, r := range reply.Results {
				got[r.Index] = []float64{r.Score}
			}
			for i, want := range c.Want {
				if !slices.EqualFunc(got[i], want, func(a, b float64) bool { return math.Abs(a-b) <= 0.01 }) {
					t.Errorf("text %d gives %.4f, want %.4f", i, got[i], want)
				}
			}
		})
	}
}
