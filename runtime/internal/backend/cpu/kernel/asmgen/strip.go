package main

import "math/bits"

// A rowSet addresses consecutive rows of a matrix. x86 has few registers, so
// there a base serves four rows, with the stride and three times the stride.
type rowSet struct {
	bases           []gpr
	perBase         int
	stride, stride3 gpr
}

// rowSet reserves the registers for n rows, with the stride in bytes from an argument.
func (a *asm) rowSet(n int, stride string) rowSet {
	s := rowSet{stride: a.loadArgument(stride), perBase: 1}
	if !a.arm() {
		s.perBase, s.stride3 = 4, a.gpr()
		a.op("LEAQ", s.stride.indexed(0, s.stride, 2), s.stride3)
	}
	for range (n + s.perBase - 1) / s.perBase {
		s.bases = append(s.bases, a.gpr())
	}
	return s
}

// point puts the first row at the address that the operand holds.
func (a *asm) point(s rowSet, first operand) {
	a.op("MOVQ", first, s.bases[0])
	for i, base := range s.bases[1:] {
		a.op("LEAQ", s.bases[i].indexed(0, s.stride, s.perBase), base)
	}
}

func (s rowSet) at(row, offset int) operand {
	base := s.bases[row/s.perBase]
	switch row % s.perBase {
	case 0:
		return base.at(offset)
	case 3:
		return base.indexed(offset, s.stride3, 1)
	}
	return base.indexed(offset, s.stride, row%4)
}

// A strip reads the current block of each of its rows, one row to a lane.
type strip struct {
	*asm
	rows rowSet
}

// join builds a vector from each of its 16 bytes, which part returns in a register or in memory.
// Two 256-bit halves take less time than inserting each part into 512 bits.
func (s strip) join(part func(i int) operand) vec {
	half := func(first int) vec {
		lower := part(first)
		v, inRegister := lower.(vec)
		if !inRegister {
			v = s.vec()
			s.op("VMOVDQU", lower, v.xmm())
		}
		if s.bytes > 16 {
			upper := part(first + 1)
			s.op("VINSERTI128", 1, upper, v.ymm(), v.ymm())
			s.free(upper)
		}
		return vec{v.number, s.bytes}
	}
	v := half(0)
	if s.wide() {
		upper := half(2)
		s.op("VINSERTI64X4", 1, upper.ymm(), v, v)
		s.free(upper)
	}
	return v
}

// gather loads 16 bytes from every fourth row, from the given one, side by side.
func (s strip) gather(row, offset int) vec {
	return s.join(func(i int) operand { return s.rows.at(row+4*i, offset) })
}

// interleave returns the low and the high interleaving of two vectors, which it consumes.
func (a *asm) interleave(unit string, first, second vec) (low, high vec) {
	low = a.result("VPUNPCKL"+unit, second, first)
	a.update("VPUNPCKH"+unit, second, first)
	a.free(second)
	return low, first
}

// transposed takes a square of units, in 16 bytes to a row, and consumes it.
// Each round interleaves every row with the one half the square on.
func (a *asm) transposed(unit string, rows []vec) []vec {
	half := len(rows) / 2
	for range bits.Len(uint(half)) {
		var next []vec
		for i, row := range rows[:half] {
			low := a.vec().xmm()
			a.op("VPUNPCKL"+unit, rows[half+i], row, low)
			next = append(next, low, a.update("VPUNPCKH"+unit, rows[half+i], row))
			a.free(rows[half+i])
		}
		rows = next
	}
	return rows
}

// words reads 16 bytes of each row: result i has their 32-bit word i.
func (s strip) words(offset int) [4]vec {
	low01, high01 := s.interleave("DQ", s.gather(0, offset), s.gather(1, offset))
	low23, high23 := s.interleave("DQ", s.gather(2, offset), s.gather(3, offset))
	var w [4]vec
	w[0], w[1] = s.interleave("QDQ", low01, low23)
	w[2], w[3] = s.interleave("QDQ", high01, high23)
	return w
}

// word is the first of words alone. It still reads 16 bytes.
func (s strip) word(offset int) vec {
	low := func(unit string, first, second vec) vec {
		defer s.free(second)
		return s.update("VPUNPCKL"+unit, second, first)
	}
	return low("QDQ", low("DQ", s.gather(0, offset), s.gather(1, offset)), low("DQ", s.gather(2, offset), s.gather(3, offset)))
}

// A column says where each row has some number.
type column func(row int) operand

func (s strip) column(offset int) column {
	return func(row int) operand { return s.rows.at(row, offset) }
}

// scatteredWords reads 32 bits for each row.
func (s strip) scatteredWords(at column) vec {
	return s.join(func(i int) operand {
		v := s.vec().xmm()
		s.op("VMOVD", at(4*i), v)
		for lane := 1; lane < 4; lane++ {
			s.op("VPINSRD", lane, at(4*i+lane), v, v)
		}
		return v
	})
}

// shorts reads 16 bits for each row, into the lower half of a vector.
func (s strip) shorts(at column) vec {
	eight := func(first int) vec {
		v := s.zero()
		for i := range min(8, s.lanes()) {
			s.op("VPINSRW", i, at(first+i), v.xmm(), v.xmm())
		}
		return v
	}
	v := eight(0)
	if s.wide() {
		upper := eight(8)
		s.op("VINSERTI32X4", 1, upper.xmm(), v.ymm(), v.ymm())
		s.free(upper)
	}
	return v
}

// halves reads an F16 from each row, as float32.
func (s strip) halves(offset int) vec { return s.halvesAt(s.column(offset)) }

func (s strip) halvesAt(at column) vec {
	v := s.shorts(at)
	s.op("VCVTPH2PS", v.half(), v)
	return v
}
