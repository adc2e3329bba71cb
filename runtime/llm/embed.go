package llm

import (
	"context"
	"errors"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/tokenizer"
)

// EmbedSettings are those of one call of Embed.
type EmbedSettings struct {
	// Model is the name of the model.
	Model string
	// Prompt names the prefix that the model wants before this kind of text, such as "query" or
	// "document". The empty name is the model's default, and one that it lacks is an error.
	Prompt string
}

// Embed returns a vector of length 1 for each text. A text that is longer than the model's context is an error.
func (m *Models) Embed(ctx context.Context, texts []string, s EmbedSettings) (vectors [][]float32, err error) {
	err = m.use(ctx, s.Model, registry.Embed, func(loaded *loader.Model) error {
		if loaded.Engine.Pooling() == model.NoPooling {
			return errors.New("the bundle turns pooling off, so the model gives no one vector for a text")
		}
		prefix, err := loaded.Tokenizer.Prompts().Named(s.Prompt)
		if err != nil {
			return err
		}
		inputs := make([]engine.Text, len(texts))
		for i, text := range texts {
			inputs[i].Tokens = loaded.Tokenizer.Encode(prefix+text, tokenizer.Options{AddSpecial: true})
		}
		vectors, err = loaded.Engine.Embed(ctx, inputs)
		return err
	})
	const euclidean = 2
	for _, vector := range vectors {
		engine.Normalize(vector, euclidean)
	}
	return vectors, err
}

// Rerank returns a score for each document, in their order. The higher it is, the better the document answers the query.
func (m *Models) Rerank(ctx context.Context, name, query string, documents ...string) (scores []float32, err error) {
	err = m.use(ctx, name, registry.Rerank, func(loaded *loader.Model) error {
		pairs := make([]engine.Text, len(documents))
		for i, document := range documents {
			pairs[i].Tokens, pairs[i].SecondText = loaded.Tokenizer.EncodePair(query, document, 0).Tokens()
		}
		results, err := loaded.Engine.Embed(ctx, pairs)
		for _, result := range results {
			scores = append(scores, result[0])
		}
		return err
	})
	return scores, err
}

// CountTokens returns how much of the context a plain text takes, with the tokens that the model puts around one.
func (m *Models) CountTokens(ctx context.Context, name, text string) (count int, err error) {
	err = m.use(ctx, name, registry.Any, func(loaded *loader.Model) error {
		count = len(loaded.Tokenizer.Encode(text, tokenizer.Options{AddSpecial: true}))
		return nil
	})
	return count, err
}
