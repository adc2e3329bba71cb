package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/tokenizer"
)

// embedBatch is how many texts are computed together, and then printed.
const embedBatch = 16

// embed prints a line for each text, with its vector as a JSON array.
func (a *app) embed(ctx context.Context) error {
	input, err := a.readInput(ctx)
	if err != nil {
		return err
	}
	if input == "" {
		return errors.New("the text is empty")
	}
	s, err := a.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if s.Engine.Pooling() == model.RankPooling {
		return fmt.Errorf("%s scores pairs of texts, and makes no embeddings; use /v1/rerank of --server", a.Name)
	}
	prefix, err := s.Tokenizer.Prompts().Named(a.options.Embed.PromptName)
	if err != nil {
		return fmt.Errorf("--prompt-name: %w", err)
	}
	texts, err := s.textsToEmbed(prefix, input, a.options.Embed.Lines)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(texts, embedBatch) {
		results, err := s.Engine.Embed(ctx, batch)
		if err != nil {
			return err
		}
		for _, result := range results {
			if err := a.printEmbedding(s, result); err != nil {
				return err
			}
		}
	}
	return nil
}

// textsToEmbed checks all texts before any is computed, so that a refusal leaves no partial output.
func (s *session) textsToEmbed(prefix, input string, eachLine bool) (texts []engine.Text, err error) {
	parts := []string{input}
	if eachLine {
		parts = strings.Split(input, "\n")
	}
	limit := s.Engine.Context()
	for i, part := range parts {
		name := "the text"
		if eachLine {
			name = fmt.Sprintf("line %d", i+1)
		}
		tokens := s.Tokenizer.Encode(prefix+part, tokenizer.Options{AddSpecial: true, Limit: limit})
		switch {
		case len(tokens) > limit:
			return nil, fmt.Errorf("%s is longer than the context of %d tokens; split it", name, limit)
		case len(tokens) == 0:
			return nil, fmt.Errorf("%s is empty", name)
		}
		texts = append(texts, engine.Text{Tokens: tokens})
	}
	return texts, nil
}

// printEmbedding prints a vector, or without pooling an array of one for each token.
func (a *app) printEmbedding(s *session, result []float32) error {
	vectors := slices.Collect(slices.Chunk(result, s.Engine.Width()))
	for _, vector := range vectors {
		engine.Normalize(vector, a.options.Embed.Norm)
	}
	if s.Engine.Pooling() == model.NoPooling {
		return json.NewEncoder(a.Stdout).Encode(vectors)
	}
	return json.NewEncoder(a.Stdout).Encode(result)
}
