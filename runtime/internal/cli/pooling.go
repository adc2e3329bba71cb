package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
)

// embeddingSpans is the fewest texts in a batch. They are short, and need no state afterwards.
const embeddingSpans = 32

// poolingNames are llama.cpp's.
var poolingNames = []string{
	model.NoPooling: "none", model.MeanPooling: "mean", model.FirstPooling: "cls", model.LastPooling: "last", model.RankPooling: "rank",
}

func (o *engineOptions) defineEmbedding(g *flagGroup) {
	g.BoolVar(&o.embedding, g.spelled("--embedding --embeddings"), false,
		"compute embeddings and generate no text (default: if that is what the model is for)")
	g.BoolVar(&o.reranking, g.spelled("--rerank --reranking"), false, "score documents against a query; fails unless the model is a reranker")
	g.Func(g.spelled("--pooling"), "make one vector of a text's by `METHOD` mean, cls or last; also none and rank (default: the model's)", o.setPooling)
}

func (o *engineOptions) setPooling(name string) error {
	if !slices.Contains(poolingNames, name) {
		return errors.New("want none, mean, cls, last or rank")
	}
	o.pooling = name
	return nil
}

// choosePooling returns the pooling that the flags ask of a model that embeds.
func (o *engineOptions) choosePooling(m *model.Model) (model.Pooling, error) {
	pooling := m.Pooling
	if o.pooling != "" {
		pooling = model.Pooling(slices.Index(poolingNames, o.pooling))
	}
	switch ranks := m.Pooling == model.RankPooling; {
	case !ranks && (o.reranking || pooling == model.RankPooling):
		return 0, errors.New("the model has no head that scores documents; reranking needs a reranker, such as a cross-encoder")
	case ranks && pooling != model.RankPooling:
		return 0, fmt.Errorf("the model is a reranker, which gives scores and no vectors; leave out --pooling %s", o.pooling)
	}
	return pooling, nil
}

// shapeEmbedding sizes the batches of a model that embeds, and sets up its engine.
func (o *engineOptions) shapeEmbedding(m *model.Model, shape *plan.Options, e *engine.Options) (err error) {
	if e.Pooling, err = o.choosePooling(m); err != nil {
		return err
	}
	e.Embeds, e.Bidirectional = true, m.Bidirectional
	shape.Spans = max(shape.Spans, embeddingSpans)
	if m.Bidirectional {
		// A text is one span, and the pool holds just one batch.
		e.Context = min(cmp.Or(shape.Context, m.TrainedContext), m.TrainedContext, maxRows)
		shape.Rows = max(shape.Rows, e.Context)
		shape.Context = shape.Rows + shape.Spans*backend.PageTokens
	}
	shape.Outputs = shape.Rows
	return nil
}
