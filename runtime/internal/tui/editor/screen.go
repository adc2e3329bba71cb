package editor

import (
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"mkbundle/runtime/internal/tui/style"
)

const (
	firstMargin, laterMargin = "> ", "  "
	marginWidth              = 2
	tabStop                  = "    "
)

// A layout is a text cut into rows, which stop short of the last column:
// terminals differ in where the cursor goes after writing there.
type layout struct {
	rows []row
	// row and column are the cursor's.
	row, column int
}

type row struct {
	text  string
	start int
}

func (s *screen) layout(b buffer) layout {
	columns, _ := s.size()
	var l layout
	start, column := 0, 0
	endRow := func(end, next int) {
		l.rows = append(l.rows, row{b.text[start:end], start})
		start, column = next, 0
	}
	for clusters := uniseg.NewGraphemes(b.text); clusters.Next(); {
		from, to := clusters.Positions()
		width := widthOf(clusters)
		if column+width >= columns-marginWidth {
			endRow(from, from)
		}
		if from <= b.cursor {
			l.row, l.column = len(l.rows), column
		}
		column += width
		if clusters.Str() == "\n" {
			endRow(from, to)
		}
	}
	if b.cursor == len(b.text) {
		l.row, l.column = len(l.rows), column
	}
	endRow(len(b.text), 0)
	return l
}

func widthOf(cluster *uniseg.Graphemes) int {
	if cluster.Str() == "\t" {
		return len(tabStop)
	}
	return cluster.Width()
}

// neighbour returns the position above or below the cursor, if there is a row.
func (l layout) neighbour(step int) (position int, ok bool) {
	if l.row+step < 0 || l.row+step >= len(l.rows) {
		return 0, false
	}
	r, column := l.rows[l.row+step], 0
	// The end of a row that wraps is the start of the next.
	wraps := l.row+step+1 < len(l.rows) && l.rows[l.row+step+1].start == r.start+len(r.text)
	for clusters := uniseg.NewGraphemes(r.text); clusters.Next(); {
		from, to := clusters.Positions()
		if column += widthOf(clusters); column > l.column || wraps && to == len(r.text) {
			return r.start + from, true
		}
	}
	return r.start + len(r.text), true
}

// A screen draws a buffer over its last drawing.
type screen struct {
	output io.Writer
	size   func() (columns, rows int)
	prompt style.Style
	// above is how many rows of the drawing are above the cursor.
	above int
}

func (s *screen) write(text string) {
	_, _ = io.WriteString(s.output, text) // If the terminal is gone, the next read says so.
}

// draw shows as many rows around the cursor as fit, since rows that have
// scrolled away could not be drawn over.
func (s *screen) draw(b buffer) {
	l := s.layout(b)
	_, height := s.size()
	first := max(0, min(l.row-height/2, len(l.rows)-height))
	last := min(first+height, len(l.rows)) - 1
	s.write(s.repaint(l, first, last) + move(last-l.row, 'A') + "\r" + move(marginWidth+l.column, 'C'))
	s.above = l.row - first
}

// leave shows the whole text, and goes to the line below it.
func (s *screen) leave(b buffer) {
	l := s.layout(b)
	s.write(s.repaint(l, 0, len(l.rows)-1) + "\r\n")
	s.above = 0
}

func (s *screen) clear() {
	s.write("\x1b[H\x1b[2J")
	s.above = 0
}

func (s *screen) repaint(l layout, first, last int) string {
	const eraseBelow = "\x1b[J"
	var b strings.Builder
	b.WriteString(move(s.above, 'A') + "\r")
	for i := first; i <= last; i++ {
		margin := laterMargin
		if i == 0 {
			margin = s.prompt.Apply(firstMargin)
		}
		// Erasing from the screen's very corner makes some terminals save it to their scrollback.
		if i == first {
			margin += eraseBelow
		} else {
			margin = "\r\n" + margin
		}
		b.WriteString(margin + strings.ReplaceAll(l.rows[i].text, "\t", tabStop))
	}
	return b.String()
}

// move returns the sequence that moves the cursor up (A) or right (C).
func move(distance int, direction rune) string {
	if distance == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%d%c", distance, direction)
}
