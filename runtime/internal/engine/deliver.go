package engine

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mkbundle/runtime/internal/backend"
)

// A turn is one sequence's part of a batch that has run.
type turn struct {
	*sequence
	span   *backend.Span
	tokens []int32
	logits []float32
	// chosen counts the tokens that it generated, and wrong the rows after a wrong guess.
	chosen, wrong int
}

// deliver hands out the batch's logits, and records what it computed.
func (s *scheduler) deliver() (err error) {
	tokens, logits, busy := s.batch.Tokens, s.out[0], 0
	s.turns = s.turns[:0]
	for i, q := range s.order {
		span := &s.batch.Spans[i]
		floats := span.Outputs * s.options.Logits
		s.turns = append(s.turns, turn{sequence: q, span: span, tokens: tokens[:span.Rows], logits: logits[:floats]})
		tokens, logits, busy = tokens[span.Rows:], logits[floats:], busy+min(floats, 1)
	}
	takeAll(s.turns, busy)

	for i := range s.turns {
		t := &s.turns[i]
		t.cache.Commit(t.keys()[t.span.Start : t.span.End()-t.wrong])
		s.stats.GeneratedTokens += int64(t.chosen)
		s.stats.DraftedTokens += int64(t.draft)
		s.stats.AcceptedTokens += int64(t.draft - t.wrong)
		s.stats.PromptTokens += int64(max(0, min(t.prompt, t.span.End())-t.span.Start))
		if t.span.End() < t.prompt {
			t.reportProgress()
		}
	}
	if s.drafter != nil {
		err = s.drafter.follow(s.turns, &s.batch, s.out[len(s.out)-1])
	}
	for _, q := range s.order {
		if q.finished() {
			s.end(q, q.err)
		}
	}
	clear(s.order)
	clear(s.turns)
	s.running = slices.DeleteFunc(s.running, func(q *sequence) bool { return q.cache == nil })
	return err
}

// takeAll takes the turns side by side, busy of which have logits. It waits for
// the turns and not for its helpers, which may be slow to start while a
// backend's workers are still spinning.
func takeAll(turns []turn, busy int) {
	if busy <= 1 {
		for i := range turns {
			turns[i].take()
		}
		return
	}
	var next atomic.Int32
	var left sync.WaitGroup
	left.Add(len(turns))
	work := func() {
		for i := int(next.Add(1)) - 1; i < len(turns); i = int(next.Add(1)) - 1 {
			turns[i].take()
			left.Done()
		}
	}
	for range min(busy, runtime.GOMAXPROCS(0)) - 1 {
		go work()
	}
	work()
	left.Wait()
}

// take gives the sequence its rows of logits. Those of a draft count only for as
// long as the sequence goes on to choose the very tokens that were guessed.
func (t *turn) take() {
	q, span := t.sequence, t.span
	before := q.generated
	q.drafted += q.draft
	for row := range span.Outputs {
		position := span.End() - span.Outputs + row
		if row > 0 && (q.finished() || q.tokens[position] != t.tokens[position-span.Start]) {
			t.wrong = min(q.draft, span.Outputs-row)
			break
		}
		if row > 0 && q.draft > 0 {
			q.accepted++
		}
		width := len(t.logits) / span.Outputs
		q.wanted = position + 1
		q.err = q.accept(position, t.logits[row*width:][:width])
	}
	t.chosen = q.generated - before
}

func (q *sequence) reportProgress() {
	if q.onProgress != nil {
		q.onProgress(Progress{Done: min(q.cache.Length, q.prompt), Cached: q.cached, Total: q.prompt, Elapsed: time.Since(q.started)})
	}
}
