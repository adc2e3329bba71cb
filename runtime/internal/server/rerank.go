package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"mkbundle/runtime/internal/engine"
)

// rerank scores documents against a query. As in llama.cpp, "documents" gets
// Jina's and Cohere's shape of answer, and "texts" that of Text Embeddings Inference.
func rerank(m *Model, body *object, out *response) error {
	return m.rank(body, func(logit float32) float32 { return logit }, out)
}

// rerankForCohere gives scores from 0 to 1, which Cohere's clients hold against thresholds.
func rerankForCohere(m *Model, body *object, out *response) error {
	return m.rank(body, func(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }, out)
}

func (m *Model) rank(body *object, scoreOf func(logit float32) float32, out *response) error {
	if m.capability() != "rerank" {
		return unable("this model is running for %s; serve a reranking model with --reranking", m.capability())
	}
	refusals{"rank_fields": {`[]`, `["text"]`}}.check(body)
	name, withText := "documents", false
	if body.has("texts") {
		name = "texts"
	}
	query, documents := body.requiredText("query"), readDocuments(body, name)
	if repeated := len(query) * len(documents); repeated > maxBodyBytes {
		body.reject("query", "comes to %d bytes, once for each text; the limit is %d MiB", repeated, maxBodyBytes>>20)
	}
	top, documentLimit, cut := len(documents), math.MaxInt, m.readTruncation(body, false)
	if body.has("max_tokens_per_doc") {
		body.integer("max_tokens_per_doc", &documentLimit, 1)
		cut.limit = cmp.Or(cut.limit, m.Engine.Context())
	}
	body.integer("top_n", &top, 0)
	body.boolean("return_documents", &withText)
	body.boolean("return_text", &withText)
	if body.err != nil {
		return body.err
	}
	pairs := make([]engine.Text, len(documents))
	for i, document := range documents {
		pairs[i].Tokens, pairs[i].SecondText = cut.cutPair(m.Tokenizer.EncodePair(query, document, 0), documentLimit).Tokens()
		if err := m.checkLength(fmt.Sprintf("%s[%d]", name, i), " with the query", pairs[i].Tokens); err != nil {
			return err
		}
	}
	logits, err := m.runTexts(pairs, out)
	if err != nil {
		return err
	}

	results := []fields{}
	for _, i := range bestFirst(logits)[:min(top, len(logits))] {
		results = append(results, rankResult(name == "texts", i, scoreOf(logits[i][0]), documents[i], withText))
	}
	if name == "texts" {
		return out.send(results)
	}
	return out.send(fields{"object": "list", "model": m.Name, "results": results, "usage": promptUsage(out.usage)})
}

// readDocuments reads strings, or objects with a "text".
func readDocuments(body *object, name string) []string {
	body.require(name)
	items, count := body.items(name, "an array", maxTexts)
	if count == 0 || count > maxTexts {
		body.reject(name, "has %d texts, and must have from 1 to %d", count, maxTexts)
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

func bestFirst(logits [][]float32) []int {
	order := make([]int, len(logits))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logits[b][0], logits[a][0]) })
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
