package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

const (
	defaultPerplexityContext = 512
	minPerplexityContext     = 4
	// perplexityOutputs bounds the rows of logits held at once, each as long as the vocabulary.
	perplexityOutputs = 64
)

type perplexityOptions struct {
	file   string
	chunks int
}

func (o *perplexityOptions) define(g *flagGroup) {
	g.StringVar(&o.file, g.spelled(fileSpellings), "", "score the text in `FILE`, in chunks of -c tokens, 512 by default")
	g.integer(&o.chunks, "--chunks", -1, -1, unbounded, "score only the first `N` chunks (default: all)")
}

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
	o := a.options.perplexity
	text, err := readText(ctx, o.file, a.files())
	if err != nil {
		return err
	}
	size := cmp.Or(a.options.context, defaultPerplexityContext)
	s, err := a.open(ctx, plan.Options{Context: size, Outputs: min(perplexityOutputs, a.options.rows)})
	if err != nil {
		return err
	}
	defer s.close()

	tokens := s.tokenizer.Encode(text, tokenizer.Options{AddSpecial: true})
	chunks := len(tokens) / size
	if chunks < 2 {
		return fmt.Errorf("%q has %d tokens, and two chunks of %d need %d; give a longer text or a smaller -c",
			o.file, len(tokens), size, 2*size)
	}
	if o.chunks > 0 {
		chunks = min(chunks, o.chunks)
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
	if a.options.json {
		return json.NewEncoder(a.Stdout).Encode(r)
	}
	return a.printf("Final estimate: PPL = %.4f +/- %.5f\n", r.Perplexity, r.Uncertainty)
}

// score adds the negative log-likelihood of each token after the middle of a chunk.
func (s *session) score(ctx context.Context, chunk []int32, losses *statistics) error {
	// The last token is only ever predicted.
	input := slices.Clone(chunk[:len(chunk)-1])
	if s.tokenizer.AddsBOS() {
		input[0] = s.tokenizer.BOS()
	}
	return s.engine.Evaluate(ctx, input, len(chunk)/2, func(position int, logits []float32) {
		losses.add(sample.LogSumExp(logits) - float64(logits[chunk[position+1]]))
	})
}
