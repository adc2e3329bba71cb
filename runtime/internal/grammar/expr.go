package grammar

import (
	"cmp"
	"slices"
	"unicode"
)

// Unbounded is the upper count of a repetition that has none.
const Unbounded = -1

// An Expr describes a set of replies. It is immutable once built, and may be shared.
type Expr struct {
	kind     exprKind
	text     string // of a literal or marker; a rule's name
	items    []*Expr
	runes    runeSet
	tokens   *tokenSet
	min, max int
}

type exprKind uint8

const (
	literalExpr exprKind = iota
	markerExpr
	runesExpr
	tokensExpr
	sequenceExpr
	choiceExpr
	repeatExpr
	ruleExpr // compiled once however often it is used, and so the only way to recur
)

// Text matches s, which must be valid UTF-8.
func Text(s string) *Expr { return &Expr{kind: literalExpr, text: s} }

// Marker matches s as text, and also the control token of that spelling, if there is one.
func Marker(s string) *Expr { return &Expr{kind: markerExpr, text: s} }

// Sequence matches its items one after another.
func Sequence(items ...*Expr) *Expr { return &Expr{kind: sequenceExpr, items: items} }

// Choice matches any of its items. Without items it matches nothing.
func Choice(items ...*Expr) *Expr { return &Expr{kind: choiceExpr, items: items} }

// Optional matches the sequence of its items, or the empty text.
func Optional(items ...*Expr) *Expr { return Choice(Sequence(items...), Sequence()) }

// Repeat matches e from least to most times. Large counts cost nothing.
func Repeat(e *Expr, least, most int) *Expr {
	switch {
	case most != Unbounded && most < least:
		return Choice()
	case most == 0:
		return Sequence()
	}
	return &Expr{kind: repeatExpr, items: []*Expr{Shared(e)}, min: least, max: most}
}

// Shared matches what e does, and is compiled only once.
func Shared(e *Expr) *Expr {
	if e.kind == ruleExpr {
		return e
	}
	return newRule("").define(e)
}

// AnyOf matches one of the characters of s.
func AnyOf(s string) *Expr { return oneOf(setOf(s)) }

func oneOf(set runeSet) *Expr { return &Expr{kind: runesExpr, runes: set} }

// newRule returns a rule that can be used before it is defined.
func newRule(name string) *Expr { return &Expr{kind: ruleExpr, text: name} }

func (e *Expr) define(body *Expr) *Expr {
	e.items = []*Expr{body}
	return e
}

// A span is an inclusive range of characters or token ids.
type span struct{ lo, hi rune }

// A runeSet is sorted, and its spans neither overlap nor touch.
type runeSet []span

// anyRune leaves out the surrogates, which UTF-8 cannot encode.
var anyRune = runeSet{{0, 0xD7FF}, {0xE000, unicode.MaxRune}}

func newSet(spans ...span) runeSet {
	var set runeSet
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.lo, b.lo) }) {
		if last := len(set) - 1; last >= 0 && s.lo <= set[last].hi+1 {
			set[last].hi = max(set[last].hi, s.hi)
		} else {
			set = append(set, s)
		}
	}
	return set
}

func setOf(characters string) runeSet {
	var spans []span
	for _, r := range characters {
		spans = append(spans, span{r, r})
	}
	return newSet(spans...)
}

func (s runeSet) has(r rune) bool {
	i, _ := slices.BinarySearchFunc(s, r, func(s span, r rune) int { return cmp.Compare(s.hi, r) })
	return i < len(s) && s[i].lo <= r
}

func (s runeSet) and(t runeSet) (both runeSet) {
	for len(s) > 0 && len(t) > 0 {
		if lo, hi := max(s[0].lo, t[0].lo), min(s[0].hi, t[0].hi); lo <= hi {
			both = append(both, span{lo, hi})
		}
		if s[0].hi < t[0].hi {
			s = s[1:]
		} else {
			t = t[1:]
		}
	}
	return both
}

func (s runeSet) complement() (gaps runeSet) {
	next := rune(0)
	for _, sp := range s {
		if sp.lo > next {
			gaps = append(gaps, span{next, sp.lo - 1})
		}
		next = sp.hi + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, span{next, unicode.MaxRune})
	}
	return gaps.and(anyRune)
}

// A tokenSet matches whole tokens.
type tokenSet struct {
	ids     runeSet
	negated bool
}

func (s *tokenSet) has(id int32) bool { return s.ids.has(id) != s.negated }
