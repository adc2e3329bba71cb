package kv

import "slices"

// A stock hands out window pages, or slots. Those that nothing refers to keep
// their contents until their numbers are needed.
type stock struct {
	size   int
	pieces []*piece // those used so far
	clock  int
}

// A piece is a window page or a slot.
type piece struct {
	number     int32
	references int
	// owner is the page by which later sequences can find it, or nil.
	owner *page
	// tokens is how many of the owner's tokens a slot has seen.
	tokens int
	// kept is set where a later prompt is likely to resume. It lets a piece outlast the others.
	kept    bool
	dropped int // when, on the stock's clock
}

// take returns a piece of the caller's own, at the least loss to the cache.
func (s *stock) take() *piece {
	var best *piece
	for _, c := range s.pieces {
		if c.references == 0 && (best == nil || c.worthLess(best)) {
			best = c
		}
	}
	if len(s.pieces) < s.size && (best == nil || best.owner != nil) {
		best = &piece{number: int32(len(s.pieces))}
		s.pieces = append(s.pieces, best)
	}
	best.detach()
	best.references = 1
	return best
}

func (s *stock) drop(c *piece) {
	s.clock++
	c.references--
	c.dropped = s.clock
}

func (c *piece) worthLess(other *piece) bool {
	switch {
	case c.owner == nil || other.owner == nil:
		return other.owner != nil
	case c.kept != other.kept:
		return other.kept
	}
	return c.dropped < other.dropped
}

// detach takes the piece out of the tree. Sequences that refer to it still may.
func (c *piece) detach() {
	n := c.owner
	if n == nil {
		return
	}
	if n.window == c {
		n.window = nil
	}
	n.checkpoints = slices.DeleteFunc(n.checkpoints, func(other *piece) bool { return other == c })
	c.owner, c.kept = nil, false
}

// addWindow gives a page that has none a window page, which the caller holds.
func (p *Pool) addWindow(n *page) *piece {
	n.window = p.windows.take()
	n.window.owner = n
	return n.window
}

// addCheckpoint records that a slot has the state after that many of the page's tokens.
func (n *page) addCheckpoint(slot *piece, tokens int) {
	i, known := slices.BinarySearchFunc(n.checkpoints, tokens, func(c *piece, tokens int) int { return c.tokens - tokens })
	if !known {
		slot.owner, slot.tokens, slot.kept = n, tokens, true
		n.checkpoints = slices.Insert(n.checkpoints, i, slot)
	}
}
