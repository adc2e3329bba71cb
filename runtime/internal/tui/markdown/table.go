package markdown

import (
	"regexp"
	"strings"

	"mkbundle/runtime/internal/tui/style"
)

var divider = regexp.MustCompile(`^[ |:]*-[-| :]*$`)

// endTable writes the rows that were held back: in columns if they are a table
// that fits, or else as they came.
func (w *Writer) endTable() {
	lines := w.table
	w.table = nil
	if len(lines) > 1 && divider.MatchString(lines[1]) && w.writeTable(lines[0], lines[2:]) {
		return
	}
	for _, line := range lines {
		w.page.put(line, w.base)
		w.page.endLine()
	}
}

func (w *Writer) writeTable(head string, body []string) (fits bool) {
	const gap = "  "
	rows := [][][]run{cells(head, w.base.With(style.Bold))}
	for _, line := range body {
		rows = append(rows, cells(line, w.base))
	}
	widths, total := columnWidths(rows), -len(gap)
	rules := make([][]run, len(widths))
	for i, width := range widths {
		rules[i] = []run{{strings.Repeat("─", width), w.base.With(style.Dim)}}
		total += width + len(gap)
	}
	if total > w.page.width {
		return false
	}
	for _, row := range append([][][]run{rows[0], rules}, rows[1:]...) {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(render(cell) + strings.Repeat(" ", widths[i]-widthOf(cell)) + gap)
		}
		w.page.put(strings.TrimRight(line.String(), " "), style.Plain)
		w.page.endLine()
	}
	return true
}

func cells(line string, base style.Style) (row [][]run) {
	// The text has no control characters, so one can stand in for an escaped bar.
	line = strings.ReplaceAll(strings.TrimSpace(line), `\|`, "\x00")
	for cell := range strings.SplitSeq(strings.TrimSuffix(line[1:], "|"), "|") {
		row = append(row, spans(strings.ReplaceAll(strings.TrimSpace(cell), "\x00", "|"), base))
	}
	return row
}

func columnWidths(rows [][][]run) (widths []int) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], widthOf(cell))
		}
	}
	return widths
}
