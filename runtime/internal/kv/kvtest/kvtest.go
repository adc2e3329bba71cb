// Package kvtest stands in for a backend in tests of pages, windows and slots.
package kvtest

import (
	"encoding/binary"
	"fmt"
	"io"

	"mkbundle/runtime/internal/backend"
)

type page [backend.PageTokens]uint64

// A Model keeps state as a backend does, but what it stores for a position is
// the Hash of all tokens up to it. A row checks all the state that it can see.
type Model struct {
	limits backend.Limits
	groups [3][]page // a slot is the first number of a page
}

// New returns a model whose state is all zeros.
func New(l backend.Limits) *Model {
	return &Model{l, [3][]page{make([]page, l.Pages), make([]page, l.WindowPages), make([]page, l.Slots)}}
}

// Mix combines two numbers into a hash.
func Mix(a, b uint64) uint64 {
	x := (a ^ b + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// Hash returns what Compute reports for the last of the tokens if all is well.
func Hash(tokens []int32) uint64 {
	hash := uint64(0)
	for _, token := range tokens {
		hash = Mix(hash, Mix(hash, uint64(token)))
	}
	return hash
}

// Compute runs a batch, and reports a hash for each row that wants logits. It
// is that row's Hash only if all the state that it saw was its sequence's.
func (m *Model) Compute(b *backend.Batch, output func(position int, hash uint64)) {
	for group, copies := range [][]backend.PageCopy{b.Copies, b.WindowCopies} {
		for _, c := range copies {
			m.groups[group][c.To] = m.groups[group][c.From]
		}
	}
	tokens := b.Tokens
	for i := range b.Spans {
		m.computeSpan(&b.Spans[i], tokens, output)
		tokens = tokens[b.Spans[i].Rows:]
	}
}

func (m *Model) computeSpan(s *backend.Span, tokens []int32, output func(int, uint64)) {
	hash, window := uint64(0), m.limits.Window
	for position := range s.End() {
		index, offset := position/backend.PageTokens, position%backend.PageTokens
		cell := &m.groups[backend.Full][s.Pages[index]][offset]
		if position == s.Start && position > 0 && m.limits.Slots > 0 && m.groups[backend.Recurrent][s.From][0] != hash {
			hash++
		}
		if position >= s.Start {
			*cell = Mix(hash, uint64(tokens[position-s.Start]))
		}
		if window > 0 && position > s.Start-window {
			twin := &m.groups[backend.Sliding][s.WindowPages[index]][offset]
			if position >= s.Start {
				*twin = *cell
			}
			hash += *twin - *cell
		}
		if hash = Mix(hash, *cell); position >= s.End()-s.Outputs {
			output(position, hash)
		}
		if row := position - s.Start; row >= 0 && row < len(s.Snapshots) {
			m.groups[backend.Recurrent][s.Snapshots[row]][0] = hash
		}
	}
	if m.limits.Slots > 0 {
		m.groups[backend.Recurrent][s.To][0] = hash
	}
}

// Check reports a batch that is malformed, or in which a page or slot is written and also used elsewhere.
func (m *Model) Check(b *backend.Batch) error {
	if err := b.Check(m.limits); err != nil {
		return err
	}
	users := map[backend.StateRef]int{}
	var written []backend.StateRef
	use := func(group backend.Group, numbers []int32, firstWritten int) {
		for i, number := range numbers {
			ref := backend.StateRef{Group: group, Page: number}
			if users[ref]++; i >= firstWritten {
				written = append(written, ref)
			}
		}
	}
	for _, s := range b.Spans {
		first, end := s.Start/backend.PageTokens, backend.PagesFor(s.End())
		use(backend.Full, s.Pages[:end], first)
		if m.limits.Window > 0 {
			visible := s.FirstWindowPage(m.limits.Window)
			use(backend.Sliding, s.WindowPages[visible:end], first-visible)
		}
		if m.limits.Slots > 0 {
			use(backend.Recurrent, s.Snapshots, 0)
			if use(backend.Recurrent, []int32{s.To}, 0); s.From != s.To {
				use(backend.Recurrent, []int32{s.From}, 1)
			}
		}
	}
	for _, ref := range written {
		if users[ref] > 1 {
			return fmt.Errorf("%+v is written and shared", ref)
		}
	}
	return nil
}

// Save writes a page or a slot.
func (m *Model) Save(ref backend.StateRef, w io.Writer) error {
	return binary.Write(w, binary.LittleEndian, m.groups[ref.Group][ref.Page][:])
}

// Load reads what Save wrote.
func (m *Model) Load(ref backend.StateRef, r io.Reader) error {
	return binary.Read(r, binary.LittleEndian, m.groups[ref.Group][ref.Page][:])
}
