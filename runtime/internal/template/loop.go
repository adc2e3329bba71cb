package template

import "math"

type forStatement struct {
	target          target
	source          expression
	condition       expression // may be nil
	recursive       bool
	body, otherwise []statement
}

func (s *forStatement) execute(r *renderer) flow {
	return s.runOver(r, r.evaluate(s.source), r.scope, 1)
}

func (s *forStatement) runOver(r *renderer, source Value, outer *scope, depth int) (f flow) {
	l := &loop{statement: s, renderer: r, outer: outer, depth: depth, waiting: r.iterate(source)}
	if s.condition == nil {
		l.items, l.waiting = l.waiting, nil
	}
	finished := false // Jinja runs the else unless some turn reached the end of the body
	for ; f != breakLoop && l.has(l.index); l.index++ {
		r.within(outer, func() {
			r.scope.set("loop", l)
			s.target.assign(r, l.items[l.index])
			f = r.run(s.body)
		})
		finished = finished || f == proceed
	}
	f = proceed
	if !finished {
		r.within(outer, func() { f = r.run(s.otherwise) })
	}
	return f
}

// A loop is the variable of that name inside a for statement.
type loop struct {
	statement    *forStatement
	renderer     *renderer
	outer        *scope
	items        []Value // those that have passed the condition
	waiting      []Value // those not yet tested
	index, depth int
	lastChanged  Value
}

// has reports whether there is an item at index. It tests the condition as late
// as it can, as Jinja does, because the body may change what the condition reads.
func (l *loop) has(index int) bool {
	r := l.renderer
	for index >= len(l.items) && len(l.waiting) > 0 {
		item := l.waiting[0]
		l.waiting = l.waiting[1:]
		r.within(l.outer, func() {
			l.statement.target.assign(r, item)
			if truth(r.evaluate(l.statement.condition)) {
				l.items = append(l.items, item)
			}
		})
	}
	return 0 <= index && index < len(l.items)
}

func (l *loop) length() int {
	l.has(math.MaxInt)
	return len(l.items)
}

func (l *loop) attribute(name string) (Value, bool) {
	switch name {
	case "index":
		return l.index + 1, true
	case "index0":
		return l.index, true
	case "revindex":
		return l.length() - l.index, true
	case "revindex0":
		return l.length() - l.index - 1, true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "length":
		return l.length(), true
	case "depth":
		return l.depth, true
	case "depth0":
		return l.depth - 1, true
	case "previtem":
		return l.item(l.index - 1)
	case "nextitem":
		return l.item(l.index + 1)
	case "cycle":
		return &function{name, l.cycle}, true
	case "changed":
		return &function{name, l.changed}, true
	}
	return nil, false
}

func (l *loop) item(index int) (Value, bool) {
	if !l.has(index) {
		return nil, false
	}
	return l.items[index], true
}

func (l *loop) cycle(c call) Value {
	c.need(0, "")
	return c.positional[l.index%len(c.positional)]
}

func (l *loop) changed(c call) Value {
	previous := l.lastChanged
	l.lastChanged = newTuple(c.positional...)
	return !c.equal(previous, l.lastChanged)
}

// recurse is what calling the loop does.
func (l *loop) recurse(c call) Value {
	if !l.statement.recursive {
		fail("only a loop marked recursive can be called")
	}
	return c.capture(func() { l.statement.runOver(c.renderer, c.need(0, "iterable"), l.outer, l.depth+1) })
}
