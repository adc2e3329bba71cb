package template

import (
	"cmp"
	"iter"
	"strings"
	"unicode"
)

// Text is a string that knows which of its bytes came from untrusted input.
// Every operation carries that along, byte by byte.
type Text struct {
	s      string
	marks  string // empty if all is trusted; otherwise a mark for each byte of s
	markup bool   // the result of the safe filter, which escapes what is added to it
}

const (
	trustedMark   = "t"
	untrustedMark = "u"
)

// Trusted returns text that is as good as the template's own.
func Trusted(s string) Text { return Text{s: s} }

// Untrusted returns text that stays marked wherever the template puts it.
func Untrusted(s string) Text { return Text{s: s, marks: strings.Repeat(untrustedMark, len(s))} }

// Join returns the texts with a trusted separator between them. Each byte keeps its mark.
func Join(texts []Text, separator string) Text {
	s, marks := make([]string, len(texts)), make([]string, len(texts))
	for i, t := range texts {
		s[i], marks[i] = t.s, cmp.Or(t.marks, strings.Repeat(trustedMark, len(t.s)))
	}
	return Text{s: strings.Join(s, separator), marks: strings.Join(marks, strings.Repeat(trustedMark, len(separator)))}
}

func (t Text) String() string { return t.s }

// HasUntrusted reports whether any byte from start up to end came from untrusted input.
func (t Text) HasUntrusted(start, end int) bool {
	return t.marks != "" && strings.Contains(t.marks[start:end], untrustedMark)
}

// derive returns s, trusted only if all of t is.
func (t Text) derive(s string) Text {
	if t.HasUntrusted(0, len(t.s)) {
		return Untrusted(s)
	}
	return Trusted(s)
}

// slice takes a range of bytes.
func (t Text) slice(start, end int) Text {
	t.s = t.s[start:end]
	if t.marks != "" {
		t.marks = t.marks[start:end]
	}
	return t
}

func (t Text) from(start int) Text { return t.slice(start, len(t.s)) }

// characters yields each character; a byte of invalid UTF-8 is one.
func (t Text) characters() iter.Seq[Text] {
	return func(yield func(Text) bool) {
		start := 0
		for end := range t.s {
			if end > 0 && !yield(t.slice(start, end)) {
				return
			}
			start = end
		}
		if t.s != "" {
			yield(t.from(start))
		}
	}
}

// convert applies a character-by-character conversion to each stretch of equal trust.
func (t Text) convert(f func(string) string) Text {
	var b builder
	for rest := t; rest.s != ""; {
		end, opposite := len(rest.s), untrustedMark
		if rest.HasUntrusted(0, 1) {
			opposite = trustedMark
		}
		if i := strings.Index(rest.marks, opposite); i >= 0 {
			end = i
		}
		stretch := rest.slice(0, end)
		b.write(stretch.derive(f(stretch.s)))
		rest = rest.from(end)
	}
	converted := b.text()
	converted.markup = t.markup
	return converted
}

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

// A builder concatenates texts, up to the size limit.
type builder struct {
	s, marks strings.Builder
}

func (b *builder) write(t Text) {
	checkTextSize(b.s.Len() + len(t.s))
	if t.marks != "" {
		b.padMarks()
		b.marks.WriteString(t.marks)
	}
	b.s.WriteString(t.s)
}

// literal writes trusted text.
func (b *builder) literal(s string) { b.write(Trusted(s)) }

func (b *builder) padMarks() {
	b.marks.WriteString(strings.Repeat(trustedMark, b.s.Len()-b.marks.Len()))
}

func (b *builder) text() Text {
	if b.marks.Len() > 0 {
		b.padMarks()
	}
	return Text{s: b.s.String(), marks: b.marks.String()}
}

func concatenate(texts ...Text) Text {
	var b builder
	for _, t := range texts {
		b.write(t)
	}
	return b.text()
}

func (t Text) repeat(count int) Text {
	count = min(max(count, 0), maxTextBytes+1)
	checkTextSize(len(t.s) * count)
	return Text{strings.Repeat(t.s, count), strings.Repeat(t.marks, count), t.markup}
}

func checkTextSize(size int) {
	if size > maxTextBytes {
		fail("the text grows past the limit of %d MiB", maxTextBytes>>20)
	}
}
