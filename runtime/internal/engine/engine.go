// Package engine turns requests into batches and batches into tokens.
//
// One goroutine owns the runner and the pool of KV pages. At every step it gives
// each running sequence a span of one shared batch, so requests join and leave
// between steps, and a long prompt is read in chunks beside the others' replies.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/sample"
)

// MaxWaiting is how many requests may wait for their turn before ErrBusy.
const MaxWaiting = 256

// A Runner computes batches. logits has a row for each output of the batch.
type Runner interface {
	Limits() backend.Limits
	Run(b *backend.Batch, logits []float32) error
}

// A Vocabulary gives tokens their meaning.
type Vocabulary interface {
	Size() int
	// Piece returns the bytes that the token adds to a reply.
	Piece(token int32) string
	IsEndOfGeneration(token int32) bool
}

// Options configure an engine.
type Options struct {
	// Logits is the length of a row of logits. Models pad it beyond the
	// vocabulary, and the padding is never sampled. Zero is the vocabulary's size.
	Logits int
	// Context is the longest sequence, in tokens. Zero is the whole pool.
	Context int
	// Parallel caps the requests that run at once. Zero is all that a batch holds.
	Parallel int
	// Suppress lists tokens that are never sampled.
	Suppress []int32
}

// An Engine serves requests from any number of goroutines.
type Engine struct {
	vocabulary Vocabulary
	tokens     int // valid tokens are below this
	context    int
	capacity   int // of requests, running and waiting
	suppressed []sample.Bias
	endings    func() []sample.Bias // bans the tokens that end a reply
	sampler    sample.Sampler       // for the loop's goroutine only

	wake    chan struct{}
	stopped chan struct{}

	mutex   sync.Mutex
	arrived []*sequence
	active  int
	closed  bool
}

// New starts an engine, which has the runner to itself until Close.
func New(runner Runner, vocabulary Vocabulary, o Options) (*Engine, error) {
	limits := runner.Limits()
	parallel := min(cmp.Or(o.Parallel, limits.Spans), limits.Spans, limits.Rows, limits.Outputs)
	width := cmp.Or(o.Logits, vocabulary.Size())
	if parallel < 1 || limits.Pages < 1 || width < 1 || o.Context < 0 {
		return nil, fmt.Errorf("no request can run with limits %+v, %d in parallel, %d logits and a context of %d", limits, o.Parallel, width, o.Context)
	}
	pool := limits.Pages * backend.PageTokens
	e := &Engine{
		vocabulary: vocabulary,
		tokens:     min(width, vocabulary.Size()),
		context:    min(cmp.Or(o.Context, pool), pool),
		capacity:   parallel + MaxWaiting,
		wake:       make(chan struct{}, 1),
		stopped:    make(chan struct{}),
	}
	for _, token := range o.Suppress {
		if token >= 0 && int(token) < e.tokens {
			e.suppressed = append(e.suppressed, sample.Ban(token))
		}
	}
	e.endings = sync.OnceValue(func() (bans []sample.Bias) {
		for token := range int32(e.tokens) {
			if vocabulary.IsEndOfGeneration(token) {
				bans = append(bans, sample.Ban(token))
			}
		}
		return bans
	})
	go e.loop(newScheduler(runner, parallel, width, e.leave))
	return e, nil
}

// Context returns the most tokens that a prompt and its reply can have together.
func (e *Engine) Context() int { return e.context }

// Close waits for the batch in flight, and ends all requests with ErrClosed.
func (e *Engine) Close() {
	e.mutex.Lock()
	e.closed = true
	e.mutex.Unlock()
	signal(e.wake)
	<-e.stopped
}

func (e *Engine) loop(s *scheduler) {
	defer close(e.stopped)
	for {
		e.mutex.Lock()
		s.waiting = append(s.waiting, e.arrived...)
		clear(e.arrived)
		e.arrived = e.arrived[:0]
		closed := e.closed
		e.mutex.Unlock()

		if closed {
			s.endAll(ErrClosed)
			return
		}
		if !s.step() {
			<-e.wake
		}
	}
}

// submit queues a sequence. Its done channel is closed when it has ended.
func (e *Engine) submit(ctx context.Context, q *sequence) error {
	q.ctx, q.done = ctx, make(chan struct{})
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch {
	case e.closed:
		return ErrClosed
	case e.active >= e.capacity:
		return ErrBusy
	}
	e.active++
	e.arrived = append(e.arrived, q)
	signal(e.wake)
	return nil
}

// run submits a sequence and waits until the loop has let go of it.
func (e *Engine) run(ctx context.Context, q *sequence) error {
	if err := e.submit(ctx, q); err != nil {
		return err
	}
	<-q.done
	return q.err
}

func (e *Engine) leave() {
	e.mutex.Lock()
	e.active--
	e.mutex.Unlock()
}

// signal wakes the receiver of a channel of capacity one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
