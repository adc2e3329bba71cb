package markdown

import (
	"strings"

	"mkbundle/runtime/internal/markdown"
	"mkbundle/runtime/internal/tui/style"
)

// endTable writes the rows that were held back: in columns if they are a table
// that fits, or else as they came.
func (w *Writer) endTable() {
	lines := w.table
	if len(lines) == 0 {
		return
	}
	w.table = nil
	var source strings.Builder
	for _, line := range lines {
		source.WriteString(strings.TrimSpace(line) + "\n")
	}
	if blocks := markdown.Parse(source.String()); len(blocks) == 1 && blocks[0].Tag == "table" && w.writeTable(blocks[0]) {
		return
	}
	for _, line := range lines {
		w.page.put(line, w.base)
		w.page.endLine()
	}
}

func (w *Writer) writeTable(table markdown.Node) (fits bool) {
	const gap = "  "
	var rows [][][]run
	for _, section := range table.Children {
		for _, row := range section.Children {
			rows = append(rows, w.cells(row))
		}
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

func (w *Writer) cells(row markdown.Node) (cells [][]run) {
	for _, cell := range row.Children {
		base := w.base
		if cell.Tag == "th" {
			base = base.With(style.Bold)
		}
		cells = append(cells, runsOf(cell.Children, base))
	}
	return cells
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
