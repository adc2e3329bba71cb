package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/internal/host"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A session is a loaded model, ready for requests.
type session struct {
	metadata  gguf.Metadata
	model     *model.Model
	tokenizer *tokenizer.Tokenizer
	runner    *placed
	engine    *engine.Engine
	threads   int
	cache     *promptCache // nil without --prompt-cache
	// request has what the flags ask of each request, and no prompt.
	request engine.Request
}

// loadModel reads the model's header and records its program. No weight is touched.
func (a *app) loadModel() (gguf.Metadata, *model.Model, error) {
	return a.loadModelFor(a.options.context)
}

func (a *app) loadModelFor(context int) (gguf.Metadata, *model.Model, error) {
	file, err := dialect.Parse(a.Model)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", a.Name, err)
	}
	o := &a.options.engineOptions
	m, err := model.Load(file, model.Options{Keys: o.keys, Values: o.values, Context: context, Embedding: o.embedding || o.reranking})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", a.Name, err)
	}
	return file.Metadata, m, nil
}

// threads returns the number of threads to compute on.
func (a *app) threads() int {
	if a.options.threads > 0 {
		return a.options.threads
	}
	return host.Cores()
}

// open loads the model. The mode sets what it needs of shape, and the flags the rest.
func (a *app) open(ctx context.Context, shape plan.Options) (*session, error) {
	s := &session{threads: a.threads()}
	var err error
	shape.Context = cmp.Or(shape.Context, a.options.context)
	if s.metadata, s.model, err = a.loadModelFor(shape.Context); err != nil {
		return nil, err
	}
	if s.request, err = a.options.generation.request(s.metadata); err != nil {
		return nil, fmt.Errorf("%s: %w", a.Name, err)
	}
	options, err := a.options.shapeEngine(s.model, &shape)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.Name, err)
	}

	var tokenizerErr error
	var loading sync.WaitGroup
	loading.Go(func() { s.tokenizer, tokenizerErr = tokenizer.Load(s.metadata) })
	s.runner, err = a.place(ctx, s.model, s.threads, shape)
	loading.Wait()
	if err != nil {
		return nil, err
	}
	if err = tokenizerErr; err == nil {
		options.Context, options.Suppress = cmp.Or(options.Context, s.runner.Plan().Context), sample.Suppressed(s.metadata)
		s.engine, err = engine.New(s.runner, s.tokenizer, options)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", a.Name, err), s.runner.Close())
	}
	if min(a.options.context, s.engine.Context()) > s.model.TrainedContext {
		a.notef("note: %s was trained on %d tokens, and a conversation that goes beyond them gets worse answers", a.Name, s.model.TrainedContext)
	}
	if a.options.verbose {
		a.describe(s)
	}
	a.confine(s.runner.gpus)
	s.cache = a.openPromptCache(s)
	return s, nil
}

// describe says where the model runs, and in how much memory.
func (a *app) describe(s *session) {
	a.notef("%s: %s, %d parameters, %s of weights", a.Name, s.model.Architecture, s.model.Parameters, units.Bytes(s.model.Bytes))
	for _, line := range s.runner.Plan().Explain() {
		a.notef("%s", line)
	}
}

// close saves the prompt cache, stops the engine and frees the devices. Every
// result is out by then, so a failure could change nothing.
func (s *session) close() {
	if s.cache != nil {
		s.cache.save()
	}
	s.engine.Close()
	_ = s.runner.Close()
}
