package pool

import (
	"sync/atomic"
	"time"
)

// slice is how long a holder keeps the pool while another waits for it.
const slice = 20 * time.Millisecond

// Turns lets several goroutines share a pool in time slices, first come first
// served. So one model's short batch does not wait for all of another's long one.
type Turns struct {
	held    chan struct{}
	waiting atomic.Int32
	// contended is when the holder first saw another waiting, or zero.
	contended time.Time
}

// NewTurns returns turns that nobody holds.
func NewTurns() *Turns { return &Turns{held: make(chan struct{}, 1)} }

// Take waits for the caller's turn.
func (t *Turns) Take() {
	t.waiting.Add(1)
	t.held <- struct{}{}
	t.waiting.Add(-1)
	t.contended = time.Time{}
}

// Give ends the caller's turn.
func (t *Turns) Give() { <-t.held }

// Offer is for the holder to call between jobs. Once its slice is over, it lets those that wait go first.
func (t *Turns) Offer() {
	switch {
	case t.waiting.Load() == 0:
	case t.contended.IsZero():
		t.contended = time.Now()
	case time.Since(t.contended) > slice:
		t.Give()
		t.Take()
	}
}
