package main

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// This file has the weight types that count as blocks of 32 or 16. Package quant documents their encodings.

// eachNibble hands over the 16 bytes of nibbles of a block, a step at a time.
func (u *unpacker) eachNibble(offset int, take func(step int, v vec)) {
	for i, word := range u.words(offset) {
		low, high := u.nibbles(word)
		take(i, low)
		take(4+i, high)
	}
}

func (u *unpacker) fourBitCodes(offset int) {
	u.eachNibble(offset, func(step int, v vec) { u.codes(0, step, v) })
}

// fiveBitCodes emits 32 fifth bits and the nibbles after them.
func (u *unpacker) fiveBitCodes(offset int) {
	even := u.word(offset)
	odd := u.result("VPSRLW", 4, even)
	sixteenIfSet := u.load(u.constant(0, 16, 16, 0, 16, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0))
	u.eachNibble(offset+4, func(step int, v vec) {
		b := step / 2
		bits := u.result("VPSHUFB", u.laneShuffle(b, b, b, b), []vec{even, odd}[step%2])
		u.update("VPAND", u.constant(1, 2, 4, 8), bits)
		u.op("VPSHUFB", bits, sixteenIfSet, bits)
		u.update("VPOR", bits, v)
		u.free(bits)
		u.codes(0, step, v)
	})
	u.free(even, odd, sixteenIfSet)
}

// scaleAndOffset emits the two F16 that open a block. The offset is divided by
// what the activations' sum has been multiplied with.
func (u *unpacker) scaleAndOffset() {
	u.factors(u.halves(0), u.update("VMULPS", u.floats(-1.0/layout.BlockCenter), u.halves(2)))
}

func unpackQ40(u *unpacker) {
	u.fourBitCodes(2)
	u.factors(u.halves(0), nil)
}

func unpackQ41(u *unpacker) {
	u.fourBitCodes(4)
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
			if !u.t.signed(u.isa) {
				u.update("VPXOR", signBits, v)
			}
			if u.t.planes(u.isa) == 1 {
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

// bitCodes emits a block of an F16 and 16 bytes, from each word of which spread makes that many steps.
func (u *unpacker) bitCodes(steps int, spread func(word vec, take func(i int, v vec))) {
	scale := u.halves(0)
	for w, word := range u.words(2) {
		spread(word, func(i int, v vec) {
			step := w*steps + i
			if step > 0 && step%8 == 0 {
				u.next()
			}
			u.codes(0, step%8, v)
			if step%8 == 7 {
				u.factors(u.load(scale), nil)
			}
		})
	}
	u.free(scale)
}

func unpackQ10(u *unpacker) {
	u.bitCodes(8, func(word vec, take func(int, vec)) { u.eachBit(word, layout.BlockCenter-1, layout.BlockCenter+1, take) })
}

func unpackQ20(u *unpacker) {
	u.bitCodes(4, func(word vec, take func(int, vec)) { u.eachBitPair(word, layout.BlockCenter-1, take) })
}

// levelTables returns the codes of the type's codebook, in a table for each plane.
func (u *unpacker) levelTables() []vec {
	levels, _ := quant.Codebook(u.t.Type)
	tables := make([]vec, u.t.planes(u.isa))
	for plane := range tables {
		var table []byte
		for _, level := range levels {
			code := byte(level)
			if !u.t.signed(u.isa) {
				code += byte(u.t.center)
			}
			if len(tables) == 2 {
				code = code >> (4 * plane) & 15
			}
			table = append(table, code)
		}
		tables[plane] = u.load(u.constant(table...))
	}
	return tables
}

// levelCodes emits 16 bytes of nibbles that are indices into the type's codebook.
func (u *unpacker) levelCodes(offset int) {
	tables := u.levelTables()
	u.eachNibble(offset, func(step int, v vec) {
		for plane, table := range tables {
			u.codes(plane, step, u.result("VPSHUFB", v, table))
		}
		u.free(v)
	})
	u.freeAll(tables)
}

func unpackIQ4NL(u *unpacker) {
	u.levelCodes(2)
	u.factors(u.halves(0), nil)
}

func unpackIQ4XS(u *unpacker) {
	head, scale := u.keepWords(0), u.keep(u.halves(0))
	for group := range 8 {
		if group > 0 {
			u.next()
		}
		u.levelCodes(8 + 16*group)
		low, high := u.load(head[1]), u.load(head[0])
		u.op("VPSRLD", 4*group, low, low)
		u.op("VPSRLD", 12+2*group, high, high)
		u.update("VPOR", u.update("VPAND", u.int32s(0x30), high), u.update("VPAND", u.int32s(15), low))
		u.free(high)
		u.op("VCVTDQ2PS", u.update("VPSUBD", u.int32s(32), low), low)
		u.factors(u.update("VMULPS", scale, low), nil)
	}
}

// unpackMXFP4 takes the two smallest scales, which are subnormal, for zero.
func unpackMXFP4(u *unpacker) {
	u.levelCodes(1)
	scale := u.shorts(u.column(0))
	u.op("VPMOVZXWD", scale.half(), scale)
	u.update("VPSUBUSW", u.int32s(1), u.update("VPAND", u.int32s(0xff), scale))
	u.op("VPSLLD", 23, scale, scale)
	u.factors(scale, nil)
}

func unpackNVFP4(u *unpacker) {
	// The byte 0x7f, a NaN, counts as zero.
	scales := u.word(0)
	isNumber := u.update("VPMINUB", u.constant(1), u.result("VPXOR", u.constant(0x7f), scales))
	u.update("VPAND", u.update("VPMULLW", u.int16s(0x7f), isNumber), scales)
	u.free(isNumber)
	table := u.levelTables()[0]
	u.eachWord(4, 8, func(i int, word vec) {
		if i > 0 && i%2 == 0 {
			u.next()
		}
		low, high := u.nibbles(word)
		u.codes(0, i%2, u.translate(low, table))
		u.codes(0, 2+i%2, u.translate(high, table))
		if i%2 == 1 {
			u.factors(u.halvedByteFloat(scales, i/2), nil)
		}
	})
	u.free(scales, table)
}

// halvedByteFloat returns half of an E4M3 without a sign, from a byte of a word.
func (u *unpacker) halvedByteFloat(word vec, b int) vec {
	const exponentGap = 127 - 7 - 1
	v := u.result("VPSHUFB", u.laneShuffle(b, zeroByte, zeroByte, zeroByte), word)
	u.op("VPSLLD", 20, v, v)
	u.update("VPADDD", u.int32s(exponentGap<<23), v)
	// That gave a subnormal a leading one. Taking it away lowers no other number.
	subnormal := u.update("VSUBPS", u.floats(0x1p-7), u.result("VADDPS", v, v))
	defer u.free(subnormal)
	return u.update("VMINPS", subnormal, v)
}
