package tokenizer

import "iter"

// A ranker says how soon pair[:cut] and pair[cut:] join: lower is sooner, none is never.
type ranker interface {
	rank(pair string, cut int) int32
}

// A merger joins neighbouring symbols, the best-ranked and then the leftmost
// pair first, in O(n log n). It holds scratch space that one call of Encode
// reuses for every word. A symbol is named by the offset of its first byte.
type merger struct {
	text    string
	ranker  ranker
	symbols []symbol
	queue   []candidate // a binary min-heap
}

type symbol struct {
	previous, next int32
	rank           int32 // of joining the next symbol; a queued candidate that disagrees is stale
}

// A candidate is a rank above an offset, so that comparing integers orders the queue.
type candidate uint64

// merge cuts text into symbols of width bytes each, and joins all that r allows.
func (m *merger) merge(text string, width func(string) int, r ranker) {
	m.text, m.ranker, m.queue = text, r, m.queue[:0]
	if cap(m.symbols) < len(text) {
		m.symbols = make([]symbol, max(len(text), 2*cap(m.symbols)))
		m.queue = make([]candidate, 0, cap(m.symbols))
	}
	m.symbols = m.symbols[:len(text)]
	end := int32(len(text))
	for previous, at := none, int32(0); at < end; previous, at = at, m.symbols[at].next {
		m.symbols[at] = symbol{previous, at + int32(width(text[at:])), none}
		m.offer(previous)
	}
	for len(m.queue) > 0 {
		c := m.pop()
		at := int32(uint32(c))
		left := &m.symbols[at]
		if left.rank != int32(c>>32) {
			continue
		}
		right := &m.symbols[left.next]
		left.next, right.rank = right.next, none
		if left.next < end {
			m.symbols[left.next].previous = at
		}
		m.offer(left.previous)
		m.offer(at)
	}
}

// pieces yields the symbols that the last merge left.
func (m *merger) pieces() iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := int32(0); int(at) < len(m.text); at = m.symbols[at].next {
			if !yield(m.text[at:m.symbols[at].next]) {
				return
			}
		}
	}
}

// offer ranks the pair that starts with the symbol at, and queues it if it can join.
func (m *merger) offer(at int32) {
	if at == none {
		return
	}
	s := &m.symbols[at]
	s.rank = none
	if int(s.next) < len(m.text) {
		s.rank = m.ranker.rank(m.text[at:m.symbols[s.next].next], int(s.next-at))
	}
	if s.rank != none {
		m.push(candidate(s.rank)<<32 | candidate(at))
	}
}

// push and pop are written out because container/heap allocates for every element.
func (m *merger) push(c candidate) {
	m.queue = append(m.queue, c)
	i := len(m.queue) - 1
	for ; i > 0 && m.queue[(i-1)/2] > c; i = (i - 1) / 2 {
		m.queue[i] = m.queue[(i-1)/2]
	}
	m.queue[i] = c
}

func (m *merger) pop() candidate {
	queue, size := m.queue, len(m.queue)-1
	best, last := queue[0], queue[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if queue[child+1] < queue[child] {
			child++
		}
		if last <= queue[child] {
			break
		}
		queue[i], i = queue[child], child
	}
	queue[i] = last
	m.queue = queue[:size]
	return best
}
