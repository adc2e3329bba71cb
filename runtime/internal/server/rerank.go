package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/engine"
)

// rerank scores documents against a query. As in llama.cpp, "documents" gets
// Jina's and Cohere's shape of answer, and "texts" that of Text Embeddings Inference.
func rerank(m *Model, body *object, out *response) error {
	if m.capability() != "rerank" {
		return unable("this model is running for %s; serve a reranking model with --reranking", m.capability())
	}
	refusals{"truncate": {`false`}, "max_tokens_per_doc": nil, "rank_fields": {`[]`, `["text"]`}}.check(body)
	name, withText := "documents", false
	if body.has("texts") {
		name = "texts"
	}
	query, documents := body.requiredText("query"), readDocuments(body, name)
	if repeated := len(query) * len(documents); repeated > maxBodyBytes {
		body.reject("query", "comes to %d bytes, once for each text; the limit is %d MiB", repeated, maxBodyBytes>>20)
	}
	top := len(documents)
	body.integer("top_n", &top, 0)
	body.boolean("return_documents", &withText)
	body.boolean("return_text", &withText)
	if body.err != nil {
		return body.err
	}
	scores, err := m.score(query, documents, out)
	if err != nil {
		return err
	}

	results := []fields{}
	for _, i := range bestFirst(scores)[:min(top, len(scores))] {
		results = append(results, rankResult(name == "texts", i, scores[i], documents[i], withText))
	}
	if name == "texts" {
		return out.send(results)
	}
	return out.send(fields{"object": "list", "model": m.Name, "results": results, "usage": promptUsage(out.usage)})
}

// readDocuments reads strings, or objects with a "text".
func readDocuments(body *object, name string) []string {
	var items []json.RawMessage
	body.require(name)
	if body.read(name, &items, "an array") && (len(items) == 0 || len(items) > maxTexts) {
		body.reject(name, "has %d texts, and must have from 1 to %d", len(items), maxTexts)
		return nil
	}
	documents := make([]string, len(items))
	for i, raw := range items {
		if raw[0] != '"' || json.Unmarshal(raw, &documents[i]) != nil {
			document := body.nested(fmt.Sprintf("%s[%d]", name, i), raw)
			refusals{"image": nil}.check(document)
			documents[i] = document.requiredText("text")
		}
	}
	return documents
}

func (m *Model) score(query string, documents []string, out *response) ([]float32, error) {
	texts := make([]engine.Text, len(documents))
	for i, document := range documents {
		texts[i].Tokens, texts[i].SecondText = m.Tokenizer.EncodePair(query, document, 0)
	}
	results, err := m.runTexts(texts, out)
	scores := make([]float32, len(results))
	for i, result := range results {
		scores[i] = result[0]
	}
	return scores, err
}

func bestFirst(scores []float32) []int {
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return order
}

func rankResult(inferenceShape bool, index int, score float32, text string, withText bool) fields {
	result := fields{"index": index, "relevance_score": score, "document": fields{"text": text}}
	if inferenceShape {
		result = fields{"index": index, "score": score, "text": text}
	}
	if !withText {
		delete(result, "document")
		delete(result, "text")
	}
	return result
}
