// Package markdown styles Markdown for a terminal as it streams.
//
// Nothing is ever redrawn, and lines stay as they were written. Text is held back only
// until its meaning is known, so the result does not depend on how it was cut into pieces.
package markdown

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"mkbundle/runtime/internal/markdown"
	"mkbundle/runtime/internal/tui/style"
)

// A Writer takes whole UTF-8 with no control characters but newline and tab.
type Writer struct {
	output  io.Writer
	page    page
	base    style.Style
	lines   markdown.Lines
	pending string // from the start of the current line
	closed  bool

	// line is what the current line is, once that is known, and shown how many of its bytes are written.
	line  *markdown.Line
	shown int
	code  highlighter
	table []string
}

// NewWriter returns a Writer that wraps prose to a width, and adds base to every style.
func NewWriter(output io.Writer, width int, base style.Style) *Writer {
	return &Writer{output: output, page: page{width: width}, base: base}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.pending += string(p)
	w.advance()
	return len(p), w.flush()
}

// Close writes what was held back, and ends the last line.
func (w *Writer) Close() error {
	w.closed = true
	w.advance()
	w.endTable()
	return w.flush()
}

func (w *Writer) flush() error {
	_, err := w.page.ready.WriteTo(w.output)
	return err
}

func (w *Writer) advance() {
	for w.pending != "" {
		line, rest, whole := strings.Cut(w.pending, "\n")
		whole = whole || w.closed
		w.show(line, whole)
		if !whole {
			return
		}
		w.lines.Add(line)
		w.pending, w.line, w.shown = rest, nil, 0
	}
}

// wait is returned in place of a count of bytes when more text is needed.
const wait = -1

// show writes as much of a line as is settled.
func (w *Writer) show(text string, whole bool) {
	if w.line == nil && !w.begin(text, whole) {
		return
	}
	for w.shown < len(text) {
		used := w.step(text[w.shown:], whole)
		if used == wait {
			return
		}
		w.shown += used
	}
	if whole {
		w.page.endLine()
	}
}

const ruleWidth = 40

// begin writes a line's margin. It reports false while the line's kind is open, and for a row of a table.
func (w *Writer) begin(text string, whole bool) bool {
	// A letter settles the kind, unless it may be in a fence's name, a formula or a row.
	letter := strings.IndexFunc(text, unicode.IsLetter)
	if !whole && (letter < 0 || strings.ContainsAny(text[:letter], `|\`) || hasRun(text[:letter])) {
		return false
	}
	line := w.lines.Peek(text)
	if line.Kind == markdown.Prose && strings.HasPrefix(strings.TrimSpace(text), "|") {
		w.table = append(w.table, text)
		return false
	}
	w.endTable()
	w.line, w.shown = &line, line.Start
	switch line.Kind {
	case markdown.Rule:
		w.page.put(strings.Repeat("─", min(w.page.width, ruleWidth)), w.base.With(style.Dim))
		w.shown = len(text)
	case markdown.Code:
		w.code = newHighlighter(line.Language)
	case markdown.Heading:
		w.margin(text[:strings.IndexByte(text, '#')])
	case markdown.Prose:
		w.margin(text[:line.Start])
	}
	return true
}

func hasRun(text string) bool {
	return strings.Contains(text, "```") || strings.Contains(text, "~~~") || strings.Contains(text, "$$")
}

// margin draws the marks of the quotes and lists that a line is in.
func (w *Writer) margin(marks string) {
	var first, further strings.Builder
	width := 0
	for i, part := range strings.Split(strings.ReplaceAll(marks, "\t", strings.Repeat(" ", tabWidth)), ">") {
		if i > 0 {
			bar := w.base.With(style.Dim).Apply("│ ")
			first.WriteString(bar)
			further.WriteString(bar)
			part, width = strings.TrimPrefix(part, " "), width+2
		}
		part = strings.NewReplacer("-", "•", "*", "•", "+", "•").Replace(part)
		blank := strings.Repeat(" ", utf8.RuneCountInString(part))
		if part != blank {
			part = w.base.With(style.Cyan).Apply(part)
		}
		first.WriteString(part)
		further.WriteString(blank)
		width += len(blank)
	}
	w.page.hang(first.String(), further.String(), width)
}

// step writes the start of what is left of a line, and returns how many bytes it used.
func (w *Writer) step(text string, whole bool) int {
	base := w.base
	switch w.line.Kind {
	case markdown.Fence:
		w.page.put(text, base.With(style.Dim))
		return len(text)
	case markdown.Formula:
		w.page.put(text, base)
		return len(text)
	case markdown.Code:
		next, used := w.code.next(text, whole)
		w.page.put(next.text, base.With(next.style))
		return used
	case markdown.Heading:
		base = base.With(style.Bold).With(style.Cyan)
	}
	runs, used := nextSpans(text, base, whole)
	for _, r := range runs {
		w.page.wrap(r.text, r.style)
	}
	return used
}
