package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"mkbundle/runtime/internal/op"
)

// A fakePicture feeds its rows as numbers, which fakeRunner adds to their tokens.
type fakePicture struct {
	id, rows int
	encoded  atomic.Int32
	// before, unless nil, runs ahead of each encoding.
	before func() error
}

func (p *fakePicture) Digest(context.Context) ([32]byte, error) { return [32]byte{byte(p.id)}, nil }

func (p *fakePicture) Rows(_ context.Context, progress func(float64)) (rows []float32, err error) {
	p.encoded.Add(1)
	progress(0.5)
	if p.before != nil {
		err = p.before()
	}
	for i := range p.rows {
		rows = append(rows, float32(p.id*1000+i))
	}
	return rows, err
}

// about asks a question about pictures, each of which has a marker at either end.
func about(question int, whole bool, pictures ...*fakePicture) Request {
	r := greedy(prompt(0, 5), 6)
	for _, p := range pictures {
		start := len(r.Prompt)
		r.Prompt = append(r.Prompt, make([]int32, p.rows+2)...)
		r.Pieces = append(r.Pieces, Piece{start, len(r.Prompt), []Block{{Start: start + 1, Rows: p.rows, Whole: whole}}, p})
	}
	r.Prompt = append(r.Prompt, prompt(question, 20)...)
	return r
}

// expectSight is expectReply for a request from about.
func (f *fakeRunner) expectSight(r Request) []int32 {
	tokens := slices.Clone(r.Prompt)
	for _, p := range r.Pieces {
		for i := range p.Blocks[0].Rows {
			tokens[p.Blocks[0].Start+i] += int32(p.Source.(*fakePicture).id*1000 + i)
		}
	}
	for range r.MaxTokens {
		logits := f.expectLogits(tokens)[:fakeTokens]
		tokens = append(tokens, int32(slices.Index(logits, slices.Max(logits))))
	}
	return tokens[len(r.Prompt):]
}

func (f *fakeRunner) checkSight(t *testing.T, e *Engine, r Request) Timings {
	t.Helper()
	got := generate(t, e, r)
	if want := f.expectSight(r); !slices.Equal(got.Tokens, want) {
		t.Errorf("got %v, want %v", got.Tokens, want)
	}
	return got.Timings
}

func TestTheCacheKnowsAPictureByItsDigest(t *testing.T) {
	for name, limits := range layouts {
		t.Run(name, func(t *testing.T) {
			f := &fakeRunner{limits: limits}
			e := f.start(t, Options{Fed: 1})
			first, same, other := &fakePicture{id: 1, rows: 100}, &fakePicture{id: 1, rows: 100}, &fakePicture{id: 2, rows: 100}
			f.checkSight(t, e, about(1, false, first))
			if cached := f.checkSight(t, e, about(2, false, same)).Cached; cached != 107 || same.encoded.Load() > 0 {
				t.Errorf("another question reused %d tokens, and encoded the picture %d times", cached, same.encoded.Load())
			}
			if cached := f.checkSight(t, e, about(2, false, other)).Cached; cached > 5 {
				t.Errorf("another picture reused %d tokens", cached)
			}

			var saved bytes.Buffer
			again := (&fakeRunner{limits: limits}).start(t, Options{Fed: 1})
			err := e.SaveState(&saved, StateKey{})
			if _, loadErr := again.LoadState(&saved, StateKey{}); err != nil || loadErr != nil {
				t.Fatal(err, loadErr)
			}
			if f.checkSight(t, again, about(3, false, other)); other.encoded.Load() != 1 {
				t.Error("a saved picture was encoded again")
			}
		})
	}
}

func TestAPictureIsNotResumedPartway(t *testing.T) {
	f := &fakeRunner{}
	e := f.start(t, Options{Fed: 1})
	r := about(1, true, &fakePicture{id: 1, rows: 40})
	r.Prompt = r.Prompt[:r.Pieces[0].End] // Its last row is computed again for the logits.
	f.checkSight(t, e, r)
	if cached := f.checkSight(t, e, r).Cached; cached != 5 {
		t.Errorf("reused %d tokens, want the 5 before the picture", cached)
	}
}

func TestWholeBlocksAreNeverCut(t *testing.T) {
	f := &fakeRunner{}
	f.limits.Pages = 14 // too few for all, so that some are preempted
	e := f.start(t, Options{Fed: 1})
	var group sync.WaitGroup
	for i := range 12 {
		r := about(i, true, &fakePicture{id: i, rows: 64}, &fakePicture{id: 20, rows: 50})
		r.MaxTokens = 30
		group.Go(func() { f.checkSight(t, e, r) })
		group.Go(func() { f.checkSight(t, e, about(i, false)) })
	}
	group.Wait()
	wholes := 0
	for _, span := range slices.Concat(f.take()...) {
		if span.Whole {
			wholes++
			if got := [2]int{span.Start, span.Rows}; got != [2]int{6, 64} && got != [2]int{72, 50} {
				t.Errorf("a whole span has %d rows from %d", span.Rows, span.Start)
			}
		}
	}
	if wholes < 24 {
		t.Errorf("only %d of 24 blocks ran whole", wholes)
	}
}

func TestOthersGoOnDuringAnEncoding(t *testing.T) {
	f := &fakeRunner{}
	e := f.start(t, Options{Fed: 1, Parallel: 1})
	told := make(chan struct{})
	r := about(1, false, &fakePicture{id: 1, rows: 9, before: func() error {
		<-told
		f.checkSight(t, e, about(2, false))
		return nil
	}})
	r.Progress = func(p Progress) {
		if p.Encoding && p.Encoded == 0.5 {
			close(told)
		}
	}
	f.checkSight(t, e, r)
}

func TestAGridHasOneBasePosition(t *testing.T) {
	f := &fakeRunner{}
	r := about(1, false, &fakePicture{id: 1, rows: 6})
	r.Pieces[0].Blocks[0].Columns, r.Prompt, r.MaxTokens = 2, r.Prompt[:13], 2
	generate(t, f.start(t, Options{Fed: 1}), r)
	batches := f.take()
	got := append(batches[0][0].Positions[5:], batches[1][0].Positions...)
	want := []op.Position{{Base: 5}, {Base: 6}, {Base: 6, Column: 1}, {Base: 6, Row: 1}, {Base: 6, Row: 1, Column: 1},
		{Base: 6, Row: 2}, {Base: 6, Row: 2, Column: 1}, {Base: 9}, {Base: 10}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadPiecesFailTheirRequestAlone(t *testing.T) {
	f, broken := &fakeRunner{}, errors.New("broken")
	e := f.start(t, Options{Fed: 1})
	if _, err := e.Generate(t.Context(), about(1, false, &fakePicture{rows: 3, before: func() error { return broken }}), nil); !errors.Is(err, broken) {
		t.Errorf("got %v, want the source's error", err)
	}
	outside, scored := about(1, false, &fakePicture{rows: 3}), about(1, false, &fakePicture{rows: 3})
	outside.Prompt, scored.Scored = outside.Prompt[:7], func([]Token) {}
	for i, r := range []Request{outside, scored, about(1, true, &fakePicture{rows: 65})} {
		if _, refused := errors.AsType[*RequestError](e.Check(&r)); !refused {
			t.Errorf("request %d was not refused", i)
		}
	}
	f.checkSight(t, e, about(1, false, &fakePicture{rows: 3}))
}
