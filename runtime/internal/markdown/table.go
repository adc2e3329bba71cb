package markdown

import (
	"bytes"
	"slices"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
)

// These stand in the source for a | that does not end a cell, and a - that does not make a table.
const maskedPipe, maskedDash = "\x00", "\x01"

// A pipeMasker runs before goldmark's tables, which drop the cells that a row has too many of.
// Those come from pipes that belong to a cell's text.
type pipeMasker struct{}

func (pipeMasker) Transform(paragraph *ast.Paragraph, reader text.Reader, _ parser.Context) {
	var rows [][]byte
	size := 0
	for _, segment := range paragraph.Source() {
		row := bytes.TrimSpace(reader.Source()[segment.Start:segment.Stop])
		if dash := bytes.IndexByte(row, '-'); dash >= 0 && !isDivider(row) && len(bytes.Trim(row, "-:| \t\v\f")) == 0 {
			row[dash] = maskedDash[0]
		}
		rows = append(rows, row)
		size += segment.Len()
	}
	divider := 1 + slices.IndexFunc(rows[min(1, len(rows)):], isDivider)
	if divider == 0 {
		return
	}
	columns := len(borders(rows[divider])) + 1
	if columns*len(rows) > 2*size { // Filling its short rows would take quadratic room.
		for _, row := range rows {
			maskAll(row)
		}
		return
	}
	for _, row := range rows[divider-1:] {
		fit(row, columns)
	}
}

func isDivider(row []byte) bool {
	if !bytes.ContainsRune(row, '|') {
		return false
	}
	for cell := range bytes.SplitSeq(bytes.TrimSuffix(bytes.TrimPrefix(row, []byte("|")), []byte("|")), []byte("|")) {
		dashes := bytes.TrimSuffix(bytes.TrimPrefix(bytes.TrimSpace(cell), []byte(":")), []byte(":"))
		if len(dashes) == 0 || len(bytes.Trim(dashes, "-")) > 0 {
			return false
		}
	}
	return true
}

// borders returns the places of the pipes within a row.
func borders(row []byte) (places []int) {
	for i := 1; i < len(row)-1; i++ {
		if row[i] == '|' {
			places = append(places, i)
		}
	}
	return places
}

// fit masks escaped pipes, and then, while the row has too many cells, those in code and formulas, doubled ones, and the last.
func fit(row []byte, columns int) {
	maskEach(row, `\|`)
	if len(borders(row)) >= columns {
		maskSpans(row)
	}
	if len(borders(row)) >= columns {
		maskEach(row, " || ")
	}
	places := borders(row)
	for _, i := range places[min(columns-1, len(places)):] {
		maskAll(row[i : i+1])
	}
}

func maskSpans(row []byte) {
	for i := 0; i < len(row); i++ {
		rest := row[i:min(len(row), i+maxSpan)]
		length := formulaLength(' ', rest)
		if row[i] == '`' {
			length = 2 + bytes.IndexByte(rest[1:], '`')
		}
		maskAll(rest[:length])
		i += max(length-1, 0)
	}
}

func maskEach(row []byte, pattern string) {
	for i := bytes.Index(row, []byte(pattern)); i >= 0; i = bytes.Index(row, []byte(pattern)) {
		maskAll(row[i : i+len(pattern)])
		row = row[i+1:]
	}
}

func maskAll(text []byte) {
	for i, c := range text {
		if c == '|' {
			text[i] = maskedPipe[0]
		}
	}
}
