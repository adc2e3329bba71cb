package engine

import (
	"fmt"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv"
	"mkbundle/runtime/internal/op"
)

// A scheduler decides what each batch computes. Every running sequence holds pages
// for all the tokens that it has so far, and but for seatWhole has a span in every batch.
type scheduler struct {
	runner  Runner
	limits  backend.Limits
	options Options
	pool    *kv.Pool
	pace    pace
	drafter *drafter // may be nil

	// Both are oldest first. The oldest running sequence is never preempted, and
	// the pool holds any one sequence, so there is always progress.
	running, waiting []*sequence
	tickets          int
	ended            []*sequence // and not yet told
	latest           []int32     // the keys of the last to end that others may reuse

	order []*sequence // running, as the batch has them
	turns []turn
	batch backend.Batch
	// The batch's positions and fed rows, and the logits and any hidden rows as the runner takes them.
	positions []op.Position
	fed       []float32
	out       [][]float32
	// abandoned is set once a backend has been told that nobody waits for the batch.
	abandoned bool

	stats   Stats
	publish func(*Stats)
	// later runs an errand between two batches. Any goroutine may call it.
	later func(func(*scheduler))
}

func newScheduler(runner Runner, o Options, tokens int, publish func(*Stats)) *scheduler {
	limits := runner.Limits()
	s := &scheduler{runner: runner, limits: limits, options: o, pool: kv.NewPool(limits), pace: newPace(), publish: publish}
	s.batch.Abandoned, s.out = s.allLeft, make([][]float32, 1, 2)
	if o.Drafter != nil {
		s.drafter = newDrafter(o.Drafter, limits, tokens)
	}
	s.stats = Stats{Parallel: o.Parallel, Pages: limits.Pages}
	s.report()
	return s
}

// step runs one batch, or reports that there is nothing to do.
func (s *scheduler) step() bool {
	s.batch.Copies, s.batch.WindowCopies = s.batch.Copies[:0], s.batch.WindowCopies[:0]
	s.reserve()
	s.admit()
	s.report()
	if len(s.running) == 0 {
		return false
	}
	s.shareRows()
	switch elapsed, err := s.run(); {
	case err != nil:
		s.fail(err)
	case s.abandoned:
		for _, q := range s.running {
			q.cache.Abandon()
		}
		s.dropCancelled()
	default:
		s.pace.observe(&s.batch, elapsed)
		if err := s.deliver(); err != nil {
			s.fail(err)
		}
	}
	s.stats.Steps++
	s.report()
	return true
}

// run adds guesses to the rows that are shared out, and computes the batch.
func (s *scheduler) run() (time.Duration, error) {
	if err := s.chooseDrafts(); err != nil {
		return 0, err
	}
	s.fillBatch()
	start := time.Now()
	s.abandoned = false
	if err := s.runner.Run(&s.batch, s.feed(), s.out); err != nil {
		return 0, fmt.Errorf("running the model: %w", err)
	}
	return time.Since(start), nil
}

// allLeft reports whether every client of the batch in flight has gone.
func (s *scheduler) allLeft() bool {
	s.abandoned = !slices.ContainsFunc(s.running, func(q *sequence) bool { return q.ctx.Err() == nil })
	return s.abandoned
}

// reserve finds pages for the tokens that the last step added, taking them from
// the youngest sequences if it must. Those wait, and replay what they have lost.
func (s *scheduler) reserve() {
	for i := 0; i < len(s.running); {
		if q := s.running[i]; q.cache.Reserve(len(q.tokens)) {
			i++
			continue
		}
		s.preemptYoungest()
	}
}

func (s *scheduler) end(q *sequence, err error) {
	if q.cache != nil {
		if q.share > 0 {
			s.latest = q.keys()
		}
		q.cache.Close()
		q.cache = nil
	}
	if next := q.successor; next != nil && err == nil {
		next.ctx, next.arrived, next.behind = q.ctx, q.arrived, q.behind-1
		s.enqueue(next)
	}
	q.err = err
	s.ended = append(s.ended, q)
}

func (s *scheduler) dropCancelled() {
	cancelled := func(q *sequence) bool {
		err := q.ctx.Err()
		if err != nil {
			s.end(q, err)
		}
		return err != nil
	}
	s.running = slices.DeleteFunc(s.running, cancelled)
	s.waiting = slices.DeleteFunc(s.waiting, cancelled)
}

// fail ends the running sequences. Nothing says what the pages hold now, so the
// cache starts again.
func (s *scheduler) fail(err error) {
	for _, q := range s.running {
		q.cache = nil
		s.end(q, err)
	}
	s.running, s.pool = nil, kv.NewPool(s.limits)
}

func (s *scheduler) endAll(err error) {
	for _, q := range slices.Concat(s.running, s.waiting) {
		s.end(q, err)
	}
	s.running, s.waiting = nil, nil
	s.report()
}
