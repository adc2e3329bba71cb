package kv

import (
	"errors"
	"math"

	"mkbundle/runtime/internal/backend"
)

// A Snapshot describes all that is cached of one text, apart from any numbering.
// It has a page for every PageTokens tokens.
type Snapshot struct {
	Tokens []int32
	// Windows are the indexes of the pages that have a window page, and
	// Checkpoints the positions that have a slot. Both rise.
	Windows, Checkpoints []int32
}

// Export describes the longest prefix of tokens that can be resumed, and lists
// its state: the pages, then the window pages, then the slots.
func (p *Pool) Export(tokens []int32) (Snapshot, []backend.StateRef) {
	found := p.find(tokens)
	s := Snapshot{Tokens: tokens[:found.length]}
	var pages, windows, slots []backend.StateRef
	for i, n := range found.end.path() {
		pages = append(pages, backend.StateRef{Group: backend.Full, Page: n.number})
		if n.window != nil {
			s.Windows = append(s.Windows, int32(i))
			windows = append(windows, backend.StateRef{Group: backend.Sliding, Page: n.window.number})
		}
		for _, c := range n.checkpoints {
			if position := i*pageTokens + c.tokens; position <= found.length {
				s.Checkpoints = append(s.Checkpoints, int32(position))
				slots = append(slots, backend.StateRef{Group: backend.Recurrent, Page: c.number})
			}
		}
	}
	return s, append(append(pages, windows...), slots...)
}

// ErrNoRoom refuses a snapshot that is not one of a pool with these limits.
var ErrNoRoom = errors.New("it does not fit the cache")

// Import adds a snapshot to an empty pool, and lists the state in Export's order.
// The caller must fill all of that, or else drop the pool.
func (p *Pool) Import(s Snapshot) ([]backend.StateRef, error) {
	pages := backend.PagesFor(len(s.Tokens))
	if pages > p.size || len(s.Windows) > p.windows.size || len(s.Checkpoints) > p.slots.size ||
		!rising(s.Windows, 0, pages-1) || !rising(s.Checkpoints, 1, len(s.Tokens)) {
		return nil, ErrNoRoom
	}
	text := Sequence{pool: p, share: math.MaxInt}
	text.Reserve(len(s.Tokens))
	defer text.Close()

	var refs []backend.StateRef
	for i, number := range text.pages {
		n := text.page(i)
		n.filled = copy(n.tokens[:], s.Tokens[i*pageTokens:])
		refs = append(refs, backend.StateRef{Group: backend.Full, Page: number})
	}
	for _, index := range s.Windows {
		window := p.addWindow(text.page(int(index)))
		window.kept = true
		p.windows.drop(window)
		refs = append(refs, backend.StateRef{Group: backend.Sliding, Page: window.number})
	}
	for _, position := range s.Checkpoints {
		slot, last := p.slots.take(), int(position)-1
		text.page(last/pageTokens).addCheckpoint(slot, last%pageTokens+1)
		p.slots.drop(slot)
		refs = append(refs, backend.StateRef{Group: backend.Recurrent, Page: slot.number})
	}
	return refs, nil
}

// rising reports whether each number exceeds the one before, and is from low to high.
func rising(numbers []int32, low, high int) bool {
	for _, n := range numbers {
		if int(n) < low || int(n) > high {
			return false
		}
		low = int(n) + 1
	}
	return true
}
