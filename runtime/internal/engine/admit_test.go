package engine

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
)

// Each batch takes a second of the bubble's time.
func TestSmallRequestsPassALargeOneWithoutStarvingIt(t *testing.T) {
	for name, limits := range layouts {
		synctest.Test(t, func(t *testing.T) {
			limits.Pages = 16
			f := &fakeRunner{limits: limits, before: func(*backend.Batch) error { time.Sleep(time.Second); return nil }}
			e := f.start(t, Options{})
			var group sync.WaitGroup
			expect := func(r Request, longestWait time.Duration) {
				group.Go(func() {
					if got := generate(t, e, r); got.Timings.QueueTime > longestWait || !slices.Equal(got.Tokens, f.expectReply(r)) {
						t.Errorf("%s: a prompt of %d tokens waited %v, and got %v", name, len(r.Prompt), got.Timings.QueueTime, got.Tokens)
					}
				})
				time.Sleep(1500 * time.Millisecond)
			}
			expect(greedy(prompt(0, 40), 100), 0)
			expect(greedy(prompt(1, e.Context()-10), 5), 100*time.Second) // until the first has ended, and no longer
			expect(greedy(prompt(2, 4), 4), time.Second)
			expect(greedy(prompt(3, 4), 300), time.Second) // which would outlast the first
			for kind := range 20 {
				expect(greedy(prompt(4+kind, 4), 2), time.Second)
			}
			group.Wait()
		})
	}
}

func TestEveryQueuedReplyCountsAsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeRunner{before: func(*backend.Batch) error { time.Sleep(time.Second); return nil }}
		e := f.start(t, Options{Parallel: 2})
		ctx, cancel := context.WithCancel(t.Context())
		var group sync.WaitGroup
		for range 2 {
			group.Go(func() { _, _ = e.GenerateAll(ctx, slices.Repeat([]Request{greedy(prompt(0, 5), 10)}, 25), nil) })
			synctest.Wait()
		}
		for _, want := range []int{48, 46, 44} {
			if got := e.Stats(); got.Waiting != want || len(got.Running) != 2 {
				t.Errorf("got %+v, want %d waiting", got, want)
			}
			time.Sleep(10*time.Second + time.Millisecond)
		}
		cancel()
		group.Wait()
		time.Sleep(2 * time.Second)
		if got := e.Stats().Waiting; got != 0 {
			t.Errorf("%d are waiting after all have left", got)
		}
	})
}
