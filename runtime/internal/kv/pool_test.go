package kv

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/backend"
)

// A cell stands for one position's keys and values, which depend on every token
// so far and on whether any of them was a generated row.
type cell struct {
	prefix uint64
	exact  bool
}

func extend(c cell, token int32, prompt bool) cell {
	return cell{(c.prefix ^ uint64(token+1)) * 0x100000001b3, c.exact && prompt}
}

var origin = cell{1, true}

// A machine is a pool together with the memory that a backend would have.
type machine struct {
	*Pool
	memory [][pageTokens]cell
	copies []backend.PageCopy
}

type client struct {
	*Sequence
	tokens    []int32
	exactOnly bool
	reused    int
}

func newMachine(pages int) *machine {
	return &machine{Pool: NewPool(pages), memory: make([][pageTokens]cell, pages)}
}

func (m *machine) open(tokens []int32, exactOnly bool, share int) *client {
	s := m.Open(Claim{Positions: len(tokens), Reuse: tokens[:len(tokens)-1], ExactOnly: exactOnly, Share: share}, &m.copies)
	if s == nil {
		return nil
	}
	return &client{s, slices.Clone(tokens), exactOnly, s.Length}
}

func (m *machine) at(c *client, position int) *cell {
	return &m.memory[c.Pages[position/pageTokens]][position%pageTokens]
}

func (m *machine) applyCopies() {
	for _, c := range m.copies {
		m.memory[c.To] = m.memory[c.From]
	}
	m.copies = nil
}

func (m *machine) compute(c *client, rows int, prompt bool) {
	m.applyCopies()
	for position := c.Length; position < c.Length+rows; position++ {
		before := origin
		if position > 0 {
			before = *m.at(c, position-1)
		}
		*m.at(c, position) = extend(before, c.tokens[position], prompt)
	}
	c.Commit(c.tokens[c.Length:c.Length+rows], prompt)
}

// serve runs one prompt from start to end, and returns how much of it was reused.
func (m *machine) serve(tokens []int32) int {
	c := m.open(tokens, false, math.MaxInt)
	m.compute(c, len(tokens)-c.Length, true)
	c.Close()
	return c.reused
}

func (m *machine) check(t *rapid.T, clients []*client) {
	m.applyCopies()
	references := map[int32]int{}
	for _, c := range clients {
		for _, number := range c.Pages {
			references[number]++
		}
		want := origin
		for position, token := range c.tokens[:c.Length] {
			want = extend(want, token, true)
			got := *m.at(c, position)
			if got.prefix != want.prefix || c.exactOnly && position < c.reused && !got.exact {
				t.Fatalf("position %d holds %v, want %v", position, got, want)
			}
		}
	}
	for _, c := range clients {
		for _, number := range c.Pages[c.Length/pageTokens:] {
			if references[number] != 1 {
				t.Fatalf("page %d is shared, and still to be written", number)
			}
		}
	}
	idle := 0
	for n := m.idle.next; n != &m.idle; n = n.next {
		idle++
	}
	if m.Available() != m.size-len(references) || len(references)+idle+len(m.free) != len(m.pages) {
		t.Fatalf("%d available of %d, with %d live, %d idle, %d free and %d used", m.Available(), m.size, len(references), idle, len(m.free), len(m.pages))
	}
}

func TestSequencesOnlyEverSeeTheirOwnPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(rapid.IntRange(1, 16).Draw(t, "pages"))
		var clients []*client
		history := [][]int32{nil}
		pick := func(t *rapid.T) *client {
			if len(clients) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(clients).Draw(t, "client")
		}
		t.Repeat(map[string]func(*rapid.T){
			// Several open before a batch runs, so that their copies depend on each other.
			"open": func(t *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(t, "count") {
					old := rapid.SampledFrom(history).Draw(t, "old")
					old = old[:len(old)-rapid.IntRange(0, len(old)).Draw(t, "cut")]
					tokens := slices.Concat(old, slices.Repeat([]int32{rapid.Int32Range(0, 2).Draw(t, "token")}, rapid.IntRange(1, 70).Draw(t, "more")))
					share := rapid.SampledFrom([]int{math.MaxInt, math.MaxInt, math.MaxInt, 40, 0}).Draw(t, "share")
					available := m.Available()
					if c := m.open(tokens, rapid.Bool().Draw(t, "exact"), share); c != nil {
						clients, history = append(clients, c), append(history, tokens)
					} else if backend.PagesFor(len(tokens)) <= available {
						t.Fatalf("%d tokens were refused with %d pages available", len(tokens), available)
					}
				}
			},
			"compute": func(t *rapid.T) {
				c := pick(t)
				pending := len(c.tokens) - c.Length
				m.compute(c, pending-rapid.IntRange(0, pending).Draw(t, "left"), rapid.IntRange(0, 3).Draw(t, "kind") < 3)
			},
			"grow": func(t *rapid.T) {
				c, more := pick(t), rapid.IntRange(1, 40).Draw(t, "more")
				if c.Reserve(len(c.tokens) + more) {
					c.tokens = append(c.tokens, make([]int32, more)...)
					history = append(history, slices.Clone(c.tokens))
				}
			},
			"close": func(t *rapid.T) {
				c := pick(t)
				c.Close()
				clients = slices.DeleteFunc(clients, func(other *client) bool { return other == c })
			},
			"": func(t *rapid.T) { m.check(t, clients) },
		})
	})
}

func TestReuseIsTokenExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(retainMinimum) // never full here, so nothing is forgotten
		var served [][]int32
		for range 6 {
			tokens := make([]int32, rapid.IntRange(1, 4*pageTokens).Draw(t, "length"))
			tokens[rapid.IntRange(0, len(tokens)-1).Draw(t, "odd one")] = 1
			want := 0
			for _, old := range served {
				want = max(want, CommonPrefix(old, tokens[:len(tokens)-1]))
			}
			if got := m.serve(tokens); got != want {
				t.Fatalf("reused %d tokens, want %d", got, want)
			}
			served = append(served, tokens)
		}
	})
}

func text(token int32, length int) []int32 { return slices.Repeat([]int32{token}, length) }

func TestExactOnlyStopsAtTheFirstGeneratedRow(t *testing.T) {
	m := newMachine(16)
	c := m.open(text(1, 100), false, math.MaxInt)
	m.compute(c, 40, true)
	m.compute(c, 10, false)
	m.compute(c, 50, true)
	c.Close()
	if exact, loose := m.open(text(1, 101), true, 0).reused, m.open(text(1, 101), false, 0).reused; exact != 40 || loose != 100 {
		t.Errorf("reused %d exact tokens and %d in all, want 40 and 100", exact, loose)
	}
}

func TestTheLeastRecentlyUsedTailIsRecycledFirst(t *testing.T) {
	m := newMachine(5)
	m.serve(text(1, 60))
	m.serve(text(2, 60))
	m.serve(text(1, 61))
	m.serve(text(3, 60))
	for token, want := range map[int32]int{1: 61, 2: pageTokens, 3: 60} {
		if _, got := m.root.find(text(token, 64), false); got != want {
			t.Errorf("%d tokens of text %d are cached, want %d", got, token, want)
		}
	}
}

func TestAChatGoesOnInPlace(t *testing.T) {
	m := newMachine(100)
	for length := 10; length <= 200; length += 10 {
		m.serve(text(1, length))
	}
	if want := backend.PagesFor(200); len(m.pages) != want {
		t.Errorf("used %d pages, want %d", len(m.pages), want)
	}
}

func TestOldPromptsDoNotFillABigPool(t *testing.T) {
	const pages = 20
	m := newMachine(4096)
	for token := range int32(100) {
		m.serve(text(token, pages*pageTokens))
	}
	if len(m.pages) != retainFactor*pages {
		t.Errorf("used %d pages, want %d", len(m.pages), retainFactor*pages)
	}
}

func TestTheLowestFreePageIsTaken(t *testing.T) {
	m := newMachine(10)
	a, b, c := m.open(text(1, 40), false, 0), m.open(text(2, 40), false, 0), m.open(text(3, 40), false, 0)
	a.Close()
	c.Close()
	b.Reserve(5 * pageTokens)
	if want := []int32{2, 3, 0, 1, 4}; !slices.Equal(b.Pages, want) {
		t.Errorf("got pages %v, want %v", b.Pages, want)
	}
}
