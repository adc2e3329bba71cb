//go:build full

package e2e

import (
	"math"
	"os"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// bertGolden holds transformers' results. accuracy/embeddings.py writes it.
type bertGolden struct {
	Query      string
	Texts      []string
	Scores     []float64
	Embeddings [][]float64
}

func readBERTGolden(t *testing.T) (golden bertGolden) {
	t.Helper()
	data, err := os.ReadFile("testdata/embeddings.json")
	if err != nil {
		t.Fatal(err)
	}
	harness.Decode(t, string(data), &golden)
	return golden
}

// servePublished packs a model of the hub in F16, and serves it with no flag that says what it is.
func servePublished(t *testing.T, repository string) *harness.Server {
	t.Helper()
	return harness.Serve(t, harness.PublishedBundle(t, "hf:"+repository, "f16"))
}

func TestRealEmbeddingsMatchTransformers(t *testing.T) {
	for quant, cosine := range map[string]float64{"f16": 0.99995, "q8_0": 0.999} {
		t.Run(quant, func(t *testing.T) { checkEmbeddings(t, quant, cosine) })
	}
}

func checkEmbeddings(t *testing.T, quant string, cosine float64) {
	golden := readBERTGolden(t)
	var reply struct {
		Data []struct{ Embedding []float64 }
	}
	harness.Serve(t, harness.PublishedBundle(t, "hf:sentence-transformers/all-MiniLM-L6-v2", quant)).Call(t, "/v1/embeddings", harness.JSON{"input": golden.Texts}, &reply)
	if len(reply.Data) != len(golden.Texts) {
		t.Fatalf("got %d embeddings of %d texts", len(reply.Data), len(golden.Texts))
	}
	for i, want := range golden.Embeddings {
		distance := 0.0
		for j, x := range want {
			distance = math.Hypot(distance, reply.Data[i].Embedding[j]-x)
		}
		t.Logf("text %d: distance %.5f", i, distance)
		if within := distance <= math.Sqrt(2*(1-cosine)); !within {
			t.Errorf("the embedding of %.30q is %g from transformers'", golden.Texts[i], distance)
		}
	}
}

func TestRealRerankerMatchesTransformers(t *testing.T) {
	golden := readBERTGolden(t)
	var reply struct {
		Results []struct {
			Index int
			Score float64 `json:"relevance_score"`
		}
	}
	request := harness.JSON{"query": golden.Query, "documents": golden.Texts}
	servePublished(t, "cross-encoder/ms-marco-MiniLM-L6-v2").Call(t, "/v1/rerank", request, &reply)
	if len(reply.Results) != len(golden.Texts) {
		t.Fatalf("got %d scores for %d texts", len(reply.Results), len(golden.Texts))
	}
	for _, r := range reply.Results {
		want := golden.Scores[r.Index]
		t.Logf("text %d: %.4f, and %.4f in transformers", r.Index, r.Score, want)
		if within := math.Abs(r.Score-want) <= 0.03; !within {
			t.Errorf("%.30q scores %g, want %g", golden.Texts[r.Index], r.Score, want)
		}
	}
}
