package markdown

import (
	"strings"

	"github.com/yuin/goldmark/v2/ast"
)

// A Kind is the part that a line plays.
type Kind int

// The kinds of line. The rows of a table are Prose.
const (
	Prose Kind = iota
	Heading
	Rule
	Fence // the first or last line of a block of code
	Code
	Formula
)

// A Line says what a line is, for a reader that shows each as it comes.
type Line struct {
	Kind Kind
	// Start is where Prose or a Heading begins, after the marks of quotes, lists and the heading.
	Start    int
	Language string // of Code
	fenced   bool
}

// Lines follows a text line by line. Its zero value is at the start.
type Lines struct {
	// open is the text of the outermost block that the next line may continue.
	open string
}

// Peek tells what the next line is. Its beginning is enough, once that has a letter.
func (l *Lines) Peek(line string) Line {
	found, _ := l.read(line)
	return found
}

// Add moves on past a whole line.
func (l *Lines) Add(line string) {
	found, blockStart := l.read(line)
	if found.Kind == Code && found.fenced && !strings.Contains(line, "```") && !strings.Contains(line, "~~~") {
		return // Such a line has no bearing on later ones.
	}
	l.open = (l.open + line + "\n")[blockStart:]
}

func (l *Lines) read(line string) (found Line, blockStart int) {
	source, start := l.open+line+"\n", len(l.open)
	outermost := lineParser().Parse([]byte(source)).LastChild()
	if outermost == nil {
		return Line{Start: len(line)}, 0
	}
	leaf := outermost
	for _, isBlock := leaf.LastChild().(ast.BlockNode); isBlock; _, isBlock = leaf.LastChild().(ast.BlockNode) {
		leaf = leaf.LastChild()
	}
	restart := outermost
	if outermost.Kind() == ast.KindList { // Its earlier items have no bearing either.
		restart = outermost.LastChild()
	}
	return describe(leaf, start, len(line)), strings.LastIndexByte(source[:startOf(restart)], '\n') + 1
}

// describe tells what the last line is, given the innermost block that ends the text.
func describe(leaf ast.Node, start, length int) Line {
	isNew := startOf(leaf) >= start
	// No spans are parsed, so the last line of a paragraph or heading is one text.
	textStart := -1
	if text, ok := leaf.LastChild().(*ast.Text); ok {
		textStart = text.Value.Index().Start - start
	}
	switch n := leaf.(type) {
	case *fence:
		if isNew || n.closed && n.last >= start {
			return Line{Kind: Fence}
		} else if n.last >= start {
			return Line{Kind: Code, Language: n.language, fenced: true}
		}
	case *display:
		if isNew || n.last >= start {
			return Line{Kind: Formula}
		}
	case *ast.CodeBlock:
		if lines := n.Value.Segments(); len(lines) > 0 && lines[len(lines)-1].Start >= start {
			return Line{Kind: Code}
		}
	case *ast.ThematicBreak:
		if isNew {
			return Line{Kind: Rule}
		}
	case *ast.Heading:
		if textStart >= 0 {
			return Line{Kind: Heading, Start: textStart}
		}
	case *ast.Paragraph:
		if textStart >= 0 {
			return Line{Start: textStart}
		}
	}
	return Line{Start: length}
}
