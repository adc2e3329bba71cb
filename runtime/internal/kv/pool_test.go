package kv

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/backend"
)

func TestReuseIsTokenExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(backend.Limits{Pages: retainMinimum}) // never full here, so nothing is forgotten
		var served [][]int32
		for range 6 {
			tokens := make([]int32, rapid.IntRange(1, 4*pageTokens).Draw(t, "length"))
			tokens[rapid.IntRange(0, len(tokens)-1).Draw(t, "odd one")] = 1
			want := 0
			for _, old := range served {
				want = max(want, CommonPrefix(old, tokens[:len(tokens)-1]))
			}
			if got := m.serve(t, tokens); got != want {
				t.Fatalf("reused %d tokens, want %d", got, want)
			}
			served = append(served, tokens)
		}
	})
}

func text(token int32, length int) []int32 { return slices.Repeat([]int32{token}, length) }

func TestTheLeastRecentlyUsedTailIsRecycledFirst(t *testing.T) {
	m := newMachine(backend.Limits{Pages: 5})
	m.serve(t, text(1, 60))
	m.serve(t, text(2, 60))
	m.serve(t, text(1, 61))
	m.serve(t, text(3, 60))
	for token, want := range map[int32]int{1: 61, 2: pageTokens, 3: 60} {
		if got := m.Reusable(text(token, 64)); got != want {
			t.Errorf("%d tokens of text %d are cached, want %d", got, token, want)
		}
	}
}

func TestAChatGoesOnInPlace(t *testing.T) {
	m := newMachine(backend.Limits{Pages: 100})
	for length := 10; length <= 200; length += 10 {
		m.serve(t, text(1, length))
	}
	if want := backend.PagesFor(200); len(m.pages) != want {
		t.Errorf("used %d pages, want %d", len(m.pages), want)
	}
}

func TestOldPromptsDoNotFillABigPool(t *testing.T) {
	const pages = 20
	m := newMachine(backend.Limits{Pages: 4096})
	for token := range int32(100) {
		m.serve(t, text(token, pages*pageTokens))
	}
	if len(m.pages) != retainFactor*pages {
		t.Errorf("used %d pages, want %d", len(m.pages), retainFactor*pages)
	}
}

func TestTheLowestFreePageIsTaken(t *testing.T) {
	m := newMachine(backend.Limits{Pages: 10})
	a, b, c := m.open(text(1, 40), 0), m.open(text(2, 40), 0), m.open(text(3, 40), 0)
	a.Close()
	c.Close()
	b.Reserve(5 * pageTokens)
	if want := []int32{2, 3, 0, 1, 4}; !slices.Equal(b.pages, want) {
		t.Errorf("got pages %v, want %v", b.pages, want)
	}
}

func TestASequenceHoldsOnlyItsWindow(t *testing.T) {
	m := newMachine(backend.Limits{Pages: 100, Rows: 64, Spans: 1, Window: 64})
	m.serve(t, text(1, 3000))
	if used := len(m.windows.pieces); used > 6 {
		t.Errorf("used %d window pages for a window and a batch of two each", used)
	}
	if end, middle := m.Reusable(text(1, 3001)), m.Reusable(text(1, 2000)); end != 3000 || middle != 0 {
		t.Errorf("can resume at %d and %d, want 3000 and 0", end, middle)
	}
}

func TestAMarkOutlastsALongReply(t *testing.T) {
	for _, l := range []backend.Limits{{Window: 64, WindowPages: 3}, {Slots: 1}} {
		l.Pages, l.Rows, l.Spans = 100, 64, 1
		m := newMachine(l)
		c := m.open(text(1, 3000), 3000)
		c.Mark(500)
		m.finish(t, c)
		if got := m.Reusable(text(1, 505)); got < 500 {
			t.Errorf("%+v: can resume at %d, want 500", l, got)
		}
	}
}

func TestWhereTwoPromptsPartAThirdResumes(t *testing.T) {
	for _, l := range []backend.Limits{{Window: 64, WindowPages: 6}, {Slots: 2}} {
		l.Pages, l.Rows, l.Spans = 100, 64, 1
		m := newMachine(l)
		for i, want := range []int{0, 0, 300} {
			if got := m.serve(t, slices.Concat(text(9, 300), text(int32(i), 600))); got != want {
				t.Errorf("%+v: prompt %d reused %d tokens, want %d", l, i, got, want)
			}
		}
	}
}
