package gpu

import (
	"testing"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/backend"
)

// A graph launches blocks for a shape's singles and runs, so those must name
// every row once, and fit the tables, whatever the batch.
func TestTablesCoverEachRowOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := &backend.Batch{}
		lengths := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 3), rapid.IntRange(1, 200)), 1, 40).Draw(t, "spans")
		for _, rows := range lengths {
			b.Spans = append(b.Spans, backend.Span{Start: 5, Rows: rows, Outputs: 1, Pages: make([]int32, 7)})
			b.Tokens = append(b.Tokens, make([]int32, rows)...)
		}
		tables := newTables(backend.Limits{Rows: len(b.Tokens), Outputs: len(lengths), Spans: len(lengths), Pages: 7}, new([]*buffer))
		staging := make([]byte, tables.buffer.bytes)
		_, shape := tables.write(staging, b)
		if most := tables.most; shape.rows > most.rows || shape.outputs > most.outputs || shape.singles > most.singles || shape.runs > most.runs {
			t.Fatalf("the shape %v is beyond %v", shape, most)
		}
		rows, seen := view[rowEntry](staging), make([]int, len(b.Tokens))
		for _, runs := range [][]runEntry{view[runEntry](staging[tables.singles:])[:shape.singles], view[runEntry](staging[tables.runs:])[:shape.runs]} {
			for _, run := range runs {
				for i := range run.rows {
					seen[run.firstRow+i]++
					if rows[run.firstRow+i].position != run.position+i {
						t.Fatalf("the run %v disagrees with row %d", run, run.firstRow+i)
					}
				}
			}
		}
		for row, times := range seen {
			if times != 1 {
				t.Fatalf("row %d is attended %d times", row, times)
			}
		}
	})
}
