package engine

import (
	"context"
	"math"
	"slices"

	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/setting"
)

// A Text is an input of Embed.
type Text struct {
	Tokens []int32
	// SecondText, unless zero, is where the document of a query-document pair begins.
	SecondText int
}

// Embeds reports whether the engine serves Embed, and not Generate.
func (e *Engine) Embeds() bool { return e.options.Embeds }

// Pooling returns how Embed makes one result of a text's rows.
func (e *Engine) Pooling() model.Pooling { return e.options.Pooling }

// Width returns the length of one vector.
func (e *Engine) Width() int { return e.options.Logits }

// Embed returns a result for each text, not normalized: a vector, or with
// NoPooling one for each token in turn, or with RankPooling a single score.
// However many texts there are, they take one place in the queue.
func (e *Engine) Embed(ctx context.Context, texts []Text) ([][]float32, error) {
	if !e.options.Embeds {
		return nil, invalid("the model is running to generate text; start it with %s for embeddings", e.options.Names.Of(setting.Embedding))
	}
	for _, text := range texts {
		if err := e.checkPrompt(text.Tokens); err != nil {
			return nil, err
		}
	}
	if err := e.queue.enter(1); err != nil {
		return nil, err
	}
	defer e.queue.leave(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// Enough are submitted to keep batches full, and so few that others get their turn.
	ahead := 2 * e.options.Parallel
	results, ended := make([][]float32, len(texts)), make(chan error, ahead)
	for submitted, done := 0, 0; done < len(texts); done++ {
		var next []*sequence
		for ; submitted < min(len(texts), done+ahead); submitted++ {
			q := e.newEmbedding(texts[submitted], &results[submitted])
			q.onEnd = func(err error) { ended <- err }
			next = append(next, q)
		}
		err := e.queue.submit(ctx, next...)
		if err == nil {
			select {
			case err = <-ended:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// newEmbedding returns a sequence that pools its rows into result.
func (e *Engine) newEmbedding(text Text, result *[]float32) *sequence {
	pooling, last := e.options.Pooling, len(text.Tokens)-1
	q := &sequence{tokens: slices.Clone(text.Tokens), prompt: len(text.Tokens)}
	if text.SecondText > 0 {
		q.listPositions(text.SecondText)
		q.afterPositions.Row = 1
	}
	// A causal model's first row has seen nothing, so its score is in the last.
	if pooling == model.LastPooling || pooling == model.RankPooling && !e.options.Bidirectional {
		q.wanted = last
	}
	if !e.options.Bidirectional && text.SecondText == 0 {
		q.reuse, q.share = true, math.MaxInt
	}
	first := q.wanted
	q.accept = func(position int, row []float32) error {
		switch {
		case pooling == model.MeanPooling && position > 0:
			for i, x := range row {
				(*result)[i] += x
			}
		case pooling == model.RankPooling && position == first:
			*result = []float32{row[0]}
		case pooling == model.NoPooling || position == first:
			*result = append(*result, row...)
		}
		if position < last {
			return nil
		}
		if pooling == model.MeanPooling {
			scale(*result, 1/float64(last+1))
		}
		if slices.ContainsFunc(*result, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
			return sample.ErrNotFinite
		}
		return nil
	}
	return q
}

// Normalize scales a vector to length one in the p-norm. As in llama.cpp, a
// negative p leaves it alone, and zero scales its largest value to 32760.
func Normalize(v []float32, p int) {
	largest := 0.0
	for _, x := range v {
		largest = max(largest, math.Abs(float64(x)))
	}
	switch {
	case p < 0 || largest == 0:
	case p == 0:
		scale(v, 32760/largest)
	default:
		sum := 0.0 // relative to the largest, so that no power overflows
		for _, x := range v {
			sum += math.Pow(math.Abs(float64(x))/largest, float64(p))
		}
		scale(v, 1/(largest*math.Pow(sum, 1/float64(p))))
	}
}

func scale(v []float32, factor float64) {
	for i, x := range v {
		v[i] = float32(float64(x) * factor)
	}
}
