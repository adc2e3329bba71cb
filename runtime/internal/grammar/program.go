package grammar

import (
	"fmt"
	"unicode/utf8"
)

const maxNodes = 1 << 21

// A program is a grammar as a network of nodes that read bytes and call rules.
type program struct {
	nodes  []node
	rules  []rule // the first is the root
	tokens []*tokenSet
	named  runeSet // tokens that the grammar names, which text therefore never matches

	// Bytes that no node tells apart share a class, and so a transition.
	classOf [256]uint8
	classes int
}

type node struct {
	op       operation
	lo, hi   byte
	live     bool // the rule's end can be reached from here
	nullable bool // and without reading anything
	listed   bool // it is part of a long list of alternatives
	next     int32
	other    int32 // a fork's second way; the rule that a loop calls; the index of a set of tokens
	min, max int32
}

type operation uint8

const (
	opFail   operation = iota
	opAccept           // the reply may end
	opReturn
	opByte  // reads one from lo to hi
	opToken // reads one of tokens
	opFork
	opLoop // calls a rule from min to max times
)

// Every program starts with these nodes.
const (
	failNode int32 = iota
	acceptNode
	returnNode
	startNode
)

type rule struct {
	name  string
	start int32
	rank  int32 // above that of every rule that can call it before reading anything
}

type assembler struct {
	*program
	control func(spelling string) (int32, bool)
	indexes map[*Expr]int32
	bodies  []*Expr
	spans   []span // of the named tokens
}

// assemble compiles root. Control finds the control token of a marker.
func assemble(root *Expr, control func(string) (int32, bool)) (*program, error) {
	a := &assembler{program: &program{}, control: control, indexes: map[*Expr]int32{}}
	a.nodes = []node{{op: opFail}, {op: opAccept}, {op: opReturn}}
	a.emit(Shared(root), acceptNode)
	for i := 0; i < len(a.bodies); i++ {
		start := a.emit(a.bodies[i], returnNode)
		a.rules[i].start = start
	}
	if len(a.nodes) > maxNodes {
		return nil, fmt.Errorf("it is too large: the limit is %d elements once compiled", maxNodes)
	}
	a.named = newSet(a.spans...)
	return a.program, a.analyze()
}

func (a *assembler) add(n node) int32 {
	a.nodes = append(a.nodes, n)
	return int32(len(a.nodes) - 1)
}

// emit returns the node that matches e and goes on to next.
func (a *assembler) emit(e *Expr, next int32) int32 {
	if len(a.nodes) > maxNodes {
		return failNode
	}
	switch e.kind {
	case literalExpr:
		return a.literal(e.text, next)
	case markerExpr:
		text := a.literal(e.text, next)
		if id, ok := a.control(e.text); ok {
			return a.fork(text, a.token(&tokenSet{ids: runeSet{{id, id}}}, next))
		}
		return text
	case runesExpr:
		var parts []encoding
		for _, s := range e.runes.and(anyRune) {
			encodings(s.lo, s.hi, func(first, last []byte) { parts = append(parts, encoding{first, last}) })
		}
		return a.characters(parts, 0, next)
	case tokensExpr:
		a.spans = append(a.spans, e.tokens.ids...)
		return a.token(e.tokens, next)
	case sequenceExpr:
		for i := len(e.items) - 1; i >= 0; i-- {
			next = a.emit(e.items[i], next)
		}
	case choiceExpr:
		return a.choice(e, next)
	case repeatExpr:
		return a.add(node{op: opLoop, other: a.index(e.items[0]), min: int32(e.min), max: int32(e.max), next: next})
	case ruleExpr:
		return a.add(node{op: opLoop, other: a.index(e), min: 1, max: 1, next: next})
	}
	return next
}

func (a *assembler) literal(text string, next int32) int32 {
	for i := len(text) - 1; i >= 0; i-- {
		next = a.add(node{op: opByte, lo: text[i], hi: text[i], next: next})
	}
	return next
}

func (a *assembler) token(set *tokenSet, next int32) int32 {
	a.tokens = append(a.tokens, set)
	return a.add(node{op: opToken, other: int32(len(a.tokens) - 1), next: next})
}

func (a *assembler) fork(first, second int32) int32 {
	if first == failNode {
		return second
	}
	return a.add(node{op: opFork, next: first, other: second})
}

func (a *assembler) index(e *Expr) int32 {
	i, ok := a.indexes[e]
	if !ok {
		i = int32(len(a.rules))
		a.indexes[e] = i
		a.rules, a.bodies = append(a.rules, rule{name: e.text}), append(a.bodies, e.items[0])
	}
	return i
}

type encoding struct{ first, last []byte }

// characters matches sorted encodings from some byte on. It builds a trie, since a
// class such as all letters has hundreds of parts but only a few first bytes.
func (a *assembler) characters(parts []encoding, at int, next int32) int32 {
	start := failNode
	for len(parts) > 0 {
		if at == len(parts[0].first) {
			return next
		}
		lo, hi, same := parts[0].first[at], parts[0].last[at], 1
		for same < len(parts) && parts[same].first[at] == lo && parts[same].last[at] == hi {
			same++
		}
		rest := a.characters(parts[:same], at+1, next)
		start, parts = a.fork(start, a.add(node{op: opByte, lo: lo, hi: hi, next: rest})), parts[same:]
	}
	return start
}

// encodings splits a range without surrogates into parts whose encodings are
// exactly the byte strings that lie between first and last at every position.
func encodings(lo, hi rune, part func(first, last []byte)) {
	split := func(end rune) {
		encodings(lo, end, part)
		encodings(end+1, hi, part)
	}
	for _, lastOfLength := range []rune{0x7F, 0x7FF, 0xFFFF} {
		if lo <= lastOfLength && lastOfLength < hi {
			split(lastOfLength)
			return
		}
	}
	for trailing := 1; trailing < utf8.RuneLen(lo); trailing++ {
		switch low := rune(1)<<(6*trailing) - 1; {
		case lo&^low == hi&^low:
		case lo&low != 0:
			split(lo | low)
			return
		case hi&low != low:
			split(hi&^low - 1)
			return
		}
	}
	part(utf8.AppendRune(nil, lo), utf8.AppendRune(nil, hi))
}
