package gpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// runRows is the most rows in a run: a block of attend_tensor for each head of a group.
const runRows = 64

// A shape is all that launches depend on: a batch's counts, rounded up.
type shape struct {
	whole, selected counts
	spans           int
	depth           int // see depthOf
}

// counts are those of a whole batch, or of its rows that want logits.
type counts struct {
	rows int
	// Attention takes single rows apart from runs of several.
	singles, runs int
}

func (s shape) of(selected bool) counts {
	if selected {
		return s.selected
	}
	return s.whole
}

// tables is the buffer that describes a batch to the kernels; see
// kernels/cuda/batch.cuh.
type tables struct {
	buffer *buffer
	most   shape
	// Where each table starts. The pages come last, as only their used part is uploaded.
	whole, selected       rowTables
	sources, spans, pages int64
	// attendsSelected is set if attention is computed for selected rows. Otherwise
	// their runs are left out of a shape, which saves graphs.
	attendsSelected bool
	// draftsApart makes singles of all the rows of a small batch, so that each reads the cache.
	draftsApart bool
}

type rowTables struct{ rows, singles, runs int64 }

// runsFor returns a bound on the runs of a batch that changes only with its
// bucket, so that few graphs are needed.
func runsFor(rows, spans int) int {
	if spans == 0 {
		return 0
	}
	return divideUp(rows, runRows) + bucket(spans) - 1
}

func newTables(l backend.Limits, scratch *[]*buffer) tables {
	spans := max(1, min(l.Spans, l.Rows))
	end := int64(0)
	take := func(bytes int64) int64 {
		end += bytes
		return end - bytes
	}
	takeRows := func(rows int) (counts, rowTables) {
		rows = bucket(max(rows, 1))
		c := counts{rows, max(min(rows, fewRows), bucket(min(spans, rows))), runsFor(rows, spans)}
		return c, rowTables{take(sizeOf[rowEntry](c.rows)), take(sizeOf[runEntry](c.singles)), take(sizeOf[runEntry](c.runs))}
	}
	t := tables{most: shape{spans: bucket(spans)}}
	t.most.whole, t.whole = takeRows(l.Rows)
	t.most.selected, t.selected = takeRows(min(l.Outputs, l.Rows))
	t.sources, t.spans = take(sizeOf[int32](t.most.selected.rows)), take(sizeOf[spanEntry](t.most.spans))
	t.pages = take(sizeOf[pageEntry](spans * l.Pages))
	t.buffer = newBuffer(scratch, end)
	return t
}

func (t *tables) at(table int64) address { return t.buffer.at() + address(table) }

func (t *tables) of(selected bool) rowTables {
	if selected {
		return t.selected
	}
	return t.whole
}

// rowsOf returns the table of a value's rows.
func (t *tables) rowsOf(v op.Value) address { return t.at(t.of(v.Selected).rows) }

// write describes a batch in staging, and returns the part of that to upload.
func (t *tables) write(staging []byte, b *backend.Batch, l backend.Limits) ([]byte, shape) {
	clear(staging[:t.pages])
	whole, selected := t.writer(t.whole, staging, len(b.Tokens)), t.writer(t.selected, staging, b.Outputs())
	sources, spans := view[int32](staging[t.sources:])[:0], view[spanEntry](staging[t.spans:])
	pages := view[pageEntry](staging[t.pages:])[:0]
	for i := range b.Spans {
		span, first, firstPage := &b.Spans[i], len(whole.rows), len(pages)
		pages = appendPages(pages, span, l.Window > 0)
		for j, token := range b.Tokens[first:][:span.Rows] {
			row := rowOf(span, token, span.Start+j, pages[firstPage:])
			row.span = int32(i)
			whole.rows = append(whole.rows, row)
			if j >= span.Rows-span.Outputs {
				selected.rows, sources = append(selected.rows, row), append(sources, int32(first+j))
			}
		}
		whole.addRuns(span.Rows, span, firstPage)
		selected.addRuns(span.Outputs, span, firstPage)
		spans[i] = spanEntry{firstRow: int32(first), rows: int32(span.Rows), from: span.From, to: span.To}
		spans[i].snapshotCount = int32(copy(spans[i].snapshots[:], span.Snapshots))
		if span.Start == 0 {
			spans[i].from = -1
		}
	}
	s := shape{whole: whole.finish(), selected: selected.finish()}
	if !t.attendsSelected {
		s.selected = counts{rows: s.selected.rows}
	}
	if l.Slots > 0 {
		s.spans = bucket(len(b.Spans))
	}
	return staging[:t.pages+sizeOf[pageEntry](len(pages))], s
}

func appendPages(pages []pageEntry, span *backend.Span, sliding bool) []pageEntry {
	for i, page := range span.Pages[:backend.PagesFor(span.End())] {
		entry := pageEntry{backend.Full: page}
		if sliding {
			entry[backend.Sliding] = span.WindowPages[i]
		}
		pages = append(pages, entry)
	}
	return pages
}

func rowOf(span *backend.Span, token int32, position int, pages []pageEntry) rowEntry {
	row := rowEntry{token: token, position: span.Position(position)}
	for group, page := range pages[position/backend.PageTokens] {
		row.slots[group] = page*backend.PageTokens + int32(position%backend.PageTokens)
	}
	return row
}

// A rowWriter appends to rowTables in staging memory.
type rowWriter struct {
	rows            []rowEntry
	singles, runs   []runEntry
	total, runSpans int
	// apart is set if all rows are singles.
	apart bool
}

func (t *tables) writer(at rowTables, staging []byte, total int) rowWriter {
	return rowWriter{
		rows: view[rowEntry](staging[at.rows:])[:0], total: total, apart: t.draftsApart && total <= fewRows,
		singles: view[runEntry](staging[at.singles:])[:0], runs: view[runEntry](staging[at.runs:])[:0],
	}
}

// addRuns divides the latest rows, which end a span, for attention.
func (w *rowWriter) addRuns(rows int, span *backend.Span, firstPage int) {
	end, wholeEnd := span.End(), 0
	if span.Whole {
		wholeEnd = end
	}
	list, length := &w.singles, 1
	if rows > 1 && !w.apart {
		list, length = &w.runs, runRows
		w.runSpans++
	}
	for left := rows; left > 0; left -= length {
		*list = append(*list, runEntry{
			firstRow: int32(len(w.rows) - left), rows: int32(min(length, left)),
			position: int32(end - left), wholeEnd: int32(wholeEnd), pages: int32(firstPage),
		})
	}
}

func (w *rowWriter) finish() counts {
	for len(w.rows) < bucket(w.total) {
		w.rows = append(w.rows, rowEntry{span: -1})
	}
	// Beside a draft, a few singles are not worth launches and shapes of their own.
	if w.total <= fewRows && w.runSpans > 0 {
		w.runs = append(w.runs, w.singles...)
		return counts{rows: len(w.rows), runs: runsFor(len(w.rows), len(w.runs))}
	}
	return counts{len(w.rows), bucket(len(w.singles)), runsFor(len(w.rows), w.runSpans)}
}
