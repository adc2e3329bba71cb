package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// Prompts are the prefixes that an embedding model wants before each kind of text.
type Prompts struct {
	byName   map[string]string
	fallback string // the name of the one for texts of no stated kind
}

// usualPrompts are from the models' cards, for the files of llama.cpp's converter, which have none.
var usualPrompts = map[string]map[string]string{
	"gemma-embedding": {"query": "task: search result | query: ", "document": "title: none | text: "},
	"nomic-bert":      {"query": "search_query: ", "document": "search_document: ", "clustering": "clustering: ", "classification": "classification: "},
	"qwen3":           {"query": "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:", "document": ""},
}

func readPrompts(metadata gguf.Metadata) Prompts {
	p := Prompts{byName: map[string]string{}}
	for key := range metadata {
		if name, ok := strings.CutPrefix(key, "tokenizer.prompts."); ok {
			p.byName[name], _ = metadata.String(key)
		}
	}
	if architecture, _ := metadata.String("general.architecture"); len(p.byName) == 0 {
		p.byName = usualPrompts[architecture]
	}
	p.fallback, _ = metadata.String("tokenizer.default_prompt")
	return p
}

// Prompts returns the model's prompts, of which there may be none.
func (t *Tokenizer) Prompts() Prompts { return t.prompts }

// Named returns a prompt. The empty name gives the model's default, which is usually none.
// "document" also finds what the model calls a passage, as in sentence-transformers.
func (p Prompts) Named(name string) (string, error) {
	candidates := []string{cmp.Or(name, p.fallback)}
	if name == "document" {
		candidates = append(candidates, "passage", "corpus")
	}
	for _, candidate := range candidates {
		if prompt, ok := p.byName[candidate]; ok || name == "" {
			return prompt, nil
		}
	}
	if len(p.byName) == 0 {
		return "", fmt.Errorf("the model's files name no prompts, so not %.40q; if it wants a prefix, put that before each text", name)
	}
	return "", fmt.Errorf("the model has no prompt %.40q; it has %.40q", name, slices.Sorted(maps.Keys(p.byName)))
}
