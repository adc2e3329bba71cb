package grammar

import (
	"container/heap"
	"errors"
)

const (
	maxCacheBytes = 16 << 20 // of one grammar's states and masks, beyond which they are dropped

	// Work is counted in nodes visited. A reply starts with maxWork and earns more
	// with each token, so one grammar cannot keep holding up the other replies.
	maxWork      = 1 << 20
	workPerToken = 1 << 15
	// A step along a list of words is not ambiguity, and a mask may need one for every
	// token of the vocabulary. It is free if it moves few threads, makes no frame and takes little work.
	listThreads, listWork = 2, 1024
)

var errAmbiguous = errors.New("the grammar is too ambiguous: following all its readings of the reply takes too much work")

// A thread is one reading of the text so far.
type thread struct {
	node  int32
	count int32 // of the calls that a loop has made
	frame *frame
}

// A frame is one call of a rule, and lists the threads that go on when it
// returns. All calls of a rule at one position share a frame, as in Earley's
// parser, so that an ambiguous grammar does not multiply stacks.
type frame struct {
	id      uint64
	callers []thread
}

// A state is all readings of the text so far. Equal states are one value, so the
// machine is a DFA that is built as far as it is used.
type state struct {
	threads []thread // those about to read
	accepts bool
	next    []*state // by class of byte; nil until known
	mask    bitSet   // the tokens that may follow; nil until known
}

// A machine runs a program. It is not safe for concurrent use.
type machine struct {
	*program
	dead            *state
	states          map[string]*state
	closed          map[string]*state // by the threads that it was closed from
	frames          map[string]*frame
	lastID          uint64
	bytes           int // held by the states and frames, roughly
	work, allowance int

	// The scratch space of close.
	seen    map[thread]struct{}
	todo    []thread
	reading []thread
	calls   callQueue
	key     []byte
}

func newMachine(p *program) *machine {
	m := &machine{program: p, allowance: maxWork, seen: map[thread]struct{}{}}
	m.states, m.closed, m.frames = map[string]*state{}, map[string]*state{}, map[string]*frame{}
	m.dead = m.state(nil)
	return m
}

func (m *machine) start() *state {
	m.todo = append(m.todo, thread{node: startNode, frame: &frame{}})
	return m.close()
}

// begin opens a fresh budget of work.
func (m *machine) begin(allowance int) { m.work, m.allowance = 0, allowance }

// dropScratch lets go of scratch space that an ambiguous state has made large.
func (m *machine) dropScratch() {
	if cap(m.todo)+cap(m.reading)+cap(m.calls) > 4096 {
		m.todo, m.reading, m.calls, m.key = nil, nil, nil, nil
	}
}

// forget drops the states and masks. Those that callers hold stay valid.
func (m *machine) forget() {
	for _, s := range m.states {
		clear(s.next)
		s.mask = nil
	}
	m.states, m.closed, m.frames, m.bytes = map[string]*state{"": m.dead}, map[string]*state{}, map[string]*frame{}, 0
}

// exhausted reports whether the results since begin are void.
func (m *machine) exhausted() bool { return m.work > m.allowance }

func (m *machine) step(s *state, b byte) *state {
	if next := s.next[m.classOf[b]]; next != nil {
		return next
	}
	return m.learn(s, b)
}

func (m *machine) learn(s *state, b byte) *state {
	if m.bytes > maxCacheBytes {
		m.forget()
	}
	before, frames := m.work, m.lastID
	if m.work += len(s.threads) / 8; m.exhausted() {
		return m.dead
	}
	listed := true
	for _, t := range s.threads {
		n := &m.nodes[t.node]
		if listed = listed && n.listed; n.op == opByte && n.lo <= b && b <= n.hi {
			m.todo = append(m.todo, thread{node: n.next, frame: t.frame})
		}
	}
	listed = listed && len(m.todo) <= listThreads
	next := m.advance()
	if m.exhausted() {
		return m.dead
	}
	if listed && m.lastID == frames && m.work-before <= listWork {
		m.work = before
	}
	s.next[m.classOf[b]] = next
	return next
}

// advance returns the state of the threads in todo, which have just read a byte.
func (m *machine) advance() *state {
	if len(m.todo) == 0 {
		return m.dead
	}
	// Many bytes move the same threads, as do the last bytes of all characters of a class.
	m.setKey(m.todo)
	next := m.closed[string(m.key)]
	if next == nil {
		key := string(m.key)
		if next = m.close(); m.exhausted() {
			return m.dead
		}
		m.closed[key], m.bytes = next, m.bytes+48+len(key)
	}
	m.todo = m.todo[:0]
	return next
}

// close returns the state of all threads that those in todo reach without reading.
func (m *machine) close() *state {
	if len(m.todo) == 0 {
		return m.dead
	}
	m.reading = m.reading[:0]
	m.follow(true)
	// Taken by rank, a rule has all its callers by the time it is entered.
	for len(m.calls) > 0 {
		var callers []thread
		first := m.calls[0]
		for len(m.calls) > 0 && m.calls[0].rank == first.rank {
			callers = append(callers, heap.Pop(&m.calls).(call).caller)
		}
		m.todo = append(m.todo, thread{node: first.start, frame: m.frame(callers)})
		m.follow(false)
	}
	if len(m.seen) > 1024 {
		m.seen = map[thread]struct{}{} // clearing costs as much as the map ever held
	}
	clear(m.seen)
	if m.exhausted() {
		return m.dead
	}
	return m.state(m.reading)
}

// follow empties todo. A rule that was only just entered does not return: its caller has skipped it.
func (m *machine) follow(returns bool) {
	for len(m.todo) > 0 {
		t := m.todo[len(m.todo)-1]
		m.todo = m.todo[:len(m.todo)-1]
		n := &m.nodes[t.node]
		if m.work++; !n.live || m.exhausted() {
			continue
		}
		if _, ok := m.seen[t]; ok {
			continue
		}
		m.seen[t] = struct{}{}
		switch n.op {
		case opFork:
			m.todo = append(m.todo, thread{node: n.next, frame: t.frame}, thread{node: n.other, frame: t.frame})
		case opLoop:
			m.loop(t, n)
		case opReturn:
			if returns {
				m.todo = append(m.todo, t.frame.callers...)
			}
		default:
			m.reading = append(m.reading, t)
		}
	}
}

func (m *machine) loop(t thread, n *node) {
	after := thread{node: n.next, frame: t.frame}
	if t.count >= n.min || m.isNullable(n.other) {
		m.todo = append(m.todo, after)
	}
	switch {
	case n.max == Unbounded:
		after = thread{t.node, min(t.count+1, n.min), t.frame}
	case t.count+1 < n.max:
		after = thread{t.node, t.count + 1, t.frame}
	}
	callers := []thread{after}
	if after.node == returnNode {
		callers = t.frame.callers // a tail call, so right recursion comes back to the same state
	}
	for _, caller := range callers {
		m.work++
		heap.Push(&m.calls, call{&m.rules[n.other], caller})
	}
}

type call struct {
	*rule
	caller thread
}

// A callQueue is a heap with the lowest rank first.
type callQueue []call

func (q callQueue) Len() int           { return len(q) }
func (q callQueue) Less(i, j int) bool { return q[i].rank < q[j].rank }
func (q callQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *callQueue) Push(c any)        { *q = append(*q, c.(call)) }

func (q *callQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
