package template

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// split is str.split, or from the right str.rsplit.
func split(c call, t Text, fromRight bool) []Value {
	separator, limit := c.get(0, "sep", nil), needInt(c.get(1, "maxsplit", -1))
	switch {
	case separator == nil:
		return c.splitAtSpace(t, limit, fromRight)
	case needText(separator).s == "":
		fail("the separator cannot be empty")
	case fromRight:
		return c.splitFromRight(t, needText(separator).s, limit)
	}
	return c.splitAt(t, needText(separator).s, limit)
}

func (r *renderer) addPart(parts []Value, part Text) []Value {
	r.spend(objectSteps)
	return grow(parts, part)
}

// splitAt cuts at most limit times, or everywhere if limit is negative.
func (r *renderer) splitAt(t Text, separator string, limit int) (parts []Value) {
	for i := strings.Index(t.s, separator); i >= 0 && len(parts) != limit; i = strings.Index(t.s, separator) {
		parts, t = r.addPart(parts, t.slice(0, i)), t.from(i+len(separator))
	}
	return r.addPart(parts, t)
}

func (r *renderer) splitFromRight(t Text, separator string, limit int) (parts []Value) {
	for i := strings.LastIndex(t.s, separator); i >= 0 && len(parts) != limit; i = strings.LastIndex(t.s, separator) {
		parts, t = r.addPart(parts, t.from(i+len(separator))), t.slice(0, i)
	}
	parts = r.addPart(parts, t)
	slices.Reverse(parts)
	return parts
}

func (r *renderer) splitAtSpace(t Text, limit int, fromRight bool) (parts []Value) {
	inWord := func(r rune) bool { return !isSpace(r) }
	// cut takes the characters of a class off the end that the split works from.
	cut := func(in func(rune) bool) (taken Text) {
		if fromRight {
			i := len(strings.TrimRightFunc(t.s, in))
			taken, t = t.from(i), t.slice(0, i)
		} else {
			i := len(t.s) - len(strings.TrimLeftFunc(t.s, in))
			taken, t = t.slice(0, i), t.from(i)
		}
		return taken
	}
	for cut(isSpace); t.s != "" && len(parts) != limit; cut(isSpace) {
		parts = r.addPart(parts, cut(inWord))
	}
	if t.s != "" {
		parts = r.addPart(parts, t)
	}
	if fromRight {
		slices.Reverse(parts)
	}
	return parts
}

// lines is str.splitlines.
func (r *renderer) lines(t Text, keepEnds bool) (lines []Value) {
	isBreak := func(r rune) bool {
		return '\n' <= r && r <= '\r' || 0x1c <= r && r <= 0x1e || r == 0x85 || r == 0x2028 || r == 0x2029
	}
	for t.s != "" {
		end := strings.IndexFunc(t.s, isBreak)
		if end < 0 {
			return r.addPart(lines, t)
		}
		_, width := utf8.DecodeRuneInString(t.s[end:])
		if strings.HasPrefix(t.s[end:], "\r\n") {
			width = 2
		}
		next := end + width
		if keepEnds {
			end = next
		}
		lines, t = r.addPart(lines, t.slice(0, end)), t.from(next)
	}
	return lines
}

func partition(t Text, separator string, fromRight bool) Value {
	find, missing := strings.Index, len(t.s)
	if fromRight {
		find, missing = strings.LastIndex, 0
	}
	start := find(t.s, separator)
	end := start + len(separator)
	if start < 0 {
		start, end = missing, missing
	}
	return newTuple(t.slice(0, start), t.slice(start, end), t.from(end))
}
