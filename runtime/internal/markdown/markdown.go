// Package markdown reads a model's reply for the web page and the terminal.
//
// goldmark does the parsing. It is set up to depart from CommonMark where that
// would lose what a model meant: HTML, entities and link definitions stay text,
// `w*h*d` and `C:\.ssh` keep their marks, a fence survives careless
// indentation, a table drops no cell, and TeX is recognised.
package markdown

import (
	"bytes"
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/util"
)

// A Node is an element of HTML or MathML by its tag, or without one, text.
// A "pre" has its code as Text, and a "math" its source.
type Node struct {
	Tag        string            `json:"tag,omitempty"`
	Text       string            `json:"text,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Children   []Node            `json:"children,omitempty"`
	// Line, from 0, is where an outermost block begins. After a blank line, the text from there on can be parsed alone.
	Line int `json:"line,omitempty"`
}

// Parse returns the blocks of a text, which may end anywhere.
func Parse(text string) []Node {
	source := []byte(clean(text))
	var nodes []Node
	line, counted := 0, 0
	for block := range blockParser().Parse(source).Children() {
		start := max(startOf(block), counted)
		line += bytes.Count(source[counted:start], []byte("\n"))
		counted = start
		for _, node := range (converter{source: source}).convert(block) {
			node.Line = line
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Inline returns the spans of a piece of one line, without the spaces around it.
func Inline(text string) []Node {
	source := []byte(clean(text))
	paragraph := inlineParser().Parse(source).FirstChild()
	if paragraph == nil {
		return nil
	}
	return converter{source: source}.children(paragraph)
}

// startOf returns where a block begins. A paragraph's own Pos is lost once its spans are parsed.
func startOf(block ast.Node) int {
	if paragraph, ok := block.(*ast.Paragraph); ok {
		return paragraph.BaseBlock.Pos()
	}
	return block.Pos()
}

func clean(text string) string { return cleaner.Replace(text) }

var cleaner = strings.NewReplacer("\r\n", "\n", "\r", "\n", maskedPipe, "\uFFFD", maskedDash, "\uFFFD")

// The parsers are built on first use, which keeps them out of a bundle's start.
var (
	lineParser   = sync.OnceValue(func() parser.Parser { return newParser(blocks()) })
	inlineParser = sync.OnceValue(func() parser.Parser { return newParser(spans()...) })
	blockParser  = sync.OnceValue(func() parser.Parser {
		return newParser(append(spans(), blocks(), parser.WithExtensions(extension.NewTableParser()),
			parser.WithParagraphTransformers(inOrder[parser.ParagraphTransformer](pipeMasker{})...))...)
	})
)

func newParser(options ...parser.Option) parser.Parser {
	const last = 1000
	return parser.New(append(options, parser.WithDefaultParsers(false), parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), last)))...)
}

func blocks() parser.Option {
	return parser.WithBlockParsers(inOrder[parser.BlockParser](
		fenceParser{}, displayParser{}, parser.NewThematicBreakParser(),
		container{parser.NewListParser()}, container{parser.NewListItemParser()}, parser.NewCodeBlockParser(),
		parser.NewATXHeadingParser(), container{parser.NewBlockquoteParser()},
	)...)
}

func spans() []parser.Option {
	const label = `(?:[^\[\]]|\[[^\[\]]*\])*`
	return []parser.Option{
		parser.WithInlineParsers(inOrder[parser.InlineParser](
			parser.NewCodeSpanParser(), formulaParser{}, emphasisParser{},
			guarded{parser.NewLinkParser(), regexp.MustCompile(`^(?:!?\[` + label + `)?\]\(<?` + liveScheme)},
			guarded{parser.NewAutoLinkParser(), regexp.MustCompile(`^<` + liveScheme)},
		)...),
		// goldmark's own pattern wants a top-level domain, which localhost lacks.
		parser.WithExtensions(extension.NewLinkifyParser(extension.WithURLRegexp(
			regexp.MustCompile(`^https?://[^\s<>"\x60\x00\x{3000}-\x{303F}\x{FF00}-\x{FF65}]+`)))),
	}
}

func inOrder[T any](values ...T) (prioritized []util.PrioritizedValue[T]) {
	for i, value := range values {
		prioritized = append(prioritized, util.Prioritized(value, i))
	}
	return prioritized
}

// maxDepth bounds the nesting of blocks and of spans, which a model that loops would not.
const maxDepth = 24

func depthOf(node ast.Node) (depth int) {
	for ; node.Parent() != nil; node = node.Parent() {
		depth++
	}
	return depth
}
