package kv

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/backend"
)

// A Sequence is one request's share of a pool. Each batch takes a Span from it,
// and is followed by a Commit.
type Sequence struct {
	// Length is the number of positions that are computed, for reading only.
	Length int

	pool  *Pool
	share int
	marks []int // positions where later sequences should be able to resume
	rows  int   // of the span in flight

	pages       []int32
	windowPages []int32
	forgotten   int // leading window pages that it no longer holds
	// slot has the recurrent state at Length. The span in flight leaves its own
	// in target, or overwrites slot if that is nil.
	slot, target *piece
	// snapshots get the state after each of its first rows.
	snapshots []*piece
	numbers   [backend.MaxSnapshots]int32
}

func (s *Sequence) page(index int) *page { return s.pool.pages[s.pages[index]] }

// Reserve gives the sequence pages for that many positions, or reports that the
// pool lacks them and changes nothing.
func (s *Sequence) Reserve(positions int) bool {
	p := s.pool
	missing := backend.PagesFor(positions) - len(s.pages)
	if missing > p.Available() {
		return false
	}
	for range missing {
		last := &p.root
		if len(s.pages) > 0 {
			last = s.page(len(s.pages) - 1)
		}
		s.pages = append(s.pages, p.allocate(last).number)
	}
	return true
}

// Mark asks for a checkpoint at a position that is still to come: the window
// and the recurrent state that a later sequence needs to resume there.
func (s *Sequence) Mark(position int) {
	if position > s.Length && position <= s.share && !slices.Contains(s.marks, position) {
		s.marks = append(s.marks, position)
	}
}

// MaxRows returns the most rows that the next span may have. A recurrent state
// can be kept only between spans, so they end at marks.
func (s *Sequence) MaxRows() int {
	rows := math.MaxInt
	for _, mark := range s.marks {
		if mark > s.Length && s.pool.Recurrent() {
			rows = min(rows, mark-s.Length)
		}
	}
	return rows
}

// Span returns the span for the next rows, whose pages are reserved. It is
// tentative if Commit may be given only some of them. A recurrent state can then
// go back to the span's start, or to any of that many first rows.
func (s *Sequence) Span(rows int, tentative bool, snapshots int) backend.Span {
	p := s.pool
	s.rows = rows
	span := backend.Span{Start: s.Length, Rows: rows}
	span.Pages = s.pages[:backend.PagesFor(span.End())]
	for p.window > 0 && len(s.windowPages) < len(span.Pages) {
		s.windowPages = append(s.windowPages, p.addWindow(s.page(len(s.windowPages))).number)
	}
	span.WindowPages = s.windowPages
	if !p.Recurrent() {
		return span
	}
	if s.slot == nil {
		s.slot = p.slots.take()
	}
	span.From, span.To = s.slot.number, s.slot.number
	for i := range snapshots {
		s.snapshots = append(s.snapshots, p.slots.take())
		s.numbers[i] = s.snapshots[i].number
		span.Snapshots = s.numbers[:i+1]
	}
	if tentative && snapshots == 0 || s.slot.owner != nil || s.slot.references > 1 {
		s.target = p.slots.take()
		span.To = s.target.number
	}
	return span
}

// Aside returns a span of reserved positions for ops that keep neither a window nor a recurrent state of their own.
func (s *Sequence) Aside(start, rows int) backend.Span {
	span := backend.Span{Start: start, Rows: rows}
	span.Pages = s.pages[:backend.PagesFor(span.End())]
	if missing := len(span.Pages) - len(s.windowPages); s.pool.window > 0 {
		span.WindowPages = append(slices.Clip(s.windowPages), make([]int32, max(missing, 0))...)
	}
	return span
}

// rewind leaves in slot the state after at most that many rows of the span in flight, and returns after how many.
func (s *Sequence) rewind(rows int) int {
	switch {
	case rows < s.rows && rows > 0 && len(s.snapshots) > 0:
		rows = min(rows, len(s.snapshots))
		s.slot, s.snapshots[rows-1] = s.snapshots[rows-1], s.slot
	case s.target == nil:
	case rows == s.rows:
		s.slot, s.target = s.target, s.slot
	default:
		rows = 0
	}
	for _, unused := range s.snapshots {
		s.pool.slots.drop(unused)
	}
	if s.target != nil {
		s.pool.slots.drop(s.target)
	}
	s.target, s.snapshots = nil, s.snapshots[:0]
	return rows
}

// Commit records the tokens of the span's first rows, and forgets any rows after them.
// With a recurrent state it also forgets those after the last snapshot.
func (s *Sequence) Commit(tokens []int32) {
	tokens = tokens[:s.rewind(len(tokens))]
	for _, token := range tokens {
		if s.Length < s.share {
			n := s.page(s.Length / pageTokens)
			n.tokens[n.filled] = token
			n.filled++
		}
		s.Length++
	}
	if slices.Contains(s.marks, s.Length) {
		s.checkpoint()
	}
	if s.pool.window > 0 {
		s.trimWindow()
		s.forget(s.pool.firstVisible(s.Length))
	}
}

// Abandon takes the place of Commit after a span whose state was left half
// written. The sequence can then only be closed.
func (s *Sequence) Abandon() {
	if s.slot != nil && s.target == nil {
		s.pool.slots.drop(s.slot)
		s.slot = nil
	}
	s.Commit(nil)
}

// checkpoint offers the present recurrent state to later sequences.
func (s *Sequence) checkpoint() {
	if s.slot != nil && s.slot.owner == nil && s.Length > 0 && s.Length <= s.share {
		last := s.Length - 1
		s.page(last/pageTokens).addCheckpoint(s.slot, last%pageTokens+1)
	}
}

// trimWindow frees the window pages that have no committed row.
func (s *Sequence) trimWindow() {
	for len(s.windowPages) > backend.PagesFor(s.Length) {
		s.windowPages = s.windowPages[:len(s.windowPages)-1]
		window := s.page(len(s.windowPages)).window
		s.pool.windows.drop(window)
		window.detach()
	}
}

// forget lets go of the window pages before an index.
func (s *Sequence) forget(end int) {
	for ; s.forgotten < end; s.forgotten++ {
		window := s.page(s.forgotten).window
		for _, mark := range s.marks {
			if s.pool.firstVisible(mark) <= s.forgotten && s.forgotten < backend.PagesFor(mark) {
				window.kept = true
			}
		}
		s.pool.windows.drop(window)
	}
}

// Close gives the pages back, between batches. What they hold stays cached for
// as long as there is room, with a checkpoint at the end.
func (s *Sequence) Close() {
	s.marks = append(s.marks, min(s.Length, s.share))
	s.forget(len(s.windowPages))
	if s.slot != nil {
		s.checkpoint()
		s.pool.slots.drop(s.slot)
	}
	for _, number := range slices.Backward(s.pages) {
		s.pool.drop(s.pool.pages[number])
	}
	*s = Sequence{}
}
