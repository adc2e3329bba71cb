package template

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// text is Python's str.
func (r *renderer) text(v Value) Text {
	switch v := v.(type) {
	case Text:
		return v
	case undefined:
		return Text{}
	}
	return r.repr(v)
}

// repr is Python's repr.
func (r *renderer) repr(v Value) Text {
	var b builder
	r.writeRepr(&b, v)
	r.made(b.text())
	return b.text()
}

func (r *renderer) writeRepr(b *builder, v Value) {
	r.enter()
	defer r.leave()
	switch v := v.(type) {
	case nil:
		b.literal("None")
	case bool:
		if v {
			b.literal("True")
		} else {
			b.literal("False")
		}
	case int, hugeInteger:
		b.literal(fmt.Sprint(v))
	case float64:
		b.literal(floatRepr(v))
	case Text:
		b.write(quote(v))
	case *list:
		r.writeListRepr(b, v)
	case *Dict:
		b.literal("{")
		for i, key := range v.keys {
			if i > 0 {
				b.literal(", ")
			}
			r.writeRepr(b, key)
			b.literal(": ")
			r.writeRepr(b, v.values[i])
		}
		b.literal("}")
	case *namespace:
		b.literal("<Namespace ")
		r.writeRepr(b, v.attributes)
		b.literal(">")
	case undefined:
		b.literal("Undefined")
	default: // Python prints an address here, which no prompt can depend on
		b.literal("<" + typeName(v) + ">")
	}
}

func (r *renderer) writeListRepr(b *builder, l *list) {
	opening, closing := "[", "]"
	switch {
	case l.isTuple() && len(l.items) == 1:
		opening, closing = "(", ",)"
	case l.isTuple():
		opening, closing = "(", ")"
	case l.kind != plainList:
		opening, closing = string(l.kind)+"([", "])"
	}
	b.literal(opening)
	for i, item := range l.items {
		if i > 0 {
			b.literal(", ")
		}
		r.writeRepr(b, item)
	}
	b.literal(closing)
}

// floatRepr gives the shortest digits that read back as f, laid out as Python does.
func floatRepr(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size >= 1e16 || size != 0 && size < 1e-4:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// quote is the repr of a string.
func quote(t Text) Text {
	mark := "'"
	if strings.Contains(t.s, "'") && !strings.Contains(t.s, `"`) {
		mark = `"`
	}
	escaped := escapeEach(t, func(c rune) string {
		switch {
		case c == '\\' || c == rune(mark[0]):
			return `\` + string(c)
		case c == '\n' || c == '\r' || c == '\t':
			return strings.Trim(strconv.QuoteRune(c), "'")
		case unicode.IsPrint(c):
			return ""
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		case c <= 0xffff:
			return fmt.Sprintf(`\u%04x`, c)
		}
		return fmt.Sprintf(`\U%08x`, c)
	})
	return concatenate(Trusted(mark), escaped, Trusted(mark))
}

// escapeEach replaces the characters for which escape returns something.
func escapeEach(t Text, escape func(rune) string) Text {
	return t.convert(func(s string) string {
		var b strings.Builder
		for s != "" {
			c, width := utf8.DecodeRuneInString(s)
			if escaped := escape(c); escaped != "" {
				b.WriteString(escaped)
				checkTextSize(b.Len())
			} else {
				b.WriteString(s[:width])
			}
			s = s[width:]
		}
		return b.String()
	})
}

// escapeHTML is MarkupSafe's escape.
func escapeHTML(t Text) Text {
	if t.markup {
		return t
	}
	t.markup = true
	return escapeEach(t, func(c rune) string {
		if i := strings.IndexRune(`&<>'"`, c); i >= 0 {
			return [...]string{"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"}[i]
		}
		return ""
	})
}
