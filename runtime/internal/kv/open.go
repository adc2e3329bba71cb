package kv

import "mkbundle/runtime/internal/backend"

// A Claim says what a new sequence needs.
type Claim struct {
	// Positions is how many positions to reserve pages for.
	Positions int
	// Reuse is the leading tokens, fewer than Positions, that may come from the cache.
	Reuse []int32
	// Share is how many leading positions later sequences may reuse.
	Share int
	// Spare is how many pages must stay available, for running sequences to grow into.
	Spare int
}

// Open starts a sequence from the longest cached prefix that can be resumed, or
// returns nil and changes nothing if the pool lacks the pages. When the prefix
// ends inside a page that others need, it adds copies to next, which must be the
// next batch to run.
func (p *Pool) Open(c Claim, next *backend.Batch) *Sequence {
	found := p.find(c.Reuse)
	whole := found.end.path()[:found.length/pageTokens]
	needed := backend.PagesFor(c.Positions)
	for _, n := range whole {
		if n.references > 0 {
			needed--
		}
	}
	if needed+c.Spare > p.Available() {
		return nil
	}

	// All that was found is held before anything is allocated, which could recycle it.
	s := &Sequence{pool: p, Length: found.length, share: c.Share, slot: found.checkpoint}
	if s.slot != nil {
		s.slot.references++
	}
	for _, n := range whole {
		p.hold(n)
		s.pages = append(s.pages, n.number)
	}
	if p.window > 0 {
		s.forgotten = min(p.firstVisible(found.length), len(whole))
		s.windowPages = make([]int32, s.forgotten)
		for _, n := range whole[s.forgotten:] {
			n.window.references++
			s.windowPages = append(s.windowPages, n.window.number)
		}
	}
	if part := found.length % pageTokens; part > 0 {
		own := p.branch(found.end, part, next)
		s.pages = append(s.pages, own.number)
		if p.window > 0 {
			s.windowPages = append(s.windowPages, own.window.number)
		}
	}
	s.Reserve(c.Positions)
	if found.common >= found.length+pageTokens {
		s.Mark(found.common) // where two prompts part, a third is likely to
	}
	return s
}

// branch returns a live page of the caller's own with the first tokens of
// source, and holds its window page if there are any.
func (p *Pool) branch(source *page, tokens int, next *backend.Batch) *page {
	window := source.window
	if source.references == 0 && source.filled == tokens {
		p.hold(source) // as when a chat goes on: writing past its end loses nothing
		if window != nil {
			window.references++
		}
		return source
	}
	own := p.allocate(source.parent)
	own.tokens, own.filled = source.tokens, tokens
	// A source may itself have been the one to recycle.
	if own != source {
		next.Copies = append(next.Copies, backend.PageCopy{From: source.number, To: own.number})
	}
	if window != nil && p.addWindow(own) != window {
		next.WindowCopies = append(next.WindowCopies, backend.PageCopy{From: window.number, To: own.window.number})
	}
	return own
}
