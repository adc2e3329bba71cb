package engine

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv/kvtest"
	"mkbundle/runtime/internal/model"
)

var draftKinds = map[string]model.Draft{
	"small model": {Cached: true, Widths: []int{1}, Vocab: fakeLogits},
	"head":        {Cached: true, Hidden: 1, Widths: []int{1}, Vocab: fakeLogits},
	"assistant":   {Hidden: 1, Widths: []int{1, 1}, Vocab: fakeLogits},
}

// markPositions writes hidden rows, for all of a batch's rows or the selected ones. Each is the next position.
func markPositions(hidden []float32, b *backend.Batch) {
	all := len(hidden) == len(b.Tokens)
	for _, s := range b.Spans {
		for place := s.Start; place < s.End(); place++ {
			if all || place >= s.End()-s.Outputs {
				hidden[0], hidden = float32(s.Position(place).Base+1), hidden[1:]
			}
		}
	}
}

// textAt is what the model says at a position. No two tokens follow one another twice, so prompt lookup finds nothing.
func textAt(position int) int32 { return int32(kvtest.Mix(uint64(position), 5) % 256) }

func textUpTo(end int) (tokens []int32) {
	for position := range end {
		tokens = append(tokens, textAt(position))
	}
	return tokens
}

// A fakeDrafter guesses that share of the text's tokens, but only while its cache holds the text.
type fakeDrafter struct {
	model.Draft
	share  float64
	cost   time.Duration
	runner *fakeRunner
	cache  *kvtest.Model
	steps  [model.DraftCommonLogits + 1]int
}

func (d *fakeDrafter) runPass(pass int, b *backend.Batch, in, out [][]float32) error {
	d.steps[pass]++
	if err := b.Check(d.runner.limits); err != nil {
		return err
	}
	if pass != model.DraftBody {
		time.Sleep(d.cost)
		clear(out[0])
		for i, position := range in[0] {
			token := textAt(int(position))
			if float64(kvtest.Mix(uint64(position), 9)%1000) >= 1000*d.share {
				token++
			}
			width := len(out[0]) / len(in[0])
			out[0][i*width+int(token)%width] = 20
		}
		return nil
	}
	if d.Cached {
		return d.readIntoCache(b, in, out[0])
	}
	// All steps of an assistant have one position, so it counts them in its rows.
	for i, s := range b.Spans {
		if step := in[0][i] - float32(s.Positions[0].Base); step < 0 || step >= MaxDraft || int(s.Positions[0].Base) != s.End() {
			return fmt.Errorf("%+v is fed the row before %v", s, in[0][i])
		}
		out[0][i], out[1][i] = in[0][i]+1, in[0][i]+1
	}
	return nil
}

// readIntoCache gives a row the next position, or its negative if the cache does not hold the text.
func (d *fakeDrafter) readIntoCache(b *backend.Batch, in [][]float32, out []float32) error {
	row := 0
	for _, s := range b.Spans {
		for i := range s.Rows * d.Hidden {
			// Only after a cached prefix may the row before be missing.
			if fed := max(in[0][row], -in[0][row]); fed != float32(s.Start+i) && (i > 0 || fed != 0) {
				return fmt.Errorf("position %d is fed the row before %v", s.Start+i, fed)
			}
			row++
		}
	}
	if d.cache == nil {
		d.cache = kvtest.New(backend.Limits{Pages: d.runner.limits.Pages})
	}
	d.cache.Compute(b, func(position int, hash uint64) {
		if out[0] = float32(position + 1); hash != kvtest.Hash(textUpTo(position+1)) {
			out[0] = -out[0]
		}
		out = out[1:]
	})
	return nil
}

// start gives a row of the model a millisecond, and each further one a tenth of that.
func (d *fakeDrafter) start(t *testing.T, l backend.Limits) *Engine {
	if l.Slots > 0 {
		l.Snapshots = backend.MaxSnapshots
	}
	d.runner = &fakeRunner{limits: l, adjust: func(position int, logits []float32) { logits[textAt(position+1)] = 100 }}
	d.runner.before = func(b *backend.Batch) error {
		time.Sleep(time.Duration(9+len(b.Tokens)) * time.Millisecond / 10)
		return nil
	}
	return d.runner.start(t, Options{Speculate: true, Drafter: &Drafter{d.Draft, d.runPass}})
}

func eachDraftKind(t *testing.T, test func(*testing.T, model.Draft, backend.Limits)) {
	for kind, draft := range draftKinds {
		for layout, limits := range layouts {
			t.Run(kind+"/"+layout, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, draft, limits) }) })
		}
	}
}

func sayText(t *testing.T, e *Engine, prompt, tokens int) Timings {
	got := generate(t, e, greedy(textUpTo(prompt), tokens))
	if !slices.Equal(got.Tokens, textUpTo(prompt + tokens)[prompt:]) {
		t.Errorf("after %d tokens, the reply is not the text", prompt)
	}
	return got.Timings
}

// A perfect drafter's guess is wrong only if its cache is. The later prompts begin inside the first one's pages.
func TestADrafterFollowsSequencesThroughTheCache(t *testing.T) {
	eachDraftKind(t, func(t *testing.T, draft model.Draft, limits backend.Limits) {
		e := (&fakeDrafter{Draft: draft, share: 1, cost: 50 * time.Microsecond}).start(t, limits)
		check := func(prompt int) {
			if got := sayText(t, e, prompt, 70); got.Accepted < 20 || got.Accepted != got.Drafted {
				t.Errorf("after %d tokens: %+v", prompt, got)
			}
		}
		check(150)
		check(220)
		var clients sync.WaitGroup
		for _, prompt := range []int{1, 180, 300} {
			clients.Go(func() { check(prompt) })
		}
		clients.Wait()
	})
}

func TestADrafterPaysOrRests(t *testing.T) {
	eachDraftKind(t, func(t *testing.T, draft model.Draft, limits backend.Limits) {
		for _, c := range []struct{ share, cost, least float64 }{{0.8, 0.08, 1.7}, {0, 0.08, 0.97}, {0.3, 0.4, 0.97}, {1, 2, 0.97}} {
			const tokens = 1500
			e := (&fakeDrafter{Draft: draft, share: c.share, cost: time.Duration(c.cost * float64(time.Millisecond))}).start(t, limits)
			speedup := tokens / sayText(t, e, 10, tokens).GenerateTime.Seconds() / 1000
			if t.Logf("%+v: %.3f", c, speedup); !(speedup >= c.least) {
				t.Fail()
			}
		}
	})
}

func TestADrafterKeepsToCommonTokensWhileTheReplyDoes(t *testing.T) {
	for common, want := range map[int]int{250: model.DraftCommonLogits, 100: model.DraftLogits} {
		synctest.Test(t, func(t *testing.T) {
			d := &fakeDrafter{Draft: draftKinds["head"], share: 1}
			d.Common = common
			sayText(t, d.start(t, layouts["full"]), 10, 500)
			if 10*d.steps[want] < 8*(d.steps[model.DraftLogits]+d.steps[model.DraftCommonLogits]) {
				t.Errorf("with %d common tokens, the passes ran %v times", common, d.steps)
			}
		})
	}
}
