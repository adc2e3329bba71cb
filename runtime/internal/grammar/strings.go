package grammar

import (
	"fmt"
	"math"
	"strings"
)

// A quoting is one way to write a string with escapes.
type quoting struct {
	mark    string
	plain   runeSet // what may stand for itself
	escapes string  // a pattern for what may follow a backslash, and then stands for one character
	// strays is what may follow a backslash that is no escape, and so stands for itself.
	strays runeSet
	// character spells each of a set without an escape if it can, and as Quote does.
	character func(runeSet) *Expr
}

var controls = runeSet{{0, 0x1F}}

// unicodeEscape is a code point or a surrogate pair.
const unicodeEscape = `u(([0-9a-cA-CeEfF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2}|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})`

func quotingsOf(n Notation) []quoting {
	if n != Python {
		return []quoting{newQuoting(`"`, controls, `["\\/bfnrt]|`+unicodeEscape, nil)}
	}
	// LFM's templates leave line breaks and backslashes as they are, so its models may too.
	barred := controls.and(setOf("\t\n\r").complement())
	strays := controls.complement().and(setOf(`"'\01234567NUabfnrtuvx`).complement())
	const escapes = `["'\\bfnrt]|x[0-9a-fA-F]{2}|` + unicodeEscape
	return []quoting{newQuoting(`"`, barred, escapes, strays), newQuoting("'", barred, escapes, strays)}
}

func newQuoting(mark string, barred runeSet, escapes string, strays runeSet) quoting {
	q := quoting{mark: mark, plain: barred.complement().and(setOf(mark + `\`).complement()), escapes: escapes, strays: strays}
	escaped := newSet(append(setOf(mark+`\`), controls...)...)
	q.character = sharing(func(set runeSet) *Expr {
		ways := []*Expr{oneOf(set.and(q.plain))}
		for _, s := range set.and(escaped) {
			for r := s.lo; r <= s.hi; r++ {
				ways = append(ways, Text(q.escape(r)))
			}
		}
		return Choice(ways...)
	})
	return q
}

func (q quoting) escape(r rune) string {
	switch {
	case string(r) == q.mark:
		return `\` + q.mark
	case r == '"':
		return `"`
	}
	return escape(r)
}

func (q quoting) quote(text string) string {
	var b strings.Builder
	for _, r := range text {
		b.WriteString(q.escape(r))
	}
	return q.mark + b.String() + q.mark
}

// exactString matches one string.
func (t *translator) exactString(text string) *Expr {
	switch t.notation {
	case Gemma:
		return Sequence(Marker(GemmaQuote), t.verbatim(text, GemmaQuote), Marker(GemmaQuote))
	case GLM:
		return t.verbatim(Quote(text), GLM.Element().ValueEnd)
	}
	ways := make([]*Expr, len(t.quotings))
	for i, q := range t.quotings {
		ways[i] = t.literal(q.quote(text))
	}
	return Choice(ways...)
}

// text shares a rule among equal strings, since one with a format and a length takes many states.
func (t *translator) text(s shape) *Expr {
	key := fmt.Append(nil, "string", s.length(), t.lenient && t.notation != JSON) // see enforced
	for _, schema := range s {
		key = append(key, schema.format...)
		for _, program := range schema.patterns {
			key = fmt.Appendf(key, " %p", program)
		}
	}
	t.spend(len(key) / 32)
	return t.rule(string(key), func() *Expr { return t.string(t.patterns(s), s.length()) })
}

// string matches the strings that a accepts and that have a length within c.
func (t *translator) string(a automaton, c count) *Expr {
	switch {
	case t.notation == Gemma:
		return Sequence(Marker(GemmaQuote), t.unescaped(a, c, GemmaQuote), Marker(GemmaQuote))
	case t.notation == GLM: // even within JSON, that tag would end the argument
		a = t.without(a, c, GLM.Element().ValueEnd)
	case a != nil:
		a = t.within(a, c)
	}
	ways := make([]*Expr, len(t.quotings))
	for i, q := range t.quotings {
		if a == nil {
			ways[i] = Sequence(Text(q.mark), t.characters(q, c), Text(q.mark))
		} else {
			ways[i] = Sequence(Text(q.mark), a.expr(q.character), Text(q.mark))
		}
	}
	return Choice(ways...)
}

// characters matches any within c, in every spelling.
func (t *translator) characters(q quoting, c count) *Expr {
	character := t.rule("character"+q.mark, func() *Expr {
		return Choice(oneOf(q.plain), Sequence(Text(`\`), t.whole(q.escapes).expr(oneOf)))
	})
	if q.strays != nil && c == anyCount { // a stray makes two characters
		character = Choice(character, Sequence(Text(`\`), t.raw(q.strays)))
	}
	return Repeat(character, c.least, c.most)
}

// within limits the length of what a accepts.
func (t *translator) within(a automaton, c count) automaton {
	if c.most == math.MaxInt32-1 {
		c.most = Unbounded
	}
	return t.intersect(a, t.lengths(c.least, c.most))
}

// verbatim matches text, unless it holds the delimiter that would end it.
func (t *translator) verbatim(text, delimiter string) *Expr {
	if strings.Contains(text, delimiter) {
		return Choice()
	}
	return t.literal(text)
}

// unescaped matches what without accepts, as it is.
func (t *translator) unescaped(a automaton, c count, delimiter string) *Expr {
	if a == nil && t.enforced(c) == anyCount {
		return t.rule(delimiter, func() *Expr { return t.avoiding(delimiter).expr(t.raw) })
	}
	return t.without(a, c, delimiter).expr(t.raw)
}

// without accepts the strings that a does, of a length within c, that do not hold their delimiter.
func (t *translator) without(a automaton, c count, delimiter string) automaton {
	return t.intersect(t.within(a, t.enforced(c)), t.avoiding(delimiter))
}

// enforced drops a high bound from a length. It takes states for every
// length, and a model that is not held to its schema seldom says this much.
func (t *translator) enforced(c count) count {
	if t.lenient && c.most > 256 {
		c.most = Unbounded
	}
	return c
}
