package kv

import (
	"slices"

	"mkbundle/runtime/internal/backend"
)

// A Sequence is one request's share of a pool.
type Sequence struct {
	// Pages is the page table, for reading only.
	Pages []int32
	// Length is the number of positions that are computed, for reading only.
	Length int

	pool  *Pool
	exact int // leading positions that come from prompt rows alone
	share int
}

// A Claim says what a new sequence needs.
type Claim struct {
	// Positions is how many positions to reserve pages for.
	Positions int
	// Reuse is the leading tokens, fewer than Positions, that may come from the cache.
	Reuse []int32
	// ExactOnly limits reuse to what prompt rows alone computed. Generated rows
	// round differently, and so does all that attends to them.
	ExactOnly bool
	// Share is how many leading positions later sequences may reuse.
	Share int
	// Spare is how many pages must stay available, for running sequences to grow into.
	Spare int
}

// Open starts a sequence from the longest cached prefix, or returns nil and
// changes nothing if the pool lacks the pages. When the prefix ends inside a
// page that others need, it appends a copy to copies, which the next batch must
// carry after those of earlier calls.
func (p *Pool) Open(c Claim, copies *[]backend.PageCopy) *Sequence {
	end, length := p.root.find(c.Reuse, c.ExactOnly)
	whole, part := end, length%pageTokens
	if part > 0 {
		whole = end.parent
	}
	needed := backend.PagesFor(c.Positions)
	for n := whole; n != &p.root; n = n.parent {
		if n.references > 0 {
			needed--
		}
	}
	if needed+c.Spare > p.Available() {
		return nil
	}

	s := &Sequence{pool: p, Length: length, share: c.Share}
	for n := whole; n != &p.root; n = n.parent {
		p.hold(n)
		s.Pages = append(s.Pages, n.number)
		s.exact += n.exact
	}
	slices.Reverse(s.Pages)
	if part > 0 {
		own := p.branch(end, part, copies)
		s.Pages = append(s.Pages, own.number)
		s.exact += own.exact
	}
	s.Reserve(c.Positions)
	return s
}

// branch returns a live page of the caller's own with the first tokens of source.
func (p *Pool) branch(source *page, tokens int, copies *[]backend.PageCopy) *page {
	if source.references == 0 && source.filled == tokens {
		p.hold(source) // as when a chat goes on: writing past its end loses nothing
		return source
	}
	exact := min(source.exact, tokens)
	own := p.allocate(source.parent)
	own.tokens, own.filled, own.exact = source.tokens, tokens, exact
	// The source itself may have been the page to recycle.
	if own != source {
		*copies = append(*copies, backend.PageCopy{From: source.number, To: own.number})
	}
	return own
}

// Reserve gives the sequence pages for that many positions, or reports that the
// pool lacks them and changes nothing.
func (s *Sequence) Reserve(positions int) bool {
	p := s.pool
	missing := backend.PagesFor(positions) - len(s.Pages)
	if missing > p.Available() {
		return false
	}
	for range missing {
		last := &p.root
		if len(s.Pages) > 0 {
			last = p.pages[s.Pages[len(s.Pages)-1]]
		}
		s.Pages = append(s.Pages, p.allocate(last).number)
	}
	return true
}

// Commit records that a batch has computed the next tokens, as prompt rows or not.
func (s *Sequence) Commit(tokens []int32, prompt bool) {
	for _, token := range tokens {
		position := s.Length
		s.Length++
		if prompt && s.exact == position {
			s.exact++
		}
		if position >= s.share {
			continue
		}
		n := s.pool.pages[s.Pages[position/pageTokens]]
		n.tokens[n.filled] = token
		n.filled++
		if position < s.exact {
			n.exact++
		}
	}
}

// Close gives the pages back. What they hold stays cached for as long as there is room.
func (s *Sequence) Close() {
	for _, number := range slices.Backward(s.Pages) {
		s.pool.drop(s.pool.pages[number])
	}
	*s = Sequence{}
}
