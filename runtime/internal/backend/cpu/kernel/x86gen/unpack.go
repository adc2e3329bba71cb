package main

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// A consumer takes over the vectors of one block of a strip. Package quant
// documents the encodings that they come from.
type consumer interface {
	// codes has values 4*step to 4*step+3 of each row.
	codes(plane, step int, v vec)
	// subOffsets has those of groups 2*pair and 2*pair+1, as int16.
	subOffsets(pair int, v vec)
	// factors comes last, in float32. A type with a center has a nil offset.
	factors(scale vec, offset operand)
}

// An unpacker turns a strip's block into vectors.
type unpacker struct {
	strip
	consumer
	nibbleMask vec
	// subScale makes a group's sub-scale, in the form that widen takes. A
	// super-block type sets it before its first codes.
	subScale func(group int) vec
}

func (a *asm) unpacker(rows rowSet) *unpacker {
	return &unpacker{strip: strip{a, rows}, nibbleMask: a.load(a.constant(0x0f))}
}

// nibbles splits each byte of v, which it consumes.
func (u *unpacker) nibbles(v vec) (low, high vec) {
	low = u.result("VPAND", u.nibbleMask, v)
	u.op("VPSRLW", 4, v, v)
	return low, u.update("VPAND", u.nibbleMask, v)
}

// withBits adds to each code of v the bits of the same byte of source, from bit
// "from" on, as the bits of the mask above the nibble.
func (u *unpacker) withBits(v vec, source operand, from int, mask byte) vec {
	bits := u.load(source)
	if from < 4 {
		u.op("VPSLLW", 4-from, bits, bits)
	} else if from > 4 {
		u.op("VPSRLW", from-4, bits, bits)
	}
	defer u.free(bits)
	return u.update("VPOR", u.update("VPAND", u.constant(mask), bits), v)
}

// spillWords puts words on the stack, where the few AVX2 registers call for it.
func (u *unpacker) spillWords(offset int) []operand {
	var slots []operand
	for _, v := range u.words(offset) {
		slots = append(slots, u.spill(v))
	}
	return slots
}

// blockCodes emits the 16 bytes of nibbles that end a block of 32. adjust may add fifth bits.
func (u *unpacker) blockCodes(offset int, adjust func(step int, v vec)) {
	for i, word := range u.words(offset) {
		low, high := u.nibbles(word)
		for half, v := range []vec{low, high} {
			if adjust != nil {
				adjust(4*half+i, v)
			}
			u.codes(0, 4*half+i, v)
		}
	}
}

// fiveBitCodes emits 32 fifth bits and the nibbles after them.
func (u *unpacker) fiveBitCodes(offset int) {
	even := u.word(offset)
	odd := u.result("VPSRLW", 4, even)
	sixteenIfSet := u.load(u.constant(0, 16, 16, 0, 16, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0))
	u.blockCodes(offset+4, func(step int, v vec) {
		b := step / 2
		bits := u.result("VPSHUFB", u.laneShuffle(b, b, b, b), []vec{even, odd}[step%2])
		u.update("VPAND", u.constant(1, 2, 4, 8), bits)
		u.op("VPSHUFB", bits, sixteenIfSet, bits)
		u.update("VPOR", bits, v)
		u.free(bits)
	})
	u.free(even, odd, sixteenIfSet)
}

// scaleAndOffset emits the two F16 that open a block. The offset is divided by
// what the activations' sum has been multiplied with.
func (u *unpacker) scaleAndOffset() {
	u.factors(u.halves(0), u.update("VMULPS", u.floats(-1.0/layout.BlockCenter), u.halves(2)))
}

func unpackQ40(u *unpacker) {
	u.blockCodes(2, nil)
	u.factors(u.halves(0), nil)
}

func unpackQ41(u *unpacker) {
	u.blockCodes(4, nil)
	u.scaleAndOffset()
}

func unpackQ50(u *unpacker) {
	u.fiveBitCodes(2)
	u.factors(u.halves(0), nil)
}

func unpackQ51(u *unpacker) {
	u.fiveBitCodes(4)
	u.scaleAndOffset()
}

func unpackQ80(u *unpacker) {
	signBits := u.load(u.constant(0x80))
	for half := range 2 {
		for i, v := range u.words(2 + 16*half) {
			u.update("VPXOR", signBits, v)
			if u.vnni {
				u.codes(0, 4*half+i, v)
				continue
			}
			low, high := u.nibbles(v)
			u.codes(0, 4*half+i, low)
			u.codes(1, 4*half+i, high)
		}
	}
	u.free(signBits)
	u.factors(u.halves(0), nil)
}

// sixBitFactors unpacks the sub-scales and sub-offsets of Q4_K and Q5_K.
func (u *unpacker) sixBitFactors() {
	w := u.words(0)
	u.free(w[0])
	lowBits := [2]vec{}
	lowBits[0], lowBits[1] = u.nibbles(w[3])
	// Each of scales and offsets becomes two vectors, with a byte for each of four groups.
	var factors [2][2]vec
	for i, first := range w[1:3] {
		top := u.update("VPAND", u.constant(0x30), u.result("VPSRLW", 2, first))
		factors[i] = [2]vec{u.update("VPAND", u.constant(0x3f), first), u.update("VPOR", top, lowBits[i])}
		u.free(top)
	}
	for pair := range 4 {
		b := pair % 2 * 2
		u.subOffsets(pair, u.result("VPSHUFB", u.laneShuffle(b, zeroByte, b+1, zeroByte), factors[1][pair/2]))
	}
	u.free(factors[1][0], factors[1][1])
	scales := []operand{u.spill(factors[0][0]), u.spill(factors[0][1])}
	u.subScale = func(group int) vec {
		b, again := group%4, group%4
		if u.vnni {
			again = zeroByte
		}
		return u.update("VPSHUFB", u.laneShuffle(b, zeroByte, again, zeroByte), u.load(scales[group/4]))
	}
}

// superCodes emits the 128 bytes of nibbles of Q4_K and Q5_K, with fifth bits if there are any.
func (u *unpacker) superCodes(offset int, fifthBits []operand) {
	for sixteen := range 8 {
		for i, word := range u.words(offset + 16*sixteen) {
			low, high := u.nibbles(word)
			for half, v := range []vec{low, high} {
				group, step := sixteen/2*2+half, sixteen%2*4+i
				if fifthBits != nil {
					u.withBits(v, fifthBits[step], group, 0x10)
				}
				u.codes(0, 8*group+step, v)
			}
		}
	}
}

func unpackQ4K(u *unpacker) {
	u.sixBitFactors()
	u.superCodes(16, nil)
	u.factors(u.halves(0), u.halves(2))
}

func unpackQ5K(u *unpacker) {
	u.sixBitFactors()
	u.superCodes(48, append(u.spillWords(16), u.spillWords(32)...))
	u.factors(u.halves(0), u.halves(2))
}

// unpackQ6K treats the center of 32 as an offset of 32*scale, with the sub-scales as sub-offsets.
func unpackQ6K(u *unpacker) {
	const topBits, subScales, scale = 128, 192, 208
	scales := u.spillWords(subScales)
	signed := func(first, second int) vec {
		v := u.update("VPSHUFB", u.laneShuffle(zeroByte, first%4, zeroByte, second%4), u.load(scales[first/4]))
		u.op("VPSRAW", 8, v, v)
		return v
	}
	for pair := range 8 {
		u.subOffsets(pair, signed(2*pair, 2*pair+1))
	}
	u.subScale = func(group int) vec {
		v := signed(group, group)
		if u.vnni {
			u.op("VPSRAD", 16, v, v)
		}
		return v
	}
	for half := range 2 {
		for sixteen := range 2 {
			tops := u.spillWords(topBits + 32*half + 16*sixteen)
			for odd := range 2 {
				for i, word := range u.words(64*half + 32*odd + 16*sixteen) {
					low, high := u.nibbles(word)
					for nibble, v := range []vec{low, high} {
						quarter := 2*nibble + odd
						u.codes(0, 32*half+8*quarter+4*sixteen+i, u.withBits(v, tops[i], 2*quarter, 0x30))
					}
				}
			}
		}
	}
	scales32 := u.halves(scale)
	u.factors(scales32, u.result("VMULPS", u.floats(32), scales32))
}
