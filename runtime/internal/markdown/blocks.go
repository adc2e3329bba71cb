package markdown

import (
	"bytes"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"
)

// A container is goldmark's parser of lists, items or quotes, made lenient about indentation.
type container struct{ parser.BlockParser }

func (c container) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	if parent.Kind() != ast.KindList && depthOf(parent) >= maxDepth {
		return nil, parser.NoChildren
	}
	node, state := c.BlockParser.Open(parent, reader, pc)
	if item, ok := node.(*ast.ListItem); ok {
		// Models indent by two, three or four, whatever the marker's width.
		item.SetOffset(min(item.Offset(), pc.BlockIndent()+2))
	}
	return node, state
}

// Continue lets only its closing line end a fence in a list, however the code is indented.
func (c container) Continue(node ast.Node, reader text.Reader, pc parser.Context) parser.State {
	if holdsOpenFence(node, pc) {
		return parser.Continue | parser.HasChildren
	}
	return c.BlockParser.Continue(node, reader, pc)
}

// holdsOpenFence reports whether the innermost block is a fence, with no quote from there up to node.
func holdsOpenFence(node ast.Node, pc parser.Context) bool {
	inner := pc.LastOpenedBlock().Node
	if inner.Kind() != kindFence {
		return false
	}
	for inner != node && inner.Kind() != ast.KindBlockquote {
		inner = inner.Parent()
	}
	return inner.Kind() != ast.KindBlockquote
}

var (
	kindFence   = ast.NewNodeKind("Fence")
	kindDisplay = ast.NewNodeKind("Display")
)

// A fence is a block of code.
type fence struct {
	ast.BaseBlock
	marks, language string
	column          int // of the opening marks
	inner           int // how many fences are open in a block of Markdown
	code            []byte
	last            int // where its latest line is in the source
	closed          bool
}

func (*fence) Kind() ast.NodeKind          { return kindFence }
func (f *fence) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(f, nil) }

// A fenceParser takes a fence at any indentation, and only a line that is indented like it as its end.
type fenceParser struct{ interrupting }

type interrupting struct{}

func (interrupting) Close(ast.Node, text.Reader, parser.Context) {}
func (interrupting) CanInterruptParagraph() bool                 { return true }
func (interrupting) CanAcceptIndentedLine() bool                 { return true }

func (fenceParser) Trigger() []byte { return []byte("`~") }

// cutFence splits a line into the marks of a fence, if it is one, and the language or whatever else follows them.
func cutFence(line []byte) (marks, language string) {
	line = bytes.TrimSpace(line)
	if !bytes.HasPrefix(line, []byte("```")) && !bytes.HasPrefix(line, []byte("~~~")) {
		return "", ""
	}
	info := bytes.TrimLeft(line, string(line[:1]))
	if bytes.IndexByte(info, line[0]) >= 0 {
		return "", ""
	}
	return string(line[:len(line)-len(info)]), string(bytes.TrimSpace(info))
}

func (fenceParser) Open(_ ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	line, _ := reader.PeekLine()
	marks, language := cutFence(line)
	if marks == "" {
		return nil, parser.NoChildren
	}
	f := &fence{marks: marks, language: language, column: reader.LineOffset() + pc.BlockIndent()}
	f.Init(f)
	reader.AdvanceToEOL()
	return f, parser.NoChildren
}

func (fenceParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	f := node.(*fence)
	line, segment := reader.PeekLine()
	column := reader.LineOffset()
	f.last = segment.Start
	reader.AdvanceToEOL()
	indent, _ := util.IndentWidth(line, column)
	if marks, language := cutFence(line); strings.HasPrefix(marks, f.marks) && column+indent <= f.column+1 {
		switch {
		case language == "" && f.inner == 0:
			f.closed = true
			return parser.Close
		case language == "":
			f.inner--
		case slices.Contains([]string{"md", "markdown"}, f.language):
			f.inner++
		}
	}
	f.code = append(f.code, dedent(line, column, f.column)...)
	return parser.Continue | parser.NoChildren
}

// dedent drops the white space of a line from one column up to another. A tab that reaches further is the code's own.
func dedent(line []byte, column, limit int) []byte {
	for len(line) > 0 && (line[0] == ' ' || line[0] == '\t') {
		width, _ := util.IndentWidth(line[:1], column)
		if column+width > limit {
			break
		}
		column, line = column+width, line[1:]
	}
	return line
}

// A display is a formula of several lines, which might otherwise be taken for lists and quotes.
type display struct {
	ast.BaseBlock
	closer string
	source []byte
	after  string // the rest of its last line
	last   int    // where its latest line is in the source
}

func (*display) Kind() ast.NodeKind          { return kindDisplay }
func (d *display) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(d, nil) }

type displayParser struct{ interrupting }

func (displayParser) Trigger() []byte { return []byte(`$\`) }

func (displayParser) Open(_ ast.Node, reader text.Reader, _ parser.Context) (ast.Node, parser.State) {
	line, _ := reader.PeekLine()
	line = bytes.TrimLeft(line, " \t")
	opener, closer := delimitersOf(line)
	if !isDisplay(opener) || bytes.Contains(line[len(opener):], []byte(closer)) {
		return nil, parser.NoChildren
	}
	d := &display{closer: closer, source: bytes.Clone(line)}
	d.Init(d)
	reader.AdvanceToEOL()
	return d, parser.NoChildren
}

func (displayParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	d := node.(*display)
	line, segment := reader.PeekLine()
	if marks, _ := cutFence(line); marks != "" || util.IsBlank(line) {
		return parser.Close
	}
	d.last = segment.Start
	if end := bytes.Index(line, []byte(d.closer)); end >= 0 {
		d.source = append(d.source, line[:end+len(d.closer)]...)
		d.after = string(line[end+len(d.closer):])
		reader.AdvanceToEOL()
		return parser.Close
	}
	d.source = append(d.source, line...)
	reader.AdvanceToEOL()
	return parser.Continue | parser.NoChildren
}
