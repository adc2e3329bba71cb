package markdown

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"mkbundle/runtime/internal/markdown"
	"mkbundle/runtime/internal/tui/style"
)

// maxSpan is how many bytes a mark waits for its partner. Without one it is shown as it is.
const maxSpan = 240

var spanStyles = map[string]style.Style{"em": style.Italic, "strong": style.Bold, "del": style.Strike, "code": style.Yellow}

// opener matches text that has a mark whose partner may yet come.
var opener = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("`" + `|(^|[^\p{Latin}\pN*_])([*_]+[^\s*_.]|\*\*\.|~~\S|\$[^\s\d])|\\[(\[]|\[[^\]]*$|\]\([^)]*$`)
})

// nextSpans styles the fewest words at the start of text that leave no mark open.
func nextSpans(text string, base style.Style, whole bool) (runs []run, used int) {
	if spaces := len(text) - len(strings.TrimLeft(text, " \t")); spaces > 0 {
		return []run{{text[:spaces], base}}, spaces
	}
	firstEnd, previous := 0, ' '
	for end, next := range text {
		if end > maxSpan {
			used = cmp.Or(firstEnd, end)
			return runsOf(markdown.Inline(text[:used]), base), used
		}
		if previous != ' ' && next == ' ' || isUnspaced(previous) && isUnspaced(next) {
			nodes := markdown.Inline(text[:end])
			if !slices.ContainsFunc(nodes, func(n markdown.Node) bool { return n.Tag == "" && opener().MatchString(n.Text) }) {
				return runsOf(nodes, base), end
			}
			firstEnd = cmp.Or(firstEnd, end)
		}
		previous = next
	}
	if !whole {
		return nil, wait
	}
	return runsOf(markdown.Inline(text), base), len(text)
}

// isUnspaced reports whether a character is of a script that has no spaces, and breaks before any letter.
func isUnspaced(r rune) bool { return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana) }

func runsOf(nodes []markdown.Node, base style.Style) (runs []run) {
	for _, n := range nodes {
		if n.Tag == "" || n.Tag == "math" {
			runs = append(runs, run{n.Text, base})
			continue
		}
		inner := runsOf(n.Children, base.With(spanStyles[n.Tag]))
		runs = append(runs, inner...)
		if n.Tag == "a" && (len(inner) != 1 || !isAddress(inner[0].text, n.Attributes["title"])) {
			runs = append(runs, run{" (" + n.Attributes["title"] + ")", base.With(style.Dim)})
		}
	}
	return runs
}

func isAddress(label, address string) bool {
	return address == label || address == "http://"+label || address == "mailto:"+label
}
