package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A ropeTable has, for each row of the batch, the cosine and the signed sine for
// each rotated value of a head. Every layer that shares the Rope reuses it.
type ropeTable struct {
	*op.Rope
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
		t := &ropeTable{Rope: f}
		c.e.scratch.reserveRows(c.e.limits.Rows, t.rotated(), &t.cos)
		c.e.scratch.reserveRows(c.e.limits.Rows, t.rotated(), &t.sin)
		s.add(func(row int) { t.fill(row, s.e.step.place(s.selected, row).position) })
		c.ropes[key] = t
	}
	return c.ropes[key]
}

func (t *ropeTable) rotated() int { return 2 * len(t.Freqs) }

func (t *ropeTable) fill(row, position int) {
	cos, sin, scale := t.cos.Row(row, t.rotated()), t.sin.Row(row, t.rotated()), t.ScaleAt(position)
	for i, freq := range t.Freqs {
		first, second := 2*i, 2*i+1
		if t.Halves {
			first, second = i, i+len(t.Freqs)
		}
		s, c := math.Sincos(float64(float32(position) * freq))
		cos[second], sin[second] = scale*float32(c), scale*float32(s)
		cos[first], sin[first] = cos[second], -sin[second]
	}
}

func (t *ropeTable) rotate(kernels *kernel.Set, y, x []float32, row int) {
	n := t.rotated()
	cos, sin := t.cos.Row(row, n), t.sin.Row(row, n)
	if n < t.HeadWidth {
		copy(y, x)
	}
	for head := 0; head < len(y); head += t.HeadWidth {
		kernels.Rotate(y[head:head+n], x[head:], cos, sin, t.Halves)
	}
}
