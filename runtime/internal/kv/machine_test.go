package kv

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv/kvtest"
)

// A machine is a pool together with the memory that a backend would have.
type machine struct {
	*Pool
	limits backend.Limits
	memory *kvtest.Model
	batch  backend.Batch
}

type client struct {
	*Sequence
	tokens []int32
}

// A work is a client's part of a batch: rows of its tokens, then wrong guesses.
type work struct {
	*client
	rows, wrong int
}

// newMachine takes the limits' window pages, and all slots but one, as spare ones.
func newMachine(l backend.Limits) *machine {
	l.Rows, l.Spans = cmp.Or(l.Rows, 1000), cmp.Or(l.Spans, 4)
	l.Outputs = l.Rows
	if l.Window > 0 {
		l.WindowPages = min(l.Pages, l.WindowPagesInUse()+l.WindowPages)
	}
	if l.Slots > 0 {
		l.Slots += l.SlotsInUse() - 1
	}
	return &machine{Pool: NewPool(l), limits: l, memory: kvtest.New(l)}
}

func (m *machine) open(tokens []int32, share int) *client {
	s := m.Open(Claim{Positions: len(tokens), Reuse: tokens[:len(tokens)-1], Share: share}, &m.batch)
	if s == nil {
		return nil
	}
	return &client{s, slices.Clone(tokens)}
}

// run computes a batch, and checks that every row saw its own prefix.
func (m *machine) run(t rapid.TB, works ...work) {
	var want, got []uint64
	left := m.limits.Snapshots
	for _, w := range works {
		snapshots := min(left, w.wrong)
		left -= snapshots
		span := w.Span(w.rows+w.wrong, w.wrong > 0, snapshots)
		span.Outputs = 1
		tokens := slices.Concat(w.tokens[:w.Length+w.rows], text(99, w.wrong))
		m.batch.Spans, m.batch.Tokens = append(m.batch.Spans, span), append(m.batch.Tokens, tokens[w.Length:]...)
		want = append(want, kvtest.Hash(tokens))
	}
	if err := m.memory.Check(&m.batch); err != nil {
		t.Fatal(err)
	}
	m.memory.Compute(&m.batch, func(_ int, hash uint64) { got = append(got, hash) })
	if !slices.Equal(got, want) {
		t.Fatalf("a span of %+v saw another's state", m.batch.Spans)
	}
	for _, w := range works {
		w.Commit(w.tokens[w.Length:][:w.rows])
	}
	m.batch = backend.Batch{}
}

func (m *machine) finish(t rapid.TB, c *client) {
	for c.Length < len(c.tokens) {
		m.run(t, work{client: c, rows: min(len(c.tokens)-c.Length, c.MaxRows(), m.limits.Rows)})
	}
	c.Close()
}

// serve runs one prompt from start to end, and returns how much of it was reused.
func (m *machine) serve(t rapid.TB, tokens []int32) int {
	c := m.open(tokens, math.MaxInt)
	reused := c.Length
	m.finish(t, c)
	return reused
}

// A trial does at random all that a scheduler may do.
type trial struct {
	*machine
	clients []*client
	history [][]int32
}

// admit opens several clients before a batch runs, so that their copies depend on each other.
func (m *trial) admit(t *rapid.T) {
	for range rapid.IntRange(0, m.limits.Spans-len(m.clients)).Draw(t, "count") {
		old := rapid.SampledFrom(m.history).Draw(t, "old")
		old = old[:len(old)-rapid.IntRange(0, len(old)).Draw(t, "cut")]
		tokens := slices.Concat(old, text(rapid.Int32Range(0, 2).Draw(t, "token"), rapid.IntRange(1, 70).Draw(t, "more")))
		available := m.Available()
		if c := m.open(tokens, rapid.SampledFrom([]int{math.MaxInt, math.MaxInt, math.MaxInt, 40, 0}).Draw(t, "share")); c != nil {
			c.Mark(rapid.IntRange(0, len(tokens)).Draw(t, "mark"))
			m.clients, m.history = append(m.clients, c), append(m.history, tokens)
		} else if backend.PagesFor(len(tokens)) <= available {
			t.Fatalf("%d tokens were refused with %d pages available", len(tokens), available)
		}
	}
}

func (m *trial) step(t *rapid.T) {
	m.admit(t)
	var works []work
	for _, c := range m.clients {
		most := min(len(c.tokens)-c.Length, c.MaxRows(), m.limits.Rows/len(m.clients))
		w := work{client: c, rows: most - rapid.IntRange(0, most-1).Draw(t, "fewer")}
		if w.rows > 1 && rapid.IntRange(0, 3).Draw(t, "guess") == 3 {
			w.wrong = rapid.IntRange(1, w.rows-1).Draw(t, "wrong")
			w.rows -= w.wrong
		}
		works = append(works, w)
	}
	if len(works) > 0 {
		m.run(t, works...)
	}
	m.clients = slices.DeleteFunc(m.clients, func(c *client) bool {
		more := rapid.IntRange(0, 40).Draw(t, "grow")
		if c.Reserve(len(c.tokens) + more) {
			c.tokens = append(c.tokens, make([]int32, more)...)
		}
		leaves := c.Length == len(c.tokens) || rapid.IntRange(0, 5).Draw(t, "leave") == 5
		if leaves {
			m.history = append(m.history, c.tokens[:c.Length])
			c.Close()
		}
		return leaves
	})
}

// copyOf returns a new machine with what m has cached of the tokens.
func (m *machine) copyOf(t rapid.TB, tokens []int32) *machine {
	next := &machine{Pool: NewPool(m.limits), limits: m.limits, memory: kvtest.New(m.limits)}
	snapshot, from := m.Export(tokens)
	to, err := next.Import(snapshot)
	if err != nil || len(to) != len(from) {
		t.Fatalf("imported %d of %d pieces: %v", len(to), len(from), err)
	}
	var buffer bytes.Buffer
	for i := range from {
		if err := cmp.Or(m.memory.Save(from[i], &buffer), next.memory.Load(to[i], &buffer)); err != nil {
			t.Fatal(err)
		}
	}
	return next
}

func TestSequencesOnlyEverSeeTheirOwnPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &trial{history: [][]int32{nil}, machine: newMachine(backend.Limits{
			Pages: rapid.IntRange(1, 40).Draw(t, "pages"), Rows: 96, Spans: rapid.IntRange(1, 3).Draw(t, "spans"),
			Window: rapid.SampledFrom([]int{0, 1, 33, 40, 64}).Draw(t, "window"), Slots: rapid.IntRange(0, 2).Draw(t, "slots"),
			Snapshots: rapid.IntRange(0, backend.MaxSnapshots).Draw(t, "snapshots"),
		})}
		for range 40 {
			m.step(t)
		}
		for _, c := range m.clients {
			c.Close()
		}
		held := func(c *piece) bool { return c.references != 0 }
		if m.Available() != m.size || slices.ContainsFunc(slices.Concat(m.windows.pieces, m.slots.pieces), held) {
			t.Fatal("something is still held")
		}

		tokens := m.history[len(m.history)-1]
		next := m.copyOf(t, tokens)
		if got, want := next.Reusable(tokens), m.Reusable(tokens); got != want {
			t.Fatalf("a snapshot resumes at %d, want %d", got, want)
		}
		if len(tokens) > 0 {
			next.serve(t, tokens)
		}
	})
}
