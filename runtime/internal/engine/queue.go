package engine

import (
	"context"
	"sync"
	"time"
)

// MaxWaiting is how many requests may wait for their turn before ErrBusy.
const MaxWaiting = 256

// A queue is where callers meet the goroutine that runs the scheduler.
type queue struct {
	capacity int // of requests, running and waiting
	wake     chan struct{}
	stopped  chan struct{}

	mutex   sync.Mutex
	arrived []*sequence
	errands []func(*scheduler)
	active  int
	closed  bool
	stats   Stats
}

func newQueue(parallel int) *queue {
	return &queue{capacity: parallel + MaxWaiting, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// serve runs the scheduler until close, and sleeps while it has nothing to do.
func (u *queue) serve(s *scheduler) {
	defer close(u.stopped)
	s.later = func(errand func(*scheduler)) { _ = u.later(errand) } // Closing has ended all that waited for it.
	for {
		u.mutex.Lock()
		s.enqueue(u.arrived...)
		u.stats.Waiting += countReplies(u.arrived)
		clear(u.arrived)
		u.arrived = u.arrived[:0]
		errands, closed := u.errands, u.closed
		u.errands = nil
		u.mutex.Unlock()

		s.dropCancelled()
		for _, errand := range errands {
			errand(s)
		}
		if closed {
			s.endAll(ErrClosed)
			return
		}
		if !s.step() {
			<-u.wake
		}
	}
}

func (u *queue) close() {
	u.mutex.Lock()
	u.closed = true
	u.mutex.Unlock()
	signal(u.wake)
	<-u.stopped
}

// enter takes places for that many requests, until leave gives them back.
func (u *queue) enter(requests int) error {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	switch {
	case requests > u.capacity:
		return invalid("%d replies were asked for at once; the limit is %d", requests, u.capacity)
	case u.active+requests > u.capacity:
		return ErrBusy
	}
	u.active += requests
	return nil
}

func (u *queue) leave(requests int) {
	u.mutex.Lock()
	u.active -= requests
	u.mutex.Unlock()
}

// post runs add under the lock and wakes the scheduler, unless it has been closed.
func (u *queue) post(add func()) error {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.closed {
		return ErrClosed
	}
	add()
	signal(u.wake)
	return nil
}

// submit hands sequences to the scheduler, which will call the onEnd of each.
func (u *queue) submit(ctx context.Context, sequences ...*sequence) error {
	now := time.Now()
	for _, q := range sequences {
		q.ctx, q.arrived = ctx, now
	}
	return u.post(func() { u.arrived = append(u.arrived, sequences...) })
}

// run submits a sequence and waits until the scheduler has let go of it.
func (u *queue) run(ctx context.Context, q *sequence) error {
	if err := u.enter(1); err != nil {
		return err
	}
	defer u.leave(1)
	ended := make(chan error, 1)
	q.onEnd = func(err error) { ended <- err }
	if err := u.submit(ctx, q); err != nil {
		return err
	}
	return <-ended
}

// later has an errand run on the scheduler's goroutine, between two batches.
func (u *queue) later(errand func(*scheduler)) error {
	return u.post(func() { u.errands = append(u.errands, errand) })
}

// between is later, and waits for the errand.
func (u *queue) between(errand func(*scheduler) error) error {
	ended := make(chan error, 1)
	if err := u.later(func(s *scheduler) { ended <- errand(s) }); err != nil {
		return err
	}
	return <-ended
}

// signal wakes the receiver of a channel of capacity one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
