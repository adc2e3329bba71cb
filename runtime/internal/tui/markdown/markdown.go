// Package markdown styles Markdown for a terminal as it streams.
//
// Nothing is ever redrawn. Text is held back only until its meaning is known,
// so the result does not depend on how the text was cut into pieces.
package markdown

import (
	"cmp"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"mkbundle/runtime/internal/tui/style"
)

// A Writer takes whole UTF-8 with no control characters but newline and tab.
type Writer struct {
	output  io.Writer
	page    page
	base    style.Style
	pending string
	closed  bool

	// line is the style of the line that has begun, if inLine.
	line     style.Style
	inLine   bool
	previous rune
	code     *codeBlock
	table    []string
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
	if w.inLine {
		w.page.endLine()
	}
	return w.flush()
}

func (w *Writer) flush() error {
	_, err := w.page.ready.WriteTo(w.output)
	return err
}

func (w *Writer) advance() {
	for w.pending != "" {
		line, _, whole := strings.Cut(w.pending, "\n")
		used := w.step(line, whole || w.closed)
		if used == wait {
			return
		}
		w.pending = w.pending[min(used, len(w.pending)):]
	}
}

// wait is returned in place of a count of bytes when more text is needed.
const wait = -1

// step handles the start of what is left of a line, and returns how many bytes it used.
func (w *Writer) step(line string, whole bool) int {
	switch {
	case !w.inLine && w.code != nil:
		return w.beginCodeLine(line, whole)
	case !w.inLine:
		return w.beginLine(line, whole)
	case line == "":
		w.page.endLine()
		w.inLine = false
		return len("\n")
	case w.code != nil:
		next, used := w.code.next(line, whole)
		w.page.put(next.text, w.base.With(next.style))
		return used
	}
	runs, used := nextSpan(line, w.previous, whole)
	for _, r := range runs {
		w.page.wrap(r.text, w.line.With(r.style))
	}
	if used != wait {
		w.previous = lastRune(line[:used])
	}
	return used
}

var (
	// undecided matches what may yet become a marker, and the lines that count only when whole.
	undecided = regexp.MustCompile("^[ \t]*([-*_+#>`~ ]*|\\d{1,9}[.)]? *|(```|~~~|\\|).*)$")
	fence     = regexp.MustCompile("^[ \t]*(`{3,}|~{3,}) *([^` ]*)[^`]*$")
	rule      = regexp.MustCompile(`^ *((- *){3,}|(\* *){3,}|(_ *){3,})$`)
	heading   = regexp.MustCompile(`^ {0,3}#{1,6} +`)
	quote     = regexp.MustCompile(`^ {0,3}> ?`)
	item      = regexp.MustCompile(`^( *)(?:[-*+]|(\d{1,9}[.)])) +`)
)

const ruleWidth = 40

func (w *Writer) beginLine(line string, whole bool) int {
	if !whole && undecided.MatchString(line) {
		return wait
	}
	if strings.HasPrefix(strings.TrimSpace(line), "|") {
		w.table = append(w.table, line)
		return len(line) + 1
	}
	w.endTable()
	w.inLine, w.line, w.previous = true, w.base, ' '
	faint := w.base.With(style.Dim)
	switch {
	case fence.MatchString(line):
		match := fence.FindStringSubmatch(line)
		w.code = newCodeBlock(match[1], match[2])
		w.page.put(line, faint)
		return len(line)
	case rule.MatchString(line):
		w.page.put(strings.Repeat("─", min(w.page.width, ruleWidth)), faint)
		return len(line)
	case heading.MatchString(line):
		w.line = w.base.With(style.Bold).With(style.Cyan)
		return len(heading.FindString(line))
	case quote.MatchString(line):
		w.page.hang(faint.Apply("│ "), faint.Apply("│ "), 2)
		return len(quote.FindString(line))
	case item.MatchString(line):
		match := item.FindStringSubmatch(line)
		marker := match[1] + cmp.Or(match[2], "•") + " "
		width := utf8.RuneCountInString(marker)
		w.page.hang(w.base.With(style.Cyan).Apply(marker), strings.Repeat(" ", width), width)
		return len(match[0])
	}
	return 0
}

func (w *Writer) beginCodeLine(line string, whole bool) int {
	marks := strings.TrimSpace(line)
	onlyMarks := strings.Trim(marks, w.code.fence[:1]) == ""
	if onlyMarks && !whole {
		return wait
	}
	w.inLine = true
	w.code.beginLine()
	if !onlyMarks || len(marks) < len(w.code.fence) {
		return 0
	}
	w.code = nil
	w.page.put(line, w.base.With(style.Dim))
	return len(line)
}
