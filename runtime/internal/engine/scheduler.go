package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv"
)

// rowsBesideReplies caps the other rows of a batch that someone's next token is
// waiting for. Fewer would make streams smoother and prompts slower.
const rowsBesideReplies = 128

// A scheduler decides what each batch computes. Every running sequence has a
// span in every batch, and holds pages for all the tokens that it has so far.
type scheduler struct {
	runner   Runner
	limits   backend.Limits
	parallel int
	width    int // of a row of logits
	pool     *kv.Pool
	onEnd    func()

	// Both are oldest first. The oldest running sequence is never preempted, and
	// the pool holds any one sequence, so there is always progress.
	running, waiting []*sequence

	order  []*sequence // running, as the batch has them
	batch  backend.Batch
	logits []float32
}

func newScheduler(runner Runner, parallel, width int, onEnd func()) *scheduler {
	limits := runner.Limits()
	return &scheduler{runner: runner, limits: limits, parallel: parallel, width: width, pool: kv.NewPool(limits.Pages), onEnd: onEnd}
}

// step runs one batch, or reports that there is nothing to do.
func (s *scheduler) step() bool {
	s.running = slices.DeleteFunc(s.running, s.endIfCancelled)
	s.waiting = slices.DeleteFunc(s.waiting, s.endIfCancelled)
	s.batch.Copies = s.batch.Copies[:0]
	s.reserve()
	s.admit()
	if len(s.running) == 0 {
		return false
	}
	s.shareRows()
	s.fillBatch()
	if err := s.runner.Run(&s.batch, s.logits); err != nil {
		// Nothing says what the pages hold now, so the cache starts again.
		s.running = s.endEach(s.running, fmt.Errorf("running the model: %w", err))
		s.pool = kv.NewPool(s.limits.Pages)
		return true
	}
	s.deliver()
	return true
}

// reserve finds pages for the tokens that the last step added, taking them from
// the youngest sequences if it must. Those wait, and replay what they have lost.
func (s *scheduler) reserve() {
	for i := 0; i < len(s.running); {
		if q := s.running[i]; q.cache.Reserve(len(q.tokens)) {
			i++
			continue
		}
		last := len(s.running) - 1
		youngest := s.running[last]
		youngest.cache.Close()
		youngest.cache = nil
		s.running = slices.Delete(s.running, last, last+1)
		s.waiting = slices.Insert(s.waiting, 0, youngest)
	}
}

// admit starts waiting sequences in order. None overtakes one that lacks pages,
// or a long prompt could wait for ever.
func (s *scheduler) admit() {
	for i := 0; i < len(s.waiting) && len(s.running) < s.parallel; {
		q := s.waiting[i]
		if s.prefixUnderWay(q) {
			i++
			continue
		}
		q.cache = s.pool.Open(kv.Claim{
			Positions: len(q.tokens),
			Reuse:     q.reusable(),
			ExactOnly: q.seeded,
			Share:     q.share,
			Spare:     len(s.running),
		}, &s.batch.Copies)
		if q.cache == nil {
			return
		}
		if q.started.IsZero() {
			q.started, q.cached = time.Now(), q.cache.Length
		}
		s.waiting = slices.Delete(s.waiting, i, i+1)
		s.running = append(s.running, q)
	}
}

// prefixUnderWay reports whether a running sequence is about to compute a page or
// more that q can reuse, as when requests with one system prompt arrive together.
func (s *scheduler) prefixUnderWay(q *sequence) bool {
	return slices.ContainsFunc(s.running, func(r *sequence) bool {
		return r.inPrompt() && kv.CommonPrefix(r.tokens[:min(r.prompt, r.share)], q.reusable()) >= r.cache.Length+backend.PageTokens
	})
}

// shareRows divides the batch evenly. Those who need least choose first, and what
// they leave goes to the rest, so a short prompt does not queue behind a long one.
func (s *scheduler) shareRows() {
	s.order = append(s.order[:0], s.running...)
	slices.SortStableFunc(s.order, func(a, b *sequence) int { return cmp.Compare(a.pending(), b.pending()) })

	rows, outputs := s.limits.Rows, s.limits.Outputs
	if slices.ContainsFunc(s.order, func(q *sequence) bool { return !q.inPrompt() && q.pending() == 1 }) {
		rows = min(rows, len(s.order)+rowsBesideReplies)
	}
	for i, q := range s.order {
		left := len(s.order) - i
		silent := q.wanted - q.cache.Length
		q.rows = min(q.pending(), rows/left, silent+outputs/left)
		rows -= q.rows
		outputs -= q.outputs()
	}
}

func (s *scheduler) fillBatch() {
	s.order = s.order[:0]
	for _, prompt := range [...]bool{false, true} {
		for _, q := range s.running {
			if q.inPrompt() == prompt {
				s.order = append(s.order, q)
			}
		}
	}
	b := &s.batch
	b.Tokens, b.Spans = b.Tokens[:0], b.Spans[:0]
	for _, q := range s.order {
		span := backend.Span{Start: q.cache.Length, Rows: q.rows, Outputs: q.outputs(), Prompt: q.inPrompt()}
		span.Pages = q.cache.Pages[:backend.PagesFor(span.End())]
		b.Spans = append(b.Spans, span)
		b.Tokens = append(b.Tokens, q.tokens[span.Start:span.End()]...)
	}
	floats := b.Outputs() * s.width
	s.logits = slices.Grow(s.logits[:0], floats)[:floats]
}

// deliver records what the batch computed and hands out its logits.
func (s *scheduler) deliver() {
	logits := s.logits
	for i, q := range s.order {
		span := &s.batch.Spans[i]
		q.cache.Commit(q.tokens[span.Start:span.End()], span.Prompt)
		var err error
		for position := span.End() - span.Outputs; position < span.End(); position++ {
			if err == nil {
				q.wanted = position + 1
				err = q.accept(position, logits[:s.width])
			}
			logits = logits[s.width:]
		}
		if err != nil || q.cache.Length == len(q.tokens) {
			s.end(q, err)
		}
	}
	clear(s.order)
	s.running = slices.DeleteFunc(s.running, func(q *sequence) bool { return q.cache == nil })
}

func (s *scheduler) end(q *sequence, err error) {
	if q.cache != nil {
		q.cache.Close()
		q.cache = nil
	}
	q.err = err
	s.onEnd()
	close(q.done)
}

func (s *scheduler) endIfCancelled(q *sequence) bool {
	err := q.ctx.Err()
	if err != nil {
		s.end(q, err)
	}
	return err != nil
}

func (s *scheduler) endEach(list []*sequence, err error) []*sequence {
	for _, q := range list {
		s.end(q, err)
	}
	return slices.Delete(list, 0, len(list))
}

func (s *scheduler) endAll(err error) {
	s.running = s.endEach(s.running, err)
	s.waiting = s.endEach(s.waiting, err)
}
