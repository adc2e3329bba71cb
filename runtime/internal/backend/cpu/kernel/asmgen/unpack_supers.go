package main

// This file has the weight types with super-blocks. Package quant documents their encodings.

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
	scales := []operand{u.keep(factors[0][0]), u.keep(factors[0][1])}
	u.subScale = func(group int) operand { return u.unsignedSubScale(scales, group) }
}

// unsignedSubScale takes a group's byte from words that have one for each group.
func (u *unpacker) unsignedSubScale(words []operand, group int) vec {
	return u.shuffled(words[group/4], u.subScaleShuffle(group%4))
}

// subScaleShuffle brings a byte of each lane into the form that widen takes.
func (u *unpacker) subScaleShuffle(b int) operand {
	if u.dots {
		return u.laneShuffle(b, zeroByte, zeroByte, zeroByte)
	}
	return u.laneShuffle(b, zeroByte, b, zeroByte)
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
	u.superCodes(48, append(u.keepWords(16), u.keepWords(32)...))
	u.factors(u.halves(0), u.halves(2))
}

// signedSubScales takes a byte for each of 16 groups. They serve as sub-offsets
// too, which lets centeredFactors treat the codes' center as an offset.
func (u *unpacker) signedSubScales(scales []operand) {
	signed := func(first, second int) vec {
		v := u.shuffled(scales[first/4], u.laneShuffle(zeroByte, first%4, zeroByte, second%4))
		u.op("VPSRAW", 8, v, v)
		return v
	}
	for pair := 0; pair < 8 && !u.t.wraps(u.isa); pair++ {
		u.subOffsets(pair, signed(2*pair, 2*pair+1))
	}
	u.subScale = func(group int) operand {
		if !u.dots {
			return signed(group, group)
		}
		v := u.shuffled(scales[group/4], u.laneShuffle(zeroByte, zeroByte, zeroByte, group%4))
		u.op("VPSRAD", 24, v, v)
		return v
	}
}

// centeredFactors emits the factors of weights that are scale*subScale*(code-center).
func (u *unpacker) centeredFactors(scale vec, center float64) {
	if u.t.wraps(u.isa) {
		u.factors(scale, nil)
		return
	}
	u.factors(scale, u.result("VMULPS", u.floats(center), scale))
}

func unpackQ6K(u *unpacker) {
	const topBits, subScales, scale = 128, 192, 208
	u.signedSubScales(u.keepWords(subScales))
	for half := range 2 {
		for sixteen := range 2 {
			tops := u.keepWords(topBits + 32*half + 16*sixteen)
			for odd := range 2 {
				for i, word := range u.words(64*half + 32*odd + 16*sixteen) {
					low, high := u.nibbles(word)
					for nibble, v := range []vec{low, high} {
						quarter := 2*nibble + odd
						u.codes(0, 32*half+8*quarter+4*sixteen+i, u.withBits(v, tops[i], 2*quarter, 0x30))
					}
				}
			}
			u.free(tops...)
		}
	}
	u.centeredFactors(u.halves(scale), 32)
}

// pairCodes emits the 64 bytes of bit pairs of Q2_K and Q3_K, with third bits if there are any.
func (u *unpacker) pairCodes(offset int, thirdBits []operand) {
	for sixteen := range 4 {
		words := u.words(offset + 16*sixteen)
		for pair := range 4 {
			run := sixteen/2*4 + pair
			for i, word := range words {
				v, step := u.field(word, 2*pair, 3), sixteen%2*4+i
				if thirdBits != nil {
					u.withBits(v, thirdBits[step], run, 4)
				}
				u.codes(0, 8*run+step, v)
			}
		}
		u.free(words[0], words[1], words[2], words[3])
	}
}

func unpackQ2K(u *unpacker) {
	var scales []operand
	for i, word := range u.words(0) {
		low, high := u.nibbles(word)
		scales = append(scales, u.keep(low))
		u.subOffsets(2*i, u.result("VPSHUFB", u.laneShuffle(0, zeroByte, 1, zeroByte), high))
		u.subOffsets(2*i+1, u.update("VPSHUFB", u.laneShuffle(2, zeroByte, 3, zeroByte), high))
	}
	u.subScale = func(group int) operand { return u.unsignedSubScale(scales, group) }
	u.pairCodes(16, nil)
	u.factors(u.halves(80), u.halves(82))
}

func unpackQ3K(u *unpacker) {
	// The sub-scales' 12 bytes are read with the four before them, so as to stay inside the block.
	w := u.words(92)
	var scales []operand
	for four := range 4 {
		v := u.withBits(u.field(w[1+four%2], four/2*4, 15), w[3], 2*four, 0x30)
		scales = append(scales, u.keep(u.update("VPSUBB", u.constant(32), v)))
	}
	u.free(w[0], w[1], w[2], w[3])
	u.signedSubScales(scales)
	u.pairCodes(32, append(u.keepWords(0), u.keepWords(16)...))
	u.centeredFactors(u.halves(108), 4)
}

// unitSubScales serves the types that have one scale for the whole super-block.
func (u *unpacker) unitSubScales() {
	for pair := range 4 {
		u.subOffsets(pair, u.load(u.int16s(1)))
	}
	u.subScale = func(int) operand {
		if u.dots {
			return u.int32s(1)
		}
		return u.int16s(1)
	}
}

func unpackTQ20(u *unpacker) {
	u.unitSubScales()
	u.pairCodes(0, nil)
	u.centeredFactors(u.halves(64), 1)
}

func unpackTQ10(u *unpacker) {
	u.unitSubScales()
	var words []operand
	u.eachWord(0, 13, func(_ int, word vec) { words = append(words, u.keep(word)) })
	step := 0
	for _, run := range []struct{ words, digits int }{{8, 5}, {4, 5}, {1, 4}} {
		for i, word := range words[:run.words] {
			u.eachTernaryDigit(word, run.digits, func(digit int, v vec) { u.codes(0, step+digit*run.words+i, v) })
		}
		words, step = words[run.words:], step+run.digits*run.words
	}
	u.centeredFactors(u.halves(52), 1)
}

// eachTernaryDigit hands over the first digits of bytes that are fractions of 256. Nine times
// a fraction has two digits above its point, and the fraction for the next two below.
func (u *unpacker) eachTernaryDigit(word operand, digits int, take func(digit int, v vec)) {
	tables := [2]operand{u.constant(0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 0, 0, 0, 0, 0, 0), u.constant(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0)}
	even := u.load(word)
	odd := u.result("VPSRLW", 8, even)
	for first := 0; first < digits; first += 2 {
		u.update("VPAND", u.int16s(0xff), even)
		if first > 0 {
			u.update("VPAND", u.int16s(0xff), odd)
		}
		u.update("VPMULLW", u.int16s(9), even)
		u.update("VPMULLW", u.int16s(9), odd)
		both := u.merge(u.result("VPSRLW", 8, even), odd, u.int16s(0xff00))
		for i, table := range tables[:min(2, digits-first)] {
			take(first+i, u.shuffled(table, both))
		}
		u.free(both)
	}
	u.free(even, odd)
}
