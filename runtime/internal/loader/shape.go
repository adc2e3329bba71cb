package loader

import (
	"cmp"
	"errors"
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/setting"
)

const (
	// DefaultRows is the usual number of tokens in a batch.
	DefaultRows = 512
	// MaxRows is the largest.
	MaxRows = 1 << 14
	// embeddingSpans is the fewest texts in a batch. They are short, and need no state afterwards.
	embeddingSpans = 32
)

// PoolingNames are llama.cpp's.
var PoolingNames = []string{
	model.NoPooling: "none", model.MeanPooling: "mean", model.FirstPooling: "cls", model.LastPooling: "last", model.RankPooling: "rank",
}

// size decides the options of the plan and of the engine, which must agree.
func (h *Header) size() error {
	c, m := &h.Config, h.Graph
	h.shape = plan.Options{
		Context: c.Context, TrainedContext: m.TrainedContext, Rows: c.Rows, Outputs: c.Outputs, Spans: c.Spans, Placement: c.Placement,
	}
	h.engine = engine.Options{Logits: m.Width, Fed: m.Fed, Names: c.Placement.Names}
	if m.Pooling != model.NoPooling {
		return h.sizeForEmbedding()
	}
	if m.WholePictures {
		h.shape.Rows = max(cmp.Or(c.Rows, DefaultRows), h.Projector.ViewRows()+cmp.Or(c.Spans, 1))
	}
	if c.speculates() {
		h.engine.Speculate = true
		h.shape.Outputs = cmp.Or(c.Spans, 1) + engine.MaxDraft
	}
	return nil
}

func (h *Header) sizeForEmbedding() (err error) {
	m, shape, e := h.Graph, &h.shape, &h.engine
	if e.Pooling, err = h.choosePooling(); err != nil {
		return err
	}
	e.Embeds, e.Bidirectional = true, m.Bidirectional
	shape.Spans, shape.Rows = max(shape.Spans, embeddingSpans), cmp.Or(shape.Rows, DefaultRows)
	if m.Bidirectional {
		// A text is one span, and the pool holds just one batch.
		e.Context = min(cmp.Or(shape.Context, m.TrainedContext), m.TrainedContext, MaxRows)
		shape.Rows = max(shape.Rows, e.Context)
		shape.Context = shape.Rows + shape.Spans*backend.PageTokens
	}
	shape.Outputs = shape.Rows
	return nil
}

func (h *Header) choosePooling() (model.Pooling, error) {
	pooling := h.Graph.Pooling
	if h.Config.Pooling != nil {
		pooling = *h.Config.Pooling
	}
	switch ranks := h.Graph.Pooling == model.RankPooling; {
	case !ranks && (h.Config.Reranking || pooling == model.RankPooling):
		return 0, errors.New("the model has no head that scores documents; reranking needs a reranker, such as a cross-encoder")
	case ranks && pooling != model.RankPooling:
		return 0, fmt.Errorf("the model is a reranker, which gives scores and no vectors; leave out %s %s",
			h.Config.Placement.Names.Of(setting.Pooling), PoolingNames[pooling])
	}
	return pooling, nil
}
