package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A ropeTable has, for each row of the batch, the cosine and the signed sine for
// each rotated value of a head, or of as many as have axes of their own. Every
// layer that shares the Rope reuses it.
type ropeTable struct {
	*op.Rope
	heads    int
	cos, sin kernel.Rows
}

type ropeKey struct {
	*op.Rope
	selected bool
}

// ropeTable returns the table for f, which the stage fills if this is its first use.
func (c *compiler) ropeTable(f *op.Rope, s *rowStage) *ropeTable {
	key := ropeKey{f, s.selected}
	if c.ropes[key] == nil {
		t := &ropeTable{Rope: f, heads: max(1, len(f.Axes)/len(f.Freqs))}
		c.e.scratch.reserveRows(c.e.limits.Rows, t.heads*t.rotated(), &t.cos)
		c.e.scratch.reserveRows(c.e.limits.Rows, t.heads*t.rotated(), &t.sin)
		s.add(func(row int) {
			at := s.e.step.place(s.selected, row)
			for head := range t.heads {
				t.fill(row, head, s.e.step.batch.Spans[at.span].Position(at.position))
			}
		})
		c.ropes[key] = t
	}
	return c.ropes[key]
}

func (t *ropeTable) rotated() int { return 2 * len(t.Freqs) }

func (t *ropeTable) at(row, head int) (cos, sin []float32) {
	n := t.rotated()
	return t.cos.From(row, head*n).Row(0, n), t.sin.From(row, head*n).Row(0, n)
}

func (t *ropeTable) fill(row, head int, position op.Position) {
	cos, sin := t.at(row, head)
	scale := t.ScaleAt(int(position.Base))
	for i, freq := range t.Freqs {
		first, second := 2*i, 2*i+1
		if t.Halves {
			first, second = i, i+len(t.Freqs)
		}
		s, c := math.Sincos(float64(float32(t.Steps(position, head, i)) * freq))
		cos[second], sin[second] = scale*float32(c), scale*float32(s)
		cos[first], sin[first] = cos[second], -sin[second]
	}
}

func (t *ropeTable) rotate(kernels *kernel.Set, y, x []float32, row int) {
	n := t.rotated()
	if n < t.HeadWidth {
		copy(y, x)
	}
	for head := range t.heads {
		cos, sin := t.at(row, head)
		for at := head * t.HeadWidth; at < len(y); at += t.heads * t.HeadWidth {
			kernels.Rotate(y[at:at+n], x[at:], cos, sin, t.Halves)
		}
	}
}
