package markdown

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"mkbundle/runtime/internal/tui/style"
)

// maxSpan is how many bytes a mark waits for its partner. Without one it is shown as it is.
const maxSpan = 240

var spanStyles = map[string]style.Style{
	"*": style.Italic, "_": style.Italic, "**": style.Bold, "***": style.Bold.With(style.Italic),
	"~~": style.Strike, "`": style.Yellow, "``": style.Yellow,
}

// nextSpan reads plain text or one styled span from the start of what is left of
// a line. previous is the character before it.
func nextSpan(text string, previous rune, whole bool) (runs []run, used int) {
	if plain := strings.IndexAny(text+"*", "*_~`\\"); plain > 0 {
		return []run{{text: text[:plain]}}, plain
	}
	if text[0] == '\\' {
		return escape(text, whole)
	}
	if len(text) > maxSpan {
		text, whole = text[:maxSpan], true
	}
	mark := leadingRun(text)
	s, known := spanStyles[mark]
	rest, isCode := text[len(mark):], mark[0] == '`'
	switch {
	case rest == "" && !whole:
		return nil, wait
	case !known, !isCode && strings.HasPrefix(rest, " "), len(mark) == 1 && !isCode && isWordPart(previous):
		return []run{{text: mark}}, len(mark)
	}

	end := findPartner(rest, mark)
	switch {
	case !whole && (end < 0 || end+len(mark) == len(rest)):
		return nil, wait
	case end < 0:
		return []run{{text: mark}}, len(mark)
	case isCode:
		return []run{{rest[:end], s}}, end + 2*len(mark)
	}
	return spans(rest[:end], s), end + 2*len(mark)
}

// escape drops a backslash only before a mark, since models also write LaTeX and Windows paths.
func escape(text string, whole bool) ([]run, int) {
	switch {
	case len(text) == 1 && !whole:
		return nil, wait
	case len(text) > 1 && strings.ContainsAny(text[1:2], "*_`"):
		return []run{{text: text[1:2]}}, 2
	}
	return []run{{text: `\`}}, 1
}

// findPartner returns the index of the mark that closes a span, or -1.
func findPartner(text, mark string) int {
	for i := 0; i < len(text); i++ {
		if text[i] != mark[0] {
			continue
		}
		found := leadingRun(text[i:])
		after, _ := utf8.DecodeRuneInString(text[i+len(found):])
		closes := mark[0] == '`' || text[i-1] != ' ' && (len(mark) > 1 || !isWordPart(after))
		if found == mark && closes {
			return i
		}
		i += len(found) - 1
	}
	return -1
}

// spans styles a whole text.
func spans(text string, base style.Style) (runs []run) {
	for previous := ' '; text != ""; {
		next, used := nextSpan(text, previous, true)
		for _, r := range next {
			runs = append(runs, run{r.text, base.With(r.style)})
		}
		previous, text = lastRune(text[:used]), text[used:]
	}
	return runs
}

// leadingRun returns the repeats of its first byte that a text begins with.
func leadingRun(text string) string { return text[:len(text)-len(strings.TrimLeft(text, text[:1]))] }

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }

func lastRune(text string) rune {
	r, _ := utf8.DecodeLastRuneInString(text)
	return r
}
