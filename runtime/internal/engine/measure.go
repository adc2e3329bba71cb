package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"mkbundle/runtime/internal/setting"
)

// Evaluate computes tokens without the prefix cache, and shows visit the logits
// of each position from the given one on, in order. They are valid during the
// call only, and the engine waits for it.
func (e *Engine) Evaluate(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	if err := e.checkPrompt(tokens); err != nil {
		return err
	}
	if e.options.Embeds {
		return invalid("the model is running for embeddings, and predicts no tokens")
	}
	if from < 0 || from >= len(tokens) {
		return invalid("position %d is outside the %d tokens to evaluate", from, len(tokens))
	}
	return e.queue.run(ctx, &sequence{
		tokens: slices.Clone(tokens),
		prompt: len(tokens),
		wanted: from,
		accept: func(position int, logits []float32) error {
			visit(position, logits)
			return nil
		},
	})
}

// A Trial is one repetition of a benchmark, as llama-bench defines it.
type Trial struct {
	// Depth is how many tokens are in the context before the clock starts.
	Depth int
	// Prompt tokens are computed in batches, with logits for the last one only.
	Prompt int
	// Generate tokens follow in a batch each, with logits and without sampling.
	Generate int
}

// Bench times a trial on random tokens. No timed token comes from the prefix
// cache; the untimed depth does, when an earlier trial left it there.
func (e *Engine) Bench(ctx context.Context, t Trial) (time.Duration, error) {
	if min(t.Depth, t.Prompt, t.Generate) < 0 || max(t.Prompt, t.Generate) == 0 {
		return 0, invalid("a benchmark needs tokens to time and no negative count, but it has %+v", t)
	}
	total := t.Depth + t.Prompt + t.Generate
	if max(t.Depth, t.Prompt, t.Generate, total) > e.context {
		return 0, &ContextError{Tokens: total, Context: e.context}
	}
	tokens := make([]int32, total)
	random := rand.New(rand.NewPCG(0, 0))
	for i := range tokens {
		if i == t.Depth {
			random = rand.New(rand.NewPCG(rand.Uint64(), 0))
		}
		tokens[i] = random.Int32N(int32(e.tokens))
	}

	var start, end time.Time
	q := &sequence{tokens: make([]int32, 0, total), reuse: t.Depth > 0, share: t.Depth}
	q.marks = []int{t.Depth - 1}
	if e.options.Bidirectional && t.Prompt != total {
		return 0, invalid("the model reads each text whole, so only a prompt can be timed; give %s 0 and no depth",
			e.options.Names.Of(setting.Generate))
	}
	// advance releases the depth, then the prompt, then one token at a time.
	advance := func() {
		next := len(q.tokens) + 1
		switch {
		case len(q.tokens) < t.Depth:
			next, q.prompt = t.Depth, t.Depth
		case len(q.tokens) < t.Depth+t.Prompt:
			next, q.prompt = t.Depth+t.Prompt, t.Depth+t.Prompt
		}
		q.extend(tokens[len(q.tokens):next]...)
	}
	q.accept = func(position int, _ []float32) error {
		if position+1 == t.Depth {
			start = time.Now()
		}
		if position+1 == total {
			end = time.Now()
		} else {
			advance()
		}
		return nil
	}
	advance()
	if err := e.queue.run(ctx, q); err != nil {
		return 0, err
	}
	if t.Depth == 0 {
		start = q.started
	}
	return end.Sub(start), nil
}
