package markdown

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/v2/ast"
	extast "github.com/yuin/goldmark/v2/extension/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
)

// liveScheme begins the only addresses that become links.
const liveScheme = `(?i:https?://|mailto:)`

// maxSpan is how far a link or a formula is sought, so that unclosed marks cannot make the search quadratic.
const maxSpan = 2000

func ahead(reader text.Reader) []byte {
	line, _ := reader.PeekLine()
	return line[:min(len(line), maxSpan)]
}

// A guarded parser runs only where a pattern matches, so `a[i](x)` and `<std::string>` stay text.
type guarded struct {
	parser.InlineParser
	pattern *regexp.Regexp
}

func (g guarded) Parse(parent ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	if !g.pattern.Match(ahead(reader)) {
		return nil
	}
	return g.InlineParser.Parse(parent, reader, pc)
}

func (g guarded) CloseBlock(parent ast.Node, reader text.Reader, pc parser.Context) {
	if closer, ok := g.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, reader, pc)
	}
}

// An emphasisParser decides which marks may open and close a span, and goldmark pairs them.
// It is stricter than CommonMark about products, globs and identifiers, and allows `**注意：**这`.
type emphasisParser struct{}

func (emphasisParser) Trigger() []byte { return []byte("*_~") }

func (emphasisParser) Parse(_ ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	line, segment := reader.PeekLine()
	mark, before := line[0], reader.PrecedingCharacter()
	rest := bytes.TrimLeft(line, string(line[:1]))
	length := len(line) - len(rest)
	after := ' '
	if len(rest) > 0 {
		after, _ = utf8.DecodeRune(rest)
	}
	opener, _ := delimitersOf(rest)
	inGlob := strings.ContainsRune("/,;)", after) || after == '.' && length == 1 || after == '\\' && opener == ""
	opens := !unicode.IsSpace(after) && !isOperand(before) && !strings.ContainsRune(")]", before) && !inGlob
	closes := !unicode.IsSpace(before) && (!isOperand(after) || mark == '*' && length > 1)
	switch {
	case length > 3, mark == '~' && length != 2, mark == '_' && length == 2 && isDunder(rest):
		opens, closes = false, false
	case mark == '_':
		opens, closes = opens && !unicode.IsLetter(before), closes && !unicode.IsLetter(after)
	}
	value := text.NewSingleLineValueFromSegment(segment.WithStop(segment.Start+length), reader.Decoder())
	reader.Advance(length)
	if !opens && !closes {
		return ast.NewText(value)
	}
	delimiter := parser.NewDelimiter(opens, closes, length, mark, pairing(mark))
	delimiter.Value = value
	pc.PushDelimiter(delimiter)
	return delimiter
}

// isOperand reports whether a character is part of a word, in a script that has spaces between words.
func isOperand(r rune) bool {
	return unicode.IsDigit(r) || unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic)
}

// isDunder reports whether what follows two underscores makes a name like Python's __init__.
func isDunder(rest []byte) bool {
	const longestName = 64
	rest = rest[:min(len(rest), longestName)]
	name := rest[:len(rest)-len(bytes.TrimLeftFunc(rest, func(r rune) bool { return isOperand(r) || r == '_' }))]
	return bytes.HasSuffix(name, []byte("__"))
}

// A pairing makes the span between two runs of a mark.
type pairing byte

func (p pairing) IsDelimiter(b byte) bool { return b == byte(p) }

func (pairing) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	return opener.Char == closer.Char
}

func (p pairing) OnMatch(marks int) ast.Node {
	switch {
	case p == '~':
		return extast.NewStrikethrough()
	case marks == 1:
		return ast.NewEmphasis()
	}
	return ast.NewStrong()
}

var kindFormula = ast.NewNodeKind("Formula")

// A formula is TeX within a line. Its source has the delimiters.
type formula struct {
	ast.BaseInline
	source string
}

func (*formula) Kind() ast.NodeKind          { return kindFormula }
func (f *formula) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(f, nil) }

type formulaParser struct{}

func (formulaParser) Trigger() []byte { return []byte(`$\`) }

func (formulaParser) Parse(_ ast.Node, reader text.Reader, _ parser.Context) ast.Node {
	line := ahead(reader)
	length := formulaLength(reader.PrecedingCharacter(), line)
	if length == 0 {
		return nil
	}
	f := &formula{source: string(line[:length])}
	f.Init(f)
	reader.Advance(length)
	return f
}

func delimitersOf(text []byte) (opener, closer string) {
	for _, pair := range [][2]string{{"$$", "$$"}, {"$", "$"}, {`\(`, `\)`}, {`\[`, `\]`}} {
		if bytes.HasPrefix(text, []byte(pair[0])) {
			return pair[0], pair[1]
		}
	}
	return "", ""
}

func isDisplay(opener string) bool { return opener == "$$" || opener == `\[` }

// formulaLength returns the length of the formula that a line begins with, or 0.
func formulaLength(before rune, line []byte) int {
	opener, closer := delimitersOf(line)
	body, rest, found := bytes.Cut(line[len(opener):], []byte(closer))
	if opener == "" || !found || isOperand(before) || len(bytes.TrimSpace(body)) == 0 || bytes.ContainsRune(body, '`') {
		return 0
	}
	if opener == "$" {
		// Prices and a shell's variables have dollars too: "$5 or $6", "$HOME/$USER".
		after, _ := utf8.DecodeRune(rest)
		first, last := body[0], body[len(body)-1]
		padded := first == ' ' && last == ' ' && bytes.ContainsAny(body, `\^_=`)
		price := unicode.IsDigit(rune(first)) && bytes.ContainsRune(body, ' ') && !bytes.ContainsAny(body, `\^_=+-*/<>`)
		if price || isOperand(after) || after == '{' || !padded && (first == ' ' || strings.IndexByte(` /\(=:"`, last) >= 0) {
			return 0
		}
	}
	return len(line) - len(rest)
}
