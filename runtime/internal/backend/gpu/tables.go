package gpu

import "mkbundle/runtime/internal/backend"

// runRows is the most rows in a run: a block of attend_tensor for each head of a group.
const runRows = 64

// A shape is all that launches depend on: a batch's counts, rounded up.
type shape struct {
	rows, outputs int
	// Attention takes single rows apart from runs of several.
	singles, runs int
}

// tables is the buffer that describes a batch to the kernels; see
// kernels/cuda/batch.cuh.
type tables struct {
	buffer *buffer
	most   shape
	// Where each table starts. The pages come last, as only their used part is uploaded.
	rows, selected, singles, runs, pages int64
}

// runsFor returns a bound on the runs of a batch that changes only with its
// bucket, so that few graphs are needed.
func runsFor(rows, longSpans int) int {
	if longSpans == 0 {
		return 0
	}
	return divideUp(rows, runRows) + bucket(longSpans) - 1
}

func newTables(l backend.Limits, scratch *[]*buffer) tables {
	rows := bucket(max(l.Rows, 1))
	spans := max(1, min(l.Spans, l.Rows))
	t := tables{most: shape{
		rows: rows, outputs: bucket(max(1, min(l.Outputs, l.Rows))),
		singles: max(min(rows, fewRows), bucket(spans)), runs: runsFor(rows, spans),
	}}
	t.selected = t.rows + sizeOf[rowEntry](t.most.rows)
	t.singles = t.selected + sizeOf[int32](t.most.outputs)
	t.runs = t.singles + sizeOf[runEntry](t.most.singles)
	t.pages = t.runs + sizeOf[runEntry](t.most.runs)
	t.buffer = newBuffer(scratch, t.pages+sizeOf[int32](spans*l.Pages))
	return t
}

func (t *tables) at(table int64) address { return t.buffer.at() + address(table) }

// write describes a batch in staging, and returns the part of that to upload.
func (t *tables) write(staging []byte, b *backend.Batch) ([]byte, shape) {
	clear(staging[:t.pages])
	rows, selected := view[rowEntry](staging[t.rows:t.selected]), view[int32](staging[t.selected:t.singles])[:0]
	singles, runs := view[runEntry](staging[t.singles:t.runs])[:0], view[runEntry](staging[t.runs:t.pages])[:0]
	pages := view[int32](staging[t.pages:])[:0]
	first, longSpans := 0, 0
	for i := range b.Spans {
		span := &b.Spans[i]
		for j := range span.Rows {
			position := span.Start + j
			slot := span.Pages[position/backend.PageTokens]*backend.PageTokens + int32(position%backend.PageTokens)
			rows[first+j] = rowEntry{b.Tokens[first+j], int32(position), slot}
			if j >= span.Rows-span.Outputs {
				selected = append(selected, int32(first+j))
			}
		}
		list, length := &singles, 1
		if span.Rows > 1 && len(b.Tokens) > fewRows {
			list, length = &runs, runRows
			longSpans++
		}
		for j := 0; j < span.Rows; j += length {
			*list = append(*list, runEntry{
				firstRow: int32(first + j), rows: int32(min(length, span.Rows-j)),
				position: int32(span.Start + j), end: int32(span.End()), pages: int32(len(pages)),
			})
		}
		pages = append(pages, span.Pages[:backend.PagesFor(span.End())]...)
		first += span.Rows
	}
	padded := bucket(first)
	for i := first; i < padded; i++ {
		rows[i].slot = -1
	}
	return staging[:t.pages+sizeOf[int32](len(pages))], shape{padded, bucket(len(selected)), bucket(len(singles)), runsFor(padded, longSpans)}
}
