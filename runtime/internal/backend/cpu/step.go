package cpu

import "mkbundle/runtime/internal/backend"

// A step is the call of Run in progress, with what stages look up about its
// batch. Its slices are reused, so a steady run allocates nothing.
type step struct {
	batch   *backend.Batch
	in, out [][]float32
	// places has an entry for each row, and selected the rows that want logits.
	places   []place
	selected []int
	// tables has each span's pages and one spare entry, for kernels to prefetch.
	tables [][]int32
}

// A place is where a row stands in its sequence.
type place struct{ span, position int }

func (s *step) start(b *backend.Batch, in, out [][]float32) {
	s.batch, s.in, s.out = b, in, out
	s.places, s.selected = s.places[:0], s.selected[:0]
	for i := range b.Spans {
		span := &b.Spans[i]
		for position := span.Start; position < span.End(); position++ {
			if position >= span.End()-span.Outputs {
				s.selected = append(s.selected, len(s.places))
			}
			s.places = append(s.places, place{i, position})
		}
		if i == len(s.tables) {
			s.tables = append(s.tables, nil)
		}
		s.tables[i] = append(append(s.tables[i][:0], span.Pages[:backend.PagesFor(span.End())]...), span.Pages[0])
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
