package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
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

// counting is a text of distinct tokens, so that it shows which were kept.
func counting(words int) string {
	var text []string
	for i := range words {
		text = append(text, string(rune('a'+i%23)))
	}
	return strings.Join(text, " ")
}

func TestLongTextsAreCutOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Bundle(t, tinyBERT), "--embedding")
	vector := func(body harness.JSON) []float32 {
		var answer struct {
			Data []struct{ Embedding []float32 }
		}
		server.Call(t, "/v1/embeddings", body, &answer)
		return answer.Data[0].Embedding
	}
	long := counting(100)
	start, end := long[:2*62], long[2*38:] // two tokens of the context are [CLS] and [SEP]
	for _, c := range []struct {
		body harness.JSON
		kept string
	}{
		{harness.JSON{"truncate": true}, start},
		{harness.JSON{"truncation": true}, start},
		{harness.JSON{"truncate": "END"}, start},
		{harness.JSON{"truncate": "START"}, end},
		{harness.JSON{"truncate": true, "truncation_direction": "Left"}, end},
		{harness.JSON{"truncate_prompt_tokens": -1}, start},
		{harness.JSON{"truncate_prompt_tokens": 5}, "a b c"},
	} {
		c.body["input"] = long
		if !slices.Equal(vector(c.body), vector(harness.JSON{"input": c.kept})) {
			t.Errorf("%v is not the vector of %q", c.body, c.kept)
		}
	}
	for want, input := range map[string]any{
		"'input[1]' has 102 tokens":        []string{"short", long},
		"check_embedding_ctx_length=False": [][]int{{15339, 1917}},
	} {
		if status, body := server.Fetch(t, "/v1/embeddings", harness.JSON{"input": input}); status != http.StatusBadRequest || !strings.Contains(body, want) {
			t.Errorf("got %d %s, want 400 about %q", status, body, want)
		}
	}
}

func TestLlamaIndexGetsItsBatchShape(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Bundle(t, tinyBERT), "--embedding")
	var nested []struct{ Embedding [][]float32 }
	server.Call(t, "/embedding", harness.JSON{"content": []string{"a", "b"}}, &nested)
	for body, count := range map[string]int{`{"content": ["a"]}`: 1, `{"content": ["a", "b"]}`: 2} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/embedding", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("User-Agent", "python-httpx/0.28.1")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		var batch struct {
			Results []struct{ Embedding []float32 }
		}
		err = errors.Join(json.NewDecoder(response.Body).Decode(&batch), response.Body.Close())
		if err != nil || len(batch.Results) != count || !slices.Equal(batch.Results[count-1].Embedding, nested[count-1].Embedding[0]) {
			t.Errorf("%s: got %v, %v", body, batch, err)
		}
	}
}

func TestRerankingCutsTheLongerText(t *testing.T) {
	t.Parallel()
	reranker := tinyBERT
	reranker.Rerank = true
	server := harness.Serve(t, harness.Bundle(t, reranker), "--reranking")
	score := func(path, query, document string, body harness.JSON) float64 {
		var answer struct {
			Results []struct {
				Score float64 `json:"relevance_score"`
			}
		}
		body["query"], body["documents"] = query, []string{document}
		server.Call(t, path, body, &answer)
		return answer.Results[0].Score
	}
	// Three tokens of the context are [CLS] and [SEP].
	for _, c := range []struct{ query, document, keptQuery, keptDocument int }{{3, 100, 3, 58}, {100, 3, 58, 3}, {90, 100, 30, 31}} {
		got := score("/v1/rerank", counting(c.query), counting(c.document), harness.JSON{"truncate": true})
		if want := score("/v1/rerank", counting(c.keptQuery), counting(c.keptDocument), harness.JSON{}); got != want {
			t.Errorf("%+v: got %v, want %v", c, got, want)
		}
	}
	got, logit := score("/v2/rerank", "q", counting(100), harness.JSON{"max_tokens_per_doc": 4}), score("/v1/rerank", "q", counting(4), harness.JSON{})
	if want := 1 / (1 + math.Exp(-logit)); !(math.Abs(got-want) < 1e-6) {
		t.Errorf("Cohere's score is %v, want %v", got, want)
	}
	status, body := server.Fetch(t, "/v2/rerank", harness.JSON{"query": "q", "documents": []string{"a", counting(100)}})
	if want := "'documents[1]' has 104 tokens with the query"; status != http.StatusBadRequest || !strings.Contains(body, want) {
		t.Errorf("got %d %s, want 400 about %q", status, body, want)
	}
}
