// Package kv decides which page of the KV cache holds which tokens. It is
// integer bookkeeping only: the bytes behind the pages belong to the backends.
//
// Tokens here are keys, and only ever compared: a picture's rows have negative ones.
//
// Every page that is not free is a node of one prefix tree, whose parent is the
// page before it in its sequence. A page is live while sequences refer to it.
// After that it is idle, and can be found again until its number is needed.
//
// Sliding-window layers and recurrent layers keep too little to go on from any
// position. Their window pages and slots hang from the tree's pages for as long
// as there is room, and a sequence can resume where all that it needs is there.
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

	window         int // in positions, or zero without a sliding group
	windows, slots stock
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

	window      *piece   // has the same positions in the sliding group, or is nil
	checkpoints []*piece // slots with the recurrent state after one of its tokens
}

// NewPool returns an empty pool. The limits have at least the window pages and
// slots that a batch can use, so only pages ever run short.
func NewPool(l backend.Limits) *Pool {
	p := &Pool{size: l.Pages, window: l.Window, windows: stock{size: l.WindowPages}, slots: stock{size: l.Slots}}
	p.idle.previous, p.idle.next = &p.idle, &p.idle
	return p
}

// Available returns the number of pages that no sequence refers to.
func (p *Pool) Available() int { return p.size - p.live }

// Idle returns the number of available pages that can still be found.
func (p *Pool) Idle() int { return len(p.pages) - len(p.free) - p.live }

// Recurrent reports whether sequences have a state that cannot be rewound.
func (p *Pool) Recurrent() bool { return p.slots.size > 0 }

// firstVisible returns the index of the first page in the window of a position.
func (p *Pool) firstVisible(position int) int {
	return (&backend.Span{Start: position}).FirstWindowPage(p.window)
}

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
	n.parent, n.filled = nil, 0
	if n.window != nil {
		n.window.detach()
	}
	for len(n.checkpoints) > 0 {
		n.checkpoints[0].detach()
	}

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
