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
		lengths := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 3), rapid.IntRange(1, 200)), 1, rapid.SampledFrom([]int{4, 40}).Draw(t, "most spans")).Draw(t, "spans")
		for _, rows := range lengths {
			outputs := rapid.IntRange(0, rows).Draw(t, "outputs")
			b.Spans = append(b.Spans, backend.Span{Start: 5, Rows: rows, Outputs: outputs, Pages: make([]int32, 7)})
			b.Tokens = append(b.Tokens, make([]int32, rows)...)
		}
		limits := backend.Limits{Rows: len(b.Tokens), Outputs: b.Outputs(), Spans: len(lengths), Pages: 7}
		tables := newTables(limits, new([]*buffer))
		tables.attendsSelected, tables.draftsApart = true, rapid.Bool().Draw(t, "apart")
		staging := make([]byte, tables.buffer.bytes)
		_, shape := tables.write(staging, b, limits)
		for selected, rows := range map[bool]int{false: len(b.Tokens), true: b.Outputs()} {
			c, most := shape.of(selected), tables.most.of(selected)
			if c.rows > most.rows || c.singles > most.singles || c.runs > most.runs {
				t.Fatalf("the counts %v are beyond %v", c, most)
			}
			coversOnce(t, staging, tables.of(selected), c, rows)
		}
	})
}

func coversOnce(t *rapid.T, staging []byte, at rowTables, c counts, total int) {
	rows, seen := view[rowEntry](staging[at.rows:]), make([]int, total)
	for _, runs := range [][]runEntry{view[runEntry](staging[at.singles:])[:c.singles], view[runEntry](staging[at.runs:])[:c.runs]} {
		for _, run := range runs {
			for i := range run.rows {
				seen[run.firstRow+i]++
				if rows[run.firstRow+i].position.Base != run.position+i {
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
}
