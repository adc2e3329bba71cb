package engine

import (
	"context"
	"strings"
	"time"
)

// Generate continues a prompt. If emit is not nil, it is called with each token
// on the caller's goroutine; the engine never waits for it.
//
// An invalid request fails with a *ContextError or a *RequestError before
// anything runs. The engine shares the request's slices, which must not change from then
// on. When ctx ends or emit fails, Generate returns at once with that
// error and the reply so far, and the request's pages are free by the next batch.
func (e *Engine) Generate(ctx context.Context, r Request, emit func(Token) error) (Result, error) {
	results, err := e.GenerateAll(ctx, []Request{r}, func(_ int, token Token) error {
		if emit == nil {
			return nil
		}
		return emit(token)
	})
	return results[0], err
}

// GenerateAll is Generate for several requests, which are all queued or all
// refused, and which all end if one fails. There is always a result for each.
// Those beyond what can run at once take turns with other callers' requests.
func (e *Engine) GenerateAll(ctx context.Context, requests []Request, emit func(index int, t Token) error) ([]Result, error) {
	results := make([]Result, len(requests))
	for i := range requests {
		if err := e.Check(&requests[i]); err != nil {
			return results, err
		}
	}
	if err := e.queue.enter(len(requests)); err != nil {
		return results, err
	}
	defer e.queue.leave(len(requests))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	ready := make(chan struct{}, 1)
	readers, sequences := make([]reader, len(requests)), make([]*sequence, len(requests))
	for i, r := range requests {
		g := e.newGeneration(r, ready)
		if err := g.attach(ctx, r.Pieces); err != nil {
			return results, err
		}
		readers[i] = reader{mail: &g.mail, result: &results[i], onProgress: r.Progress, onScored: r.Scored}
		if emit != nil {
			readers[i].emit = func(token Token) error { return emit(i, token) }
		}
		sequences[i] = &g.sequence
		if i >= e.options.Parallel {
			sequences[i-e.options.Parallel].successor = &g.sequence
			sequences[i%e.options.Parallel].behind++
		}
	}
	if err := e.queue.submit(ctx, sequences[:min(len(sequences), e.options.Parallel)]...); err != nil {
		return results, err
	}
	if len(requests) == 0 {
		return results, nil
	}
	return results, readAll(ctx, readers, ready, requests[0].Heartbeat)
}

func readAll(ctx context.Context, readers []reader, ready <-chan struct{}, heartbeat func()) error {
	var beats <-chan time.Time
	if heartbeat != nil {
		ticker := time.NewTicker(time.Second / 2)
		defer ticker.Stop()
		beats = ticker.C
		heartbeat()
	}
	for unfinished := true; unfinished; {
		select {
		case <-beats:
			heartbeat()
		case <-ready:
		case <-ctx.Done():
			return ctx.Err()
		}
		unfinished = false
		for i := range readers {
			if err := readers[i].read(ctx); err != nil {
				return err
			}
			unfinished = unfinished || !readers[i].news.ended
		}
	}
	return nil
}

// A reader builds a reply's result on the caller's goroutine.
type reader struct {
	mail       *mailbox
	emit       func(Token) error
	onProgress func(Progress)
	onScored   func([]Token)

	news   news
	text   strings.Builder
	result *Result
}

func (r *reader) read(ctx context.Context) error {
	known := r.news.progress
	r.mail.collect(&r.news)
	r.result.Timings = r.news.timings
	if r.onProgress != nil && r.news.progress != known {
		r.onProgress(r.news.progress)
	}
	if r.news.scored {
		r.onScored(r.news.scores)
	}
	for _, token := range r.news.tokens {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.text.WriteString(token.Text)
		r.result.Text, r.result.Tokens = r.text.String(), append(r.result.Tokens, token.ID)
		if r.emit == nil {
			continue
		}
		if err := r.emit(token); err != nil {
			return err
		}
	}
	r.result.Finish, r.result.StopString = r.news.finish, r.news.stopString
	return r.news.err
}
