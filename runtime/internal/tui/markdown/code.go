package markdown

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mkbundle/runtime/internal/tui/style"
)

// languages lists, by how their comments begin, the languages that get colours.
var languages = map[string]string{
	"#":  "py python python3 rb ruby sh bash zsh shell perl r yaml yml toml make makefile dockerfile julia elixir",
	"//": "c h cpp c++ cuda cs csharp go java js jsx javascript ts tsx typescript json kotlin rs rust swift php scala dart zig",
	"--": "sql lua haskell",
}

var keywords = strings.Fields(`as async await break case catch class const continue def default defer do done elif else end
	enum except export extends false False fi finally fn for from func function if impl import in interface lambda let match
	mut new nil None not null package pass private pub public raise range return self static struct switch then this throw
	true True try type use var void while with yield SELECT FROM WHERE JOIN ON GROUP ORDER BY INSERT INTO VALUES UPDATE SET
	DELETE CREATE TABLE`)

// A highlighter colours a line of code by what most languages share: comments, strings, numbers and keywords.
// No string outlasts its line, which limits the harm of an apostrophe.
type highlighter struct {
	comment   string
	inComment bool
	quote     string // opened the string that the line is in
}

func newHighlighter(language string) highlighter {
	language, _, _ = strings.Cut(language, " ")
	for comment, names := range languages {
		if slices.Contains(strings.Fields(names), strings.ToLower(language)) {
			return highlighter{comment: comment}
		}
	}
	return highlighter{}
}

// next reads a token from the start of what is left of a line.
func (c *highlighter) next(text string, whole bool) (_ run, used int) {
	_, size := utf8.DecodeRuneInString(text)
	switch {
	case c.comment == "":
		return run{text: text}, len(text)
	case c.inComment || c.quote == "" && strings.HasPrefix(text, c.comment):
		c.inComment = true
		return run{text, style.Dim}, len(text)
	case !whole && (text == `\` || strings.HasPrefix(c.comment, text)):
		return run{}, wait
	case c.quote != "" && text[0] == '\\':
		_, escaped := utf8.DecodeRuneInString(text[1:])
		return run{text[:1+escaped], style.Green}, 1 + escaped
	case c.quote != "" || text[0] == '"' || text[0] == '\'':
		if c.quote == "" {
			c.quote = text[:1]
		} else if text[:1] == c.quote {
			c.quote = ""
		}
		return run{text[:size], style.Green}, size
	}

	word := text[:len(text)-len(strings.TrimLeftFunc(text, isWordPart))]
	switch {
	case word == "":
		return run{text: text[:size]}, size
	case word == text && !whole:
		return run{}, wait
	case unicode.IsDigit(rune(word[0])):
		return run{word, style.Yellow}, len(word)
	case slices.Contains(keywords, word):
		return run{word, style.Magenta}, len(word)
	}
	return run{text: word}, len(word)
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
