package engine

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
)

func TestEvaluateVisitsEachPositionInOrder(t *testing.T) {
	f := &fakeRunner{limits: backend.Limits{Outputs: 20}}
	e := f.start(t, Options{})
	tokens := prompt(0, 130)
	generate(t, e, greedy(tokens, 1))
	f.take()

	next := 80
	err := e.Evaluate(t.Context(), tokens, next, func(position int, logits []float32) {
		if position != next || !slices.Equal(logits, f.expectLogits(tokens[:position+1])) {
			t.Errorf("position %d has the wrong logits, or is not %d", position, next)
		}
		next++
	})
	want := []string{"0+64/0", "64+36/20", "100+20/20", "120+10/10"}
	if got := shapes(f.take()); err != nil || next != len(tokens) || !slices.Equal(got, want) {
		t.Errorf("got %v after position %d, in %q; want %q", err, next, got, want)
	}
}

// Each batch takes a second on synctest's clock, so a duration counts batches.
func TestBenchTimesOnlyItsOwnTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeRunner{before: func(*backend.Batch) error { time.Sleep(time.Second); return nil }}
		e := f.start(t, Options{Context: 200})
		for _, c := range []struct {
			trial Trial
			timed time.Duration
			want  []string
		}{
			{Trial{Prompt: 100}, 2, []string{"0+64/0", "64+36/1"}},
			{Trial{Prompt: 100}, 2, []string{"0+64/0", "64+36/1"}},
			{Trial{Generate: 3}, 3, []string{"0+1/1", "1+1/1", "2+1/1"}},
			{Trial{Depth: 70, Generate: 2}, 2, []string{"0+64/0", "64+6/1", "70+1/1", "71+1/1"}},
			{Trial{Depth: 70, Prompt: 64}, 1, []string{"69+1/1", "70+64/1"}},
		} {
			elapsed, err := e.Bench(t.Context(), c.trial)
			if got := shapes(f.take()); err != nil || elapsed != c.timed*time.Second || !slices.Equal(got, c.want) {
				t.Errorf("%+v: got %v, %v in %q; want %d batches timed of %q", c.trial, elapsed, err, got, c.timed, c.want)
			}
		}
		if _, err := e.Bench(t.Context(), Trial{Depth: 150, Prompt: 51}); !errors.As(err, new(*ContextError)) {
			t.Errorf("got %v, want a ContextError", err)
		}
	})
}
