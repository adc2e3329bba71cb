package grammar

import (
	"cmp"
	"slices"
)

// Alternatives that start alike are compiled as a trie, so that a list of
// 100,000 words is one reading of a reply and not 100,000.
const (
	maxTrieDepth = 256 // branchings, beyond which the ways stay apart
	longList     = 64  // ways, from which on their nodes are marked as listed
)

// A way is one alternative of a choice: some text, and then the rest.
type way struct {
	text string
	rest []*Expr
}

// head returns what ways must have in common to share a node: a first byte, a marker, or else nothing.
func (w way) head() string {
	switch {
	case w.text != "":
		return w.text[:1]
	case len(w.rest) > 0 && w.rest[0].kind == markerExpr:
		return "marker " + w.rest[0].text
	}
	return ""
}

// unfold appends w with any literal that it starts with as its text, or its own ways if it is just a choice.
func unfold(ways []way, w way) []way {
	for w.text == "" && len(w.rest) > 0 {
		switch first := w.rest[0]; {
		case first.kind == literalExpr:
			w = way{first.text, w.rest[1:]}
		case first.kind == sequenceExpr && len(w.rest) == 1:
			w.rest = first.items
		case first.kind == choiceExpr && len(w.rest) == 1:
			for i := range first.items {
				ways = unfold(ways, way{rest: first.items[i : i+1]})
			}
			return ways
		default:
			return append(ways, w)
		}
	}
	return append(ways, w)
}

// choice returns the node that matches any of a choice's ways and goes on to next.
func (a *assembler) choice(e *Expr, next int32) int32 {
	ways, first := unfold(nil, way{rest: []*Expr{e}}), len(a.nodes)
	start := a.trie(ways, next, 0)
	for i := first; i < len(a.nodes) && len(ways) >= longList; i++ {
		a.nodes[i].listed = true
	}
	return start
}

func (a *assembler) trie(ways []way, next int32, depth int) int32 {
	slices.SortFunc(ways, func(v, w way) int { return cmp.Compare(v.head(), w.head()) })
	start := failNode
	for len(ways) > 0 && len(a.nodes) <= maxNodes {
		head, alike := ways[0].head(), 1
		for head != "" && depth < maxTrieDepth && alike < len(ways) && ways[alike].head() == head {
			alike++
		}
		start, ways = a.fork(start, a.branch(ways[:alike], next, depth)), ways[alike:]
	}
	return start
}

// branch matches ways of one head.
func (a *assembler) branch(ways []way, next int32, depth int) int32 {
	first := ways[0]
	if len(ways) == 1 {
		return a.literal(first.text, a.emit(Sequence(first.rest...), next))
	}
	shared := len(first.text)
	for _, w := range ways {
		same := 0
		for same < min(shared, len(w.text)) && w.text[same] == first.text[same] {
			same++
		}
		shared = same
	}
	// The tails take the ways' place where they can, or every level would hold a copy.
	tails := ways[:0:0]
	for _, w := range ways {
		if w.text = w.text[shared:]; shared == 0 {
			w.rest = w.rest[1:]
		}
		tails = unfold(tails, w)
	}
	if len(tails) <= len(ways) {
		tails = ways[:copy(ways, tails)]
	}
	if next = a.trie(tails, next, depth+1); shared == 0 {
		return a.emit(first.rest[0], next)
	}
	return a.literal(first.text[:shared], next)
}
