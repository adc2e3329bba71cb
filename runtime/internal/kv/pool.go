// Package kv decides which page of the KV cache holds which tokens. It is
// integer bookkeeping only: the bytes behind the pages belong to the backends.
//
// Every page that is not free is a node of one prefix tree, whose parent is the
// page before it in its sequence. A page is live while sequences refer to it.
// After that it is idle, and can be found again until its number is needed.
package kv

import (
	"slices"

	"mkbundle/runtime/internal/backend"
)

const pageTokens = backend.PageTokens

// Host memory is only taken when a page is first written. So that a big pool
// does not fill up with old conversations, idle pages are recycled once the
// pages ever used reach a multiple of the most that were live at once.
const (
	retainFactor  = 4
	retainMinimum = 1024 / pageTokens
)

// A Pool hands out the pages of one cache. One goroutine at a time may use it.
type Pool struct {
	size int
	// pages has the pages used so far. The others have never been written.
	pages []*page
	root  page    // the parent of every first page
	idle  page    // the head of a ring, least recently used first
	free  []int32 // in falling order, so that the lowest is taken first
	live  int
	peak  int
}

type page struct {
	number     int32
	references int
	parent     *page
	children   []*page
	// previous and next link idle pages. A sequence lets go of its last page
	// first, so a page always comes after its children: the oldest is a leaf.
	previous, next *page

	tokens [pageTokens]int32
	filled int // how many of tokens others may reuse
	exact  int // how many of those come from prompt rows alone, back to position 0
}

// NewPool returns an empty pool of that many pages.
func NewPool(pages int) *Pool {
	p := &Pool{size: pages}
	p.idle.previous, p.idle.next = &p.idle, &p.idle
	return p
}

// Available returns the number of pages that no sequence refers to.
func (p *Pool) Available() int { return p.size - p.live }

// allocate returns a live, empty child of parent. A page must be available.
func (p *Pool) allocate(parent *page) *page {
	if len(p.free) == 0 {
		retain := min(p.size, max(retainMinimum, retainFactor*p.peak))
		if len(p.pages) < retain {
			p.free = append(p.free, int32(len(p.pages)))
			p.pages = append(p.pages, &page{number: int32(len(p.pages))})
		} else {
			p.discard(p.idle.next)
		}
	}
	n := p.pages[p.free[len(p.free)-1]]
	p.free = p.free[:len(p.free)-1]
	n.parent = parent
	parent.children = append(parent.children, n)
	p.hold(n)
	return n
}

// discard frees a leaf that nothing refers to.
func (p *Pool) discard(n *page) {
	n.unlink()
	i := slices.Index(n.parent.children, n)
	n.parent.children = slices.Delete(n.parent.children, i, i+1)
	n.parent, n.filled, n.exact = nil, 0, 0

	i, _ = slices.BinarySearchFunc(p.free, n.number, func(a, b int32) int { return int(b - a) })
	p.free = slices.Insert(p.free, i, n.number)
}

func (p *Pool) hold(n *page) {
	if n.references++; n.references == 1 {
		n.unlink()
		p.live++
		p.peak = max(p.peak, p.live)
	}
}

func (p *Pool) drop(n *page) {
	if n.references--; n.references > 0 {
		return
	}
	p.live--
	if n.filled == 0 {
		p.discard(n)
		return
	}
	n.previous, n.next = p.idle.previous, &p.idle
	n.previous.next, n.next.previous = n, n
}

func (n *page) unlink() {
	if n.next != nil {
		n.previous.next, n.next.previous = n.next, n.previous
		n.previous, n.next = nil, nil
	}
}

// find returns the page under n where the longest cached prefix of tokens ends,
// and the length of that prefix. With none it returns n and zero. Sequences that
// ran side by side leave equal siblings, so every full match is followed.
func (n *page) find(tokens []int32, exactOnly bool) (*page, int) {
	best, longest := n, 0
	for _, child := range n.children {
		usable := child.filled
		if exactOnly {
			usable = child.exact
		}
		end, length := child, CommonPrefix(child.tokens[:usable], tokens)
		if length == pageTokens {
			end, length = child.find(tokens[pageTokens:], exactOnly)
			length += pageTokens
		}
		if length > longest {
			best, longest = end, length
		}
	}
	return best, longest
}

// CommonPrefix returns how many leading tokens a and b share.
func CommonPrefix(a, b []int32) int {
	n := min(len(a), len(b))
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}
