package markdown

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	extast "github.com/yuin/goldmark/v2/extension/ast"

	"mkbundle/runtime/internal/markdown/tex"
)

// A converter turns goldmark's tree into Nodes.
type converter struct {
	source []byte
	spans  int // how many are open
	inCell bool
}

var tags = map[ast.NodeKind]string{
	ast.KindParagraph: "p", ast.KindBlockquote: "blockquote", ast.KindThematicBreak: "hr",
	ast.KindEmphasis: "em", ast.KindStrong: "strong", extast.KindStrikethrough: "del",
	extast.KindTable: "table", extast.KindTableBody: "tbody", extast.KindTableRow: "tr",
}

func (c converter) convert(from ast.Node) []Node {
	switch n := from.(type) {
	case *ast.Heading:
		return c.element("h"+strconv.Itoa(n.Level), n, nil)
	case *ast.List:
		return c.list(n)
	case *fence:
		return codeBlock(string(n.code), n.language)
	case *ast.CodeBlock:
		return codeBlock(string(n.Value.Bytes(c.source)), "")
	case *display:
		return []Node{{Tag: "p", Children: append([]Node{math(strings.TrimSpace(string(n.source)))}, Inline(n.after)...)}}
	case *extast.TableHeader:
		return []Node{{Tag: "thead", Children: c.element("tr", n, nil)}}
	case *extast.TableCell:
		return c.cell(n)
	case *ast.CodeSpan:
		return []Node{{Tag: "code", Children: []Node{{Text: c.unmask(n.Value.Value(c.source))}}}}
	case *formula:
		return []Node{math(unmask(n.source))}
	case *ast.AutoLink:
		return link(n.Destination.Str(c.source), "", []Node{{Text: unmask(n.Label.Str(c.source))}})
	case *ast.Link:
		return link(n.Destination.Str(c.source), n.Title.Str(c.source), c.children(n))
	case *ast.Image: // Fetching it would tell another site what the model wrote.
		return link(n.Destination.Str(c.source), n.Title.Str(c.source), c.children(n))
	case ast.InlineNode:
		c.spans++
	}
	return c.element(tags[from.Kind()], from, nil)
}

func (c converter) element(tag string, from ast.Node, attributes map[string]string) []Node {
	return []Node{{Tag: tag, Attributes: attributes, Children: c.children(from)}}
}

// children joins neighbouring texts, since a backslash is judged by its whole word.
func (c converter) children(parent ast.Node) (nodes []Node) {
	var plain strings.Builder
	flush := func() {
		if plain.Len() > 0 {
			nodes = append(nodes, Node{Text: unescape(c.unmask(plain.String()))})
			plain.Reset()
		}
	}
	_ = ast.Walk(parent, func(child ast.Node, entering bool) (ast.WalkStatus, error) { // which returns only our errors
		text, isText := child.(*ast.Text)
		switch {
		case !entering || child == parent || c.spans >= maxDepth && child.HasChildren():
			return ast.WalkContinue, nil
		case isText:
			plain.WriteString(text.Value.Str(c.source) + c.lineEnd(text))
		default:
			flush()
			nodes = append(nodes, c.convert(child)...)
		}
		return ast.WalkSkipChildren, nil
	})
	flush()
	return nodes
}

// lineEnd keeps every line break, and the backslash that CommonMark takes for one.
func (c converter) lineEnd(text *ast.Text) string {
	switch {
	case text.HardLineBreak() && bytes.HasPrefix(c.source[text.Value.Index().Stop:], []byte("\\\n")):
		return "\\\n"
	case text.HardLineBreak() || text.SoftLineBreak():
		return "\n"
	}
	return ""
}

func unmask(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, maskedPipe, "|"), maskedDash, "-")
}

func (c converter) unmask(text string) string {
	if c.inCell {
		text = strings.ReplaceAll(text, `\`+maskedPipe, "|")
	}
	return unmask(text)
}

var patterns = sync.OnceValue(func() (p struct{ word, path, escape, live *regexp.Regexp }) {
	p.word = regexp.MustCompile(`\S*\\\S*`)
	p.path = regexp.MustCompile(`\\[\pL\pN\\]|^\W*(\pL:|\.+|%\w+%)\\`)
	p.escape = regexp.MustCompile("\\\\([*_`~$#])")
	p.live = regexp.MustCompile("^" + liveScheme)
	return p
})

// unescape drops a backslash only before a mark, and never in a Windows path or in TeX.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	p := patterns()
	return p.word.ReplaceAllStringFunc(text, func(word string) string {
		if p.path.MatchString(word) {
			return word
		}
		return p.escape.ReplaceAllString(word, "$1")
	})
}

// list keeps the numbers that were written, unless they repeat.
func (c converter) list(list *ast.List) []Node {
	node, previous := Node{Tag: "ul"}, ""
	for item := range list.Children() {
		var attributes map[string]string
		if list.IsOrdered() {
			node.Tag = "ol"
			number, _, _ := bytes.Cut(c.source[item.Pos():], []byte{list.Marker})
			if string(number) != previous {
				attributes = map[string]string{"value": string(bytes.TrimSpace(number))}
			}
			previous = string(number)
		}
		node.Children = append(node.Children, c.element("li", item, attributes)...)
	}
	return []Node{node}
}

func (c converter) cell(cell *extast.TableCell) []Node {
	tag := "td"
	if cell.Parent().Kind() == extast.KindTableHeader {
		tag = "th"
	}
	var attributes map[string]string
	if cell.Alignment == extast.AlignCenter || cell.Alignment == extast.AlignRight {
		attributes = map[string]string{"class": cell.Alignment.String()}
	}
	c.inCell = true
	return c.element(tag, cell, attributes)
}

func codeBlock(code, language string) []Node {
	return []Node{{Tag: "pre", Text: strings.TrimSuffix(code, "\n"), Attributes: map[string]string{"language": language}}}
}

func link(address, title string, label []Node) []Node {
	address = unmask(address)
	if len(label) == 0 {
		label = []Node{{Text: address}}
	}
	if !patterns().live.MatchString(address) {
		return label
	}
	return []Node{{Tag: "a", Children: label, Attributes: map[string]string{"href": address, "title": strings.TrimSpace(address + " " + unmask(title))}}}
}

// math returns a formula as MathML, or as it is written if it is unfinished or beyond package tex.
func math(source string) Node {
	opener, closer := delimitersOf([]byte(source))
	body, finished := strings.CutSuffix(source[len(opener):], closer)
	root, err := tex.Parse(body)
	if !finished || err != nil {
		return Node{Tag: "span", Attributes: map[string]string{"class": "tex"}, Children: []Node{{Text: source}}}
	}
	node := Node{Tag: "math", Text: source, Children: []Node{fromMathML(root)}}
	if isDisplay(opener) {
		node.Attributes = map[string]string{"display": "block"}
	}
	return node
}

func fromMathML(e tex.Element) Node {
	node := Node{Tag: e.Tag, Attributes: e.Attributes}
	if e.Text != "" {
		node.Children = []Node{{Text: e.Text}}
	}
	for _, child := range e.Children {
		node.Children = append(node.Children, fromMathML(child))
	}
	return node
}
