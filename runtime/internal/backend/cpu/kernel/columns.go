package kernel

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// bits returns the run of that many bits of a byte, from one bit on, that count from another.
func bits(place, count, from, to int) layout.Run {
	// A byte is read with the one before it, since it may be the block's last.
	high := min(place, 1)
	return layout.Run{Place: int32(place - high), Left: int32(16 - 8*high + to - from), Mask: (1<<count - 1) << to}
}

func factor(start int32, runs ...layout.Run) (f layout.Factor) {
	f.Start = start
	copy(f.Runs[:], runs)
	return f
}

func signedByte(place int) layout.Factor {
	run := bits(place, 8, 0, 0)
	run.Flip = 128
	return factor(-128, run)
}

// columnOf describes weight i of a block, in the common types of four bits or more. Package quant documents their encodings.
func columnOf(t quant.Type, i int) (c layout.Column, ok bool) {
	nibble := func(first int) layout.Run { return bits(first+i%16, 4, i/16*4, 0) }
	fifth := func(first int) layout.Run { return bits(first+i/8, 1, i%8, 4) }
	groupNibble := func(first int) layout.Run { return bits(first+i/64*32+i%32, 4, i/32%2*4, 0) }
	c.SubScale = factor(1)
	switch t {
	case quant.Q4_0:
		c.Code = factor(-8, nibble(2))
	case quant.Q5_0:
		c.Code = factor(-16, nibble(6), fifth(2))
	case quant.Q8_0:
		c.Code = signedByte(2 + i)
	case quant.Q4_1:
		c.Code, c.Minimum, c.MinimumSign, c.SubMinimum = factor(0, nibble(4)), 2, 1, factor(1)
	case quant.Q5_1:
		c.Code, c.Minimum, c.MinimumSign, c.SubMinimum = factor(0, nibble(8), fifth(4)), 2, 1, factor(1)
	case quant.Q4_K:
		c = groupColumn(i/32, factor(0, groupNibble(16)))
	case quant.Q5_K:
		c = groupColumn(i/32, factor(0, groupNibble(48), bits(16+i%32, 1, i/32, 4)))
	case quant.Q6_K:
		c.Code = factor(-32, bits(i/128*64+i%64, 4, i/64%2*4, 0), bits(128+i/128*32+i%32, 2, i/32%4*2, 4))
		c.Scale, c.SubScale = 208, signedByte(192+i/16)
	default:
		return c, false
	}
	return c, true
}

// groupColumn adds the six-bit factors of Q4_K and Q5_K to a code.
func groupColumn(group int, code layout.Factor) layout.Column {
	c := layout.Column{Code: code, Minimum: 2, MinimumSign: -1}
	if group < 4 {
		c.SubScale, c.SubMinimum = factor(0, bits(4+group, 6, 0, 0)), factor(0, bits(8+group, 6, 0, 0))
	} else {
		c.SubScale = factor(0, bits(8+group, 4, 0, 0), bits(group, 2, 6, 4))
		c.SubMinimum = factor(0, bits(8+group, 4, 4, 0), bits(4+group, 2, 6, 4))
	}
	return c
}

// HasColumns reports whether DecodeColumn takes the type.
func (s *Set) HasColumns(t quant.Type) bool {
	_, ok := columnOf(t, 0)
	return ok && s.floats != nil
}

// A ColumnScratch has what DecodeColumn would otherwise allocate.
type ColumnScratch struct {
	column layout.Column
	same   [RowUnit]uint16
}

// DecodeColumn sets y to one weight, in F16, of each of the first rows, which have cols weights.
func (s *Set) DecodeColumn(t quant.Type, y []uint16, weights []byte, cols, column int, w *ColumnScratch) {
	i, rowBytes := column%t.BlockValues(), t.RowBytes(cols)
	w.column, _ = columnOf(t, i)
	blocks, n := weights[t.RowBytes(column-i):len(y)*rowBytes], s.whole(len(y))
	if n > 0 {
		s.floats.column(&y[0], &blocks[0], rowBytes, &w.column, n)
	}
	for row := n; row < len(y); row++ {
		s.floats.column(&w.same[0], &blocks[row*rowBytes], 0, &w.column, s.floats.lanes)
		y[row] = w.same[0]
	}
}
