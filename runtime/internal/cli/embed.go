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
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/tokenizer"
)

type embedOptions struct {
	lines bool
	norm  int
}

func (o *embedOptions) define(g *flagGroup) {
	const euclidean, largest = 2, 16
	g.BoolVar(&o.lines, g.spelled("--lines"), false, "take each line as a text of its own")
	g.integer(&o.norm, "--embd-normalize", euclidean, -1, largest, "scale to length 1 in the p-norm `N`; -1 does not, and 0 scales to int16")
}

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
	a.options.embedding = true
	s, err := a.open(ctx, plan.Options{Spans: embedBatch})
	if err != nil {
		return err
	}
	defer s.close()
	if s.engine.Pooling() == model.RankPooling {
		return fmt.Errorf("%s scores pairs of texts, and makes no embeddings; use /v1/rerank of --server", a.Name)
	}
	texts, err := s.textsToEmbed(input, a.options.embed.lines)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(texts, embedBatch) {
		results, err := s.engine.Embed(ctx, batch)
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
func (s *session) textsToEmbed(input string, eachLine bool) (texts []engine.Text, err error) {
	parts := []string{input}
	if eachLine {
		parts = strings.Split(input, "\n")
	}
	limit := s.engine.Context()
	for i, part := range parts {
		name := "the text"
		if eachLine {
			name = fmt.Sprintf("line %d", i+1)
		}
		tokens := s.tokenizer.Encode(part, tokenizer.Options{AddSpecial: true, Limit: limit})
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
	vectors := slices.Collect(slices.Chunk(result, s.engine.Width()))
	for _, vector := range vectors {
		engine.Normalize(vector, a.options.embed.norm)
	}
	if s.engine.Pooling() == model.NoPooling {
		return json.NewEncoder(a.Stdout).Encode(vectors)
	}
	return json.NewEncoder(a.Stdout).Encode(result)
}
