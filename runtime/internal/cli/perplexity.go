package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A perplexityReport is the output of --json.
type perplexityReport struct {
	Perplexity  float64 `json:"perplexity"`
	Uncertainty float64 `json:"uncertainty"`
	Context     int     `json:"n_ctx"`
	Chunks      int     `json:"chunks"`
	Scored      int     `json:"tokens_scored"`
}

// perplexity scores a text as llama-perplexity does, so that the figures of the
// two can be compared: in whole, separate chunks, of which only the second half counts.
func (a *app) perplexity(ctx context.Context) error {
	o := a.options.Perplexity
	text, err := a.files().Read(ctx, o.File)
	if err != nil {
		return err
	}
	s, err := a.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()

	size := s.Config.Context
	tokens := s.Tokenizer.Encode(text, tokenizer.Options{AddSpecial: true})
	chunks := len(tokens) / size
	if chunks < 2 {
		return fmt.Errorf("%q has %d tokens, and two chunks of %d need %d; give a longer text or a smaller -c",
			o.File, len(tokens), size, 2*size)
	}
	if o.Chunks > 0 {
		chunks = min(chunks, o.Chunks)
	}
	var losses statistics
	for i := range chunks {
		if err := s.score(ctx, tokens[i*size:(i+1)*size], &losses); err != nil {
			return err
		}
		if math.IsNaN(losses.mean) || math.IsInf(math.Exp(losses.mean), 0) {
			return fmt.Errorf("%s: the scores of chunk %d are not finite; its weights are probably damaged", a.Name, i+1)
		}
		a.notef("[%d/%d] %.4f", i+1, chunks, math.Exp(losses.mean))
	}

	r := perplexityReport{Perplexity: math.Exp(losses.mean), Context: size, Chunks: chunks, Scored: losses.count}
	r.Uncertainty = r.Perplexity * losses.standardError()
	if a.options.JSON {
		return json.NewEncoder(a.Stdout).Encode(r)
	}
	return a.printf("Final estimate: PPL = %.4f +/- %.5f\n", r.Perplexity, r.Uncertainty)
}

// score adds the negative log-likelihood of each token after the middle of a chunk.
func (s *session) score(ctx context.Context, chunk []int32, losses *statistics) error {
	// The last token is only ever predicted.
	input := slices.Clone(chunk[:len(chunk)-1])
	if s.Tokenizer.AddsBOS() {
		input[0] = s.Tokenizer.BOS()
	}
	return s.Engine.Evaluate(ctx, input, len(chunk)/2, func(position int, logits []float32) {
		losses.add(sample.LogSumExp(logits) - float64(logits[chunk[position+1]]))
	})
}
