package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv/kvtest"
	"mkbundle/runtime/internal/sample"
)

// together runs requests that all arrive, in order, during one batch. It needs a
// synctest bubble, and returns the batches after that one.
func together(t *testing.T, f *fakeRunner, e *Engine, requests ...Request) [][]backend.Span {
	gate := make(chan struct{})
	f.take()
	f.before = func(*backend.Batch) error { <-gate; return nil }
	results := make([]Result, len(requests))
	var group sync.WaitGroup
	group.Go(func() { generate(t, e, greedy(prompt(255, 1), 0)) })
	for i, r := range requests {
		synctest.Wait()
		group.Go(func() { results[i] = generate(t, e, r) })
	}
	synctest.Wait()
	close(gate)
	group.Wait()
	for i, r := range requests {
		if want := f.expectReply(r); !slices.Equal(results[i].Tokens, want) {
			t.Errorf("request %d: got %v, want %v", i, results[i].Tokens, want)
		}
	}
	return f.take()[1:]
}

func seeded(prompt []int32, tokens int, seed int64) Request {
	r := Request{Prompt: prompt, MaxTokens: tokens, Sampling: sample.Defaults()}
	r.Sampling.Seed, r.Sampling.RepeatPenalty = seed, 1.1
	return r
}

func TestBatchShapes(t *testing.T) {
	for _, c := range []struct {
		name     string
		rows     int
		parallel int
		requests []Request
		want     []string
	}{
		{"a prompt is read in chunks", 64, 0, []Request{greedy(prompt(0, 150), 2)},
			[]string{"0+64/0", "64+64/0", "128+22/1", "150+1/1"}},
		{"a long prompt does not stall a short one", 256, 0, []Request{greedy(prompt(0, 800), 1), greedy(prompt(1, 10), 3)},
			[]string{"0+10/1 0+246/0", "10+1/1 246+21/0", "11+1/1 267+21/0", "288+256/0", "544+256/1"}},
		{"equal prompts are answered in turn", 64, 0, []Request{greedy(prompt(0, 60), 1), greedy(prompt(1, 60), 1), greedy(prompt(2, 60), 1)},
			[]string{"0+60/1 0+3/0 0+1/0", "3+57/1 1+7/0", "8+52/1"}},
		{"short prompts do not starve a long one", 66, 0, []Request{greedy(prompt(0, 100), 1), greedy(prompt(1, 65), 1)},
			[]string{"0+49/0 0+17/0", "49+16/1 17+50/0", "67+33/1"}},
		{"parallel caps the requests", 64, 2, []Request{greedy(prompt(0, 3), 1), greedy(prompt(1, 4), 2), greedy(prompt(2, 5), 1)},
			[]string{"0+3/1 0+4/1", "4+1/1 0+5/1"}},
		{"a common prefix is computed once", 256, 0, []Request{greedy(prompt(0, 100), 2), greedy(prompt(0, 105), 1)},
			[]string{"0+100/1", "100+1/1 100+5/1"}},
		{"one row a batch", 1, 0, []Request{greedy(prompt(0, 2), 1), greedy(prompt(1, 1), 2)},
			[]string{"0+1/0", "1+1/1", "0+1/1", "1+1/1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &fakeRunner{limits: backend.Limits{Rows: c.rows}}
				batches := together(t, f, f.start(t, Options{Parallel: c.parallel}), c.requests...)
				if got := shapes(batches); !slices.Equal(got, c.want) {
					t.Errorf("got  %q\nwant %q", got, c.want)
				}
			})
		})
	}
}

func TestManyRepliesToOneCallerLetAnotherIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeRunner{before: func(*backend.Batch) error { time.Sleep(time.Second); return nil }}
		e := f.start(t, Options{Parallel: 2})
		many := slices.Repeat([]Request{greedy(prompt(0, 5), 10)}, 21)
		var group sync.WaitGroup
		group.Go(func() {
			results, err := e.GenerateAll(t.Context(), many, nil)
			wrong := func(r Result) bool { return !slices.Equal(r.Tokens, f.expectReply(many[0])) }
			if err != nil || slices.ContainsFunc(results, wrong) {
				t.Errorf("got %+v, %v", results, err)
			}
		})
		synctest.Wait()
		if waited := generate(t, e, greedy(prompt(1, 5), 1)).Timings.QueueTime; waited > 10*time.Second {
			t.Errorf("waited for %v, which is more than one reply", waited)
		}
		group.Wait()
	})
}

func TestPreemptedRequestsReplayTheirReplies(t *testing.T) {
	for name, limits := range layouts {
		synctest.Test(t, func(t *testing.T) {
			limits.Pages = 6
			f := &fakeRunner{limits: limits}
			e := f.start(t, Options{})
			together(t, f, e, seeded(prompt(0, 20), 170, 1), seeded(prompt(1, 25), 150, 2), seeded(prompt(2, 10), 100, 3))
			if stats := e.Stats(); stats.Preemptions == 0 || stats.GeneratedTokens != 420 {
				t.Errorf("%s: got %+v", name, stats)
			}
		})
	}
}

// Clients share prefixes, go on from earlier replies and leave early, in a pool
// that holds little more than one of them, and in one that holds them all.
func TestManyClients(t *testing.T) {
	for name, limits := range layouts {
		for _, pages := range []int{9, 90} {
			limits.Rows, limits.Spans, limits.Pages = 24, 6, pages
			f := &fakeRunner{limits: limits}
			f.echo()
			e := f.start(t, Options{Speculate: true})
			var group sync.WaitGroup
			for client := range uint64(12) {
				group.Go(func() { converse(t, f, e, rand.New(rand.NewPCG(client, 0))) })
			}
			group.Wait()
			got := generate(t, e, greedy(prompt(9, min(e.Context(), 288)-1), 1))
			if stats := e.Stats(); len(got.Tokens) != 1 || stats.LivePages != 0 || len(stats.Running) != 0 || stats.CachedTokens == 0 {
				t.Errorf("%s: got %+v and %+v", name, got, stats)
			}
		}
	}
}

func converse(t *testing.T, f *fakeRunner, e *Engine, random *rand.Rand) {
	var tokens []int32
	for range 10 {
		tokens = slices.Concat(tokens[:min(len(tokens), random.IntN(150))], prompt(random.IntN(2), 1+random.IntN(70)))
		r := seeded(tokens, 1+random.IntN(60), random.Int64N(2))
		if random.IntN(2) == 0 {
			r = greedy(tokens, r.MaxTokens)
		}
		patience := random.IntN(200)
		got, err := e.Generate(t.Context(), r, func(Token) error {
			if patience--; patience < 0 {
				return context.Canceled
			}
			return nil
		})
		want := f.expectReply(r)
		if patience < 0 {
			want, err = want[:len(got.Tokens)], nil
		}
		if err != nil || !slices.Equal(got.Tokens, want) {
			t.Errorf("got %v, %v; want %v", got.Tokens, err, want)
		}
		tokens = append(tokens, got.Tokens...)
	}
}

func TestTheRowsBesideRepliesFollowTheMachinesSpeed(t *testing.T) {
	for rowTime, want := range map[time.Duration]int{time.Millisecond: 251, 5 * time.Millisecond: 51, time.Second: 21} {
		synctest.Test(t, func(t *testing.T) {
			f := &fakeRunner{limits: backend.Limits{Rows: 512, Pages: 100}}
			f.before = func(b *backend.Batch) error { time.Sleep(time.Duration(len(b.Tokens)) * rowTime); return nil }
			if _, err := f.start(t, Options{}).GenerateAll(t.Context(), []Request{greedy(prompt(0, 2000), 1), greedy(prompt(1, 5), 2)}, nil); err != nil {
				t.Fatal(err)
			}
			if got := f.take()[1][1].Rows; got != want {
				t.Errorf("at %v a row, got %d prompt rows beside a reply, want %d", rowTime, got, want)
			}
		})
	}
}

func TestCancellingDuringThePromptFreesThePages(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f := &fakeRunner{limits: backend.Limits{Pages: 10}, before: func(*backend.Batch) error { cancel(); return nil }}
	e := f.start(t, Options{})
	if _, err := e.Generate(ctx, greedy(prompt(0, 320), 1), nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	generate(t, e, greedy(prompt(1, 319), 1))
	if got := shapes(f.take()); len(got) != 6 || got[1] != "0+64/0" {
		t.Errorf("ran %q", got)
	}
}

func TestASlowReaderStallsNobody(t *testing.T) {
	e := (&fakeRunner{}).start(t, Options{Parallel: 1})
	var other Result
	slow, err := e.Generate(t.Context(), greedy(prompt(0, 5), 500), func(Token) error {
		if other.Finish == 0 {
			other = generate(t, e, greedy(prompt(1, 5), 5))
		}
		return nil
	})
	if err != nil || len(slow.Tokens) != 500 || len(other.Tokens) != 5 {
		t.Errorf("got %d and %d tokens, %v", len(slow.Tokens), len(other.Tokens), err)
	}
}

func TestAFullQueueRefusesAndCloseEndsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		f := &fakeRunner{before: func(*backend.Batch) error { <-gate; return nil }}
		e := f.start(t, Options{Parallel: 1})
		expect := func(want error) {
			if _, err := e.Generate(t.Context(), greedy(prompt(0, 5), 5), nil); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		var group sync.WaitGroup
		for range 1 + MaxWaiting {
			group.Go(func() { expect(ErrClosed) })
		}
		synctest.Wait()
		expect(ErrBusy)
		group.Go(e.Close)
		synctest.Wait()
		close(gate)
		group.Wait()
		expect(ErrClosed)
	})
}

func TestAFailedBatchEmptiesTheCache(t *testing.T) {
	broken := errors.New("device lost")
	f := &fakeRunner{}
	f.before = func(b *backend.Batch) error {
		if b.Spans[0].Start == 50 {
			f.Model = kvtest.New(f.limits)
			return broken
		}
		return nil
	}
	e := f.start(t, Options{})
	if _, err := e.Generate(t.Context(), greedy(prompt(0, 45), 10), nil); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	r := greedy(prompt(0, 45), 3)
	if got := generate(t, e, r); !slices.Equal(got.Tokens, f.expectReply(r)) {
		t.Errorf("got %v, want %v", got.Tokens, f.expectReply(r))
	}
}
