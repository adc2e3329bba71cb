package cpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// A step is the call of Run in progress, with what stages look up about its
// batch. Its slices are reused, so a steady run allocates nothing.
type step struct {
	batch   *backend.Batch
	in, out [][]float32
	// places has an entry for each row, selected the rows that want logits, and firstRows each span's first.
	places              []place
	selected, firstRows []int
	// tables has each span's pages, by cache group, and one spare entry for kernels to prefetch.
	tables [][2][]int32
}

// A place is where a row stands in its sequence.
type place struct{ span, position int }

func (s *step) start(b *backend.Batch, in, out [][]float32) {
	s.batch, s.in, s.out = b, in, out
	s.places, s.selected, s.firstRows = s.places[:0], s.selected[:0], s.firstRows[:0]
	for i := range b.Spans {
		span := &b.Spans[i]
		s.firstRows = append(s.firstRows, len(s.places))
		for position := span.Start; position < span.End(); position++ {
			if position >= span.End()-span.Outputs {
				s.selected = append(s.selected, len(s.places))
			}
			s.places = append(s.places, place{i, position})
		}
		if i == len(s.tables) {
			s.tables = append(s.tables, [2][]int32{})
		}
		for group, pages := range [...][]int32{backend.Full: span.Pages, backend.Sliding: span.WindowPages} {
			used := pages[:min(len(pages), backend.PagesFor(span.End()))]
			s.tables[i][group] = append(append(s.tables[i][group][:0], used...), 0)
		}
	}
}

func (s *step) end() { s.batch, s.in, s.out = nil, nil, nil }

// rows returns the number of rows in selected values, or in the others.
func (s *step) rows(selected bool) int {
	if selected {
		return len(s.selected)
	}
	return len(s.places)
}

func (s *step) place(selected bool, row int) place {
	if selected {
		row = s.selected[row]
	}
	return s.places[row]
}

func (s *step) table(c *op.Cache, span int) []int32 { return s.tables[span][backend.GroupOf(c)] }
