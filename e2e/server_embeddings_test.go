package e2e

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testmodel"
)

var tinyBERT = testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64}

func euclideanLength(vector []float32) float64 {
	var sum float64
	for _, x := range vector {
		sum += float64(x) * float64(x)
	}
	return math.Sqrt(sum)
}

func TestEveryEmbeddingRouteGivesTheSameVectors(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Bundle(t, tinyBERT), "--embedding")
	texts := []string{"one text", "and another"}
	var floats, short struct {
		Data []struct{ Embedding []float32 }
	}
	var encoded struct{ Data []struct{ Embedding []byte } }
	var flat struct{ Embedding []float32 }
	var nested []struct{ Embedding [][]float32 }
	server.Call(t, "/v1/embeddings", harness.JSON{"input": texts}, &floats)
	server.Call(t, "/v1/embeddings", harness.JSON{"input": texts, "dimensions": 8}, &short)
	server.Call(t, "/v1/embeddings", harness.JSON{"input": texts, "encoding_format": "base64"}, &encoded)
	server.Call(t, "/embedding", harness.JSON{"content": texts[1]}, &flat)
	server.Call(t, "/embeddings", harness.JSON{"content": texts}, &nested)

	want, decoded := floats.Data[1].Embedding, make([]float32, 64)
	if err := binary.Read(bytes.NewReader(encoded.Data[1].Embedding), binary.LittleEndian, decoded); err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string][]float32{"base64": decoded, "/embedding": flat.Embedding, "/embeddings": nested[1].Embedding[0]} {
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", name, got, want)
		}
	}
	for width, vector := range map[int][]float32{64: want, 8: short.Data[1].Embedding} {
		if isUnit := math.Abs(euclideanLength(vector)-1) < 1e-6; len(vector) != width || !isUnit {
			t.Errorf("got %v, want a unit vector of %d", vector, width)
		}
	}
	if slices.Equal(want, floats.Data[0].Embedding) {
		t.Error("two texts have one vector")
	}

	for _, c := range []struct {
		path, want string
		body       harness.JSON
		status     int
	}{
		{"/v1/embeddings", "exceed_context_size_error", harness.JSON{"input": []string{"short", strings.Repeat("a b ", 64)}}, http.StatusBadRequest},
		{"/v1/embeddings", "at least one text", harness.JSON{"input": []string{}}, http.StatusBadRequest},
		{"/v1/embeddings", "the limit is 2048", harness.JSON{"input": make([]string, 2049)}, http.StatusBadRequest},
		{"/v1/embeddings", "vectors have 64", harness.JSON{"input": "a", "dimensions": 65}, http.StatusBadRequest},
		{"/completion", "generates no text", harness.JSON{"prompt": "a"}, http.StatusNotImplemented},
	} {
		if status, body := server.Fetch(t, c.path, c.body); status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("got %d %s, want %d about %q", status, body, c.status, c.want)
		}
	}
}

func TestRerankingSortsInBothShapes(t *testing.T) {
	t.Parallel()
	reranker := tinyBERT
	reranker.Rerank = true
	server := harness.Serve(t, harness.Bundle(t, reranker), "--reranking")
	documents := []string{"one", "two words", "and three more"}
	var jina struct {
		Results []struct {
			Index int
			Score float64 `json:"relevance_score"`
		}
	}
	var inference []struct {
		Index int
		Score float64
		Text  string
	}
	server.Call(t, "/v1/rerank", harness.JSON{"query": "which", "documents": []any{documents[0], harness.JSON{"text": documents[1]}, documents[2]}}, &jina)
	server.Call(t, "/rerank", harness.JSON{"query": "which", "texts": documents, "top_n": 2, "return_text": true}, &inference)
	if len(jina.Results) != 3 || len(inference) != 2 {
		t.Fatalf("got %+v and %+v", jina, inference)
	}
	for i, got := range inference {
		want := jina.Results[i]
		if sorted := want.Score > jina.Results[i+1].Score; !sorted || got.Index != want.Index || got.Score != want.Score || got.Text != documents[got.Index] {
			t.Errorf("got %+v and %+v", jina, inference)
		}
	}
}
