package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
)

// runEmbeddings has each server embed the same texts of 20 to 220 words in one request.
func runEmbeddings(ctx context.Context, s settings, servers []*server, output io.Writer) error {
	vocabulary := strings.Fields(words)
	title := fmt.Sprintf("embeddings of %d texts", s.texts)
	return takeTurns(s, servers, output, title, func() (func(*server) (look, error), error) {
		texts := make([]string, s.texts)
		for i := range texts {
			for range 20 + 200*i/max(s.texts-1, 1) {
				texts[i] += vocabulary[rand.IntN(len(vocabulary))] + " "
			}
		}
		rand.Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
		return func(to *server) (look, error) { return to.embed(ctx, texts) }, nil
	})
}

func (s *server) embed(ctx context.Context, texts []string) (look, error) {
	start := time.Now()
	body, err := s.post(ctx, "/v1/embeddings", map[string]any{"input": texts})
	if err != nil {
		return look{}, err
	}
	defer body.Close()
	var answer struct {
		Data  []struct{}
		Usage struct {
			Tokens int `json:"prompt_tokens"`
		}
	}
	if err = json.NewDecoder(body).Decode(&answer); err == nil && len(answer.Data) != len(texts) {
		err = fmt.Errorf("the server gave %d vectors for %d texts", len(answer.Data), len(texts))
	}
	return look{seconds: time.Since(start).Seconds(), tokens: answer.Usage.Tokens}, err
}
