package template

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endOfSource tokenKind = iota
	dataToken             // text outside the tags
	nameToken
	stringToken // its text is already unescaped
	numberToken
	signToken // an operator, a bracket or a tag's delimiter
)

type token struct {
	kind tokenKind
	text string
	line int
}

// maxNameBytes keeps the cost of looking a name up within one step.
const maxNameBytes = 256

// A lexer cuts a template into tokens and applies the white space rules:
// the - and + modifiers, trim_blocks and lstrip_blocks.
type lexer struct {
	rest      string
	lineStart bool // rest begins a line
	line      *int
	tokens    []token
}

func lex(source string, line *int) []token {
	source = strings.ReplaceAll(strings.ReplaceAll(source, "\r\n", "\n"), "\r", "\n")
	*line = 1
	l := &lexer{rest: strings.TrimSuffix(source, "\n"), lineStart: true, line: line}
	for l.rest != "" {
		switch l.data(findTag(l.rest)) {
		case "{#":
			l.comment()
		case "{{":
			l.tag("{{", "}}")
		case "{%":
			if after, ok := cutBareTag(l.rest, "raw"); ok {
				l.raw(after)
			} else {
				l.tag("{%", "%}")
			}
		}
	}
	l.emit(endOfSource, "")
	return l.tokens
}

func findTag(s string) int {
	for i := range len(s) - 1 {
		if s[i] == '{' && (s[i+1] == '{' || s[i+1] == '%' || s[i+1] == '#') {
			return i
		}
	}
	return len(s)
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, *l.line})
}

func (l *lexer) skip(n int) {
	if n > 0 {
		*l.line += strings.Count(l.rest[:n], "\n")
		l.lineStart, l.rest = l.rest[n-1] == '\n', l.rest[n:]
	}
}

func (l *lexer) skipTo(rest string) { l.skip(len(l.rest) - len(rest)) }

func (l *lexer) skipSpace() { l.skipTo(strings.TrimLeftFunc(l.rest, isSpace)) }

// data emits the text before the tag at end, and consumes and returns the tag's opening.
func (l *lexer) data(end int) (opening string) {
	text, tag := l.rest[:end], l.rest[end:]
	opening, tag = tag[:min(2, len(tag))], tag[min(2, len(tag)):]
	switch {
	case strings.HasPrefix(tag, "-"):
		text, tag = strings.TrimRightFunc(text, isSpace), tag[1:]
	case strings.HasPrefix(tag, "+"):
		tag = tag[1:]
	case opening == "{%" || opening == "{#":
		indent := strings.LastIndexByte(text, '\n') + 1
		if (indent > 0 || l.lineStart) && strings.TrimFunc(text[indent:], isSpace) == "" {
			text = text[:indent]
		}
	}
	if text != "" {
		l.emit(dataToken, text)
	}
	l.skipTo(tag)
	return opening
}

// closes consumes the end of a tag, if that is next, and the white space that goes with it.
func (l *lexer) closes(closing string) bool {
	switch {
	case strings.HasPrefix(l.rest, "-"+closing):
		l.skip(3)
		l.skipSpace()
	case closing != "}}" && strings.HasPrefix(l.rest, "+"+closing), closing != "}}" && strings.HasPrefix(l.rest, closing+"\n"):
		l.skip(3)
	case strings.HasPrefix(l.rest, closing):
		l.skip(2)
	default:
		return false
	}
	return true
}

func (l *lexer) comment() {
	end := strings.Index(l.rest, "#}")
	if end < 0 {
		fail("a comment is never closed with #}")
	}
	l.skip(max(end-1, 0))
	if !l.closes("#}") {
		l.skip(1)
		l.closes("#}")
	}
}

// cutBareTag recognizes the inside of a tag that holds one word, and returns s from the tag's end on.
func cutBareTag(s, word string) (string, bool) {
	s, ok := strings.CutPrefix(strings.TrimLeftFunc(s, isSpace), word)
	s = strings.TrimLeftFunc(s, isSpace)
	return s, ok && (strings.HasPrefix(s, "%}") || strings.HasPrefix(s, "-%}") || strings.HasPrefix(s, "+%}"))
}

func (l *lexer) raw(closing string) {
	if after, ok := strings.CutPrefix(closing, "%}"); ok {
		l.skipTo(after) // trim_blocks does not apply here
	} else {
		l.skipTo(closing)
		l.closes("%}")
	}
	for search := l.rest; ; {
		var found bool
		if _, search, found = strings.Cut(search, "{%"); !found {
			fail("raw is never closed with endraw")
		}
		if closing, ok := cutBareTag(strings.TrimLeft(search, "+-"), "endraw"); ok {
			l.data(len(l.rest) - len(search) - len("{%"))
			l.skipTo(closing)
			l.closes("%}")
			return
		}
	}
}

func (l *lexer) tag(opening, closing string) {
	l.emit(signToken, opening)
	// Inside brackets, }} ends two dicts rather than the tag.
	for brackets := 0; ; {
		l.skipSpace()
		if line := *l.line; brackets <= 0 && l.closes(closing) {
			l.tokens = append(l.tokens, token{signToken, closing, line})
			return
		}
		first, _ := utf8.DecodeRuneInString(l.rest)
		switch {
		case l.rest == "":
			fail("%s is never closed with %s", opening, closing)
		case first == '"' || first == '\'':
			l.stringLiteral()
		case isDigit(first):
			l.take(numberToken, l.numberLength())
		case first == '_' || unicode.IsLetter(first):
			l.take(nameToken, len(l.rest)-len(strings.TrimLeftFunc(l.rest, isWordCharacter)))
		default:
			l.take(signToken, signLength(l.rest))
			if strings.ContainsRune("([{", first) {
				brackets++
			} else if strings.ContainsRune(")]}", first) {
				brackets--
			}
		}
	}
}

func (l *lexer) take(kind tokenKind, n int) {
	if n > maxNameBytes {
		fail("%.20s... is longer than the limit of %d bytes", l.rest, maxNameBytes)
	}
	l.emit(kind, l.rest[:n])
	l.skip(n)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isWordCharacter(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsNumber(r) }

func signLength(s string) int {
	switch s[:min(2, len(s))] {
	case "//", "**", "==", "!=", "<=", ">=":
		return 2
	}
	if !strings.Contains("+-*/%~()[]{}<>=.,:|", s[:1]) {
		fail("unexpected character %.1q", s)
	}
	return 1
}

func (l *lexer) numberLength() int {
	s := l.rest
	run := func(from int, set string) int { return len(s) - len(strings.TrimLeft(s[from:], set)) }
	digitAt := func(i int) bool { return i < len(s) && isDigit(rune(s[i])) }
	const digits = "0123456789_"
	if len(s) > 2 && s[0] == '0' && strings.Contains("xXoObB", s[1:2]) {
		return run(2, digits+"abcdefABCDEF")
	}
	end := run(0, digits)
	if last := l.tokens[len(l.tokens)-1]; last.kind == signToken && last.text == "." {
		return end // in rows.0.1 both numbers are indices
	}
	if digitAt(end+1) && s[end] == '.' {
		end = run(end+1, digits)
	}
	if end < len(s) && (s[end] == 'e' || s[end] == 'E') && digitAt(run(end+1, "+-")) {
		end = run(run(end+1, "+-"), digits)
	}
	return end
}

func (l *lexer) stringLiteral() {
	var text strings.Builder
	quote, s := l.rest[0], l.rest[1:]
	for s == "" || s[0] != quote {
		switch {
		case len(s) < 2:
			fail("a string is never closed")
		case s[0] == '\\':
			s = unescape(&text, s[1:])
		default:
			text.WriteByte(s[0])
			s = s[1:]
		}
	}
	l.emit(stringToken, text.String())
	l.skipTo(s[1:])
}

// unescape writes the Python escape sequence that s starts with, after its backslash, and returns the rest.
func unescape(text *strings.Builder, s string) string {
	if i := strings.IndexByte(`abfnrtv\'"`, s[0]); i >= 0 {
		text.WriteByte("\a\b\f\n\r\t\v\\'\""[i])
		return s[1:]
	}
	start, base, end := 1, 16, 0
	switch s[0] {
	case '\n':
		return s[1:]
	case 'x':
		end = 3
	case 'u':
		end = 5
	case 'U':
		end = 9
	case '0', '1', '2', '3', '4', '5', '6', '7':
		digits := s[:min(3, len(s))]
		start, base, end = 0, 8, len(digits)-len(strings.TrimLeft(digits, "01234567"))
	default:
		text.WriteByte('\\')
		return s
	}
	code, err := strconv.ParseUint(s[start:min(end, len(s))], base, 32)
	if err != nil || end > len(s) || code > unicode.MaxRune {
		fail(`the escape \%c needs %d hexadecimal digits`, s[0], end-1)
	}
	text.WriteRune(rune(code))
	return s[end:]
}
