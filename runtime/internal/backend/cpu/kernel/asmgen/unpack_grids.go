package main

import "mkbundle/internal/quant"

// This file has the weight types that grid.go looks up. Package quant documents their encodings.

// evenSigns completes each byte's seven signs with the one that makes their count even.
func (g *grid) evenSigns(sevens vec) vec {
	folded := g.update("VPAND", g.nibbleMask, g.update("VPXOR", sevens, g.result("VPSRLW", 4, sevens)))
	const odd = 0x80
	eighth := g.shuffled(g.constant(0, odd, odd, 0, odd, 0, 0, odd, odd, 0, 0, odd, 0, odd, odd, 0), folded)
	defer g.free(folded, eighth)
	return g.update("VPOR", eighth, sevens)
}

// signsAndSubScales returns what takes a word for each run in turn: four times seven signs below a sub-scale.
func (g *grid) signsAndSubScales() func(run int, word vec) {
	var tops vec
	return func(run int, word vec) {
		if run%2 == 0 {
			tops = g.result("VPSRLD", 16, word)
		} else {
			g.putCenteredSubScales(run/2, g.oddPair(g.merge(tops, word, g.int32s(0xffff0000)), 4, 12, 28))
			g.free(tops)
		}
		sevens := g.result("VPAND", g.int32s(0x3fff), word)
		g.op("VPSLLD", 2, word, word)
		g.merge(sevens, word, g.int32s(0x3fff0000))
		g.op("VPAND", g.int16s(0x3f80), sevens, word) // adding these moves them up by one
		g.update("VPADDW", word, sevens)
		g.free(word)
		g.putMarks(run, g.evenSigns(sevens))
	}
}

// nibbleSubScales takes that many words of sub-scales.
func (g *grid) nibbleSubScales(offset, words int) {
	g.eachWord(offset, words, func(i int, word vec) {
		for b := range 4 {
			g.putCenteredSubScales(4*i+b, g.oddPair(word, 4, 8*b, 8*b+4))
		}
		g.free(word)
	})
}

// highBytes has the top bits of four indices, in a byte each, for each word of their low bytes.
type highBytes func(take func(i int, v vec))

// splitIndices takes indices whose low bytes lie at an offset.
func (g *grid) splitIndices(offset int, highs highBytes) {
	var lows [4]vec
	highs(func(i int, high vec) {
		if i%4 == 0 {
			lows = g.words(offset + 4*i)
		}
		g.putIndices(i, lows[i%4], high)
	})
}

func unpackIQ2XXS(u *unpacker) {
	g := u.grid(quant.IQ2_XXS)
	takeSigns := g.signsAndSubScales()
	g.eachWord(2, 16, func(i int, word vec) {
		if i%2 == 0 {
			g.putByteIndices(i/2, word)
		} else {
			takeSigns(i/2, word)
		}
	})
	g.signedCodes(0.125)
}

func unpackIQ2XS(u *unpacker) {
	g := u.grid(quant.IQ2_XS)
	for sixteen := range 4 {
		words := g.words(2 + 16*sixteen)
		for i := range 2 {
			run, first, second := 2*sixteen+i, words[2*i], words[2*i+1]
			sevens, others := g.result("VPSRLW", 9, first), g.result("VPSRLW", 1, second)
			g.merge(sevens, others, g.int16s(0x7f00))
			g.free(others)
			g.putMarks(run, g.evenSigns(g.update("VPSHUFB", g.laneShuffle(0, 2, 1, 3), sevens)))
		}
		for i, word := range words {
			g.update("VPSHUFB", g.constant(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15), word)
			g.putIndexPair(4*sixteen+i, g.update("VPAND", g.int16s(511), word))
		}
	}
	g.nibbleSubScales(66, 2)
	g.signedCodes(0.125)
}

func unpackIQ2S(u *unpacker) {
	g := u.grid(quant.IQ2_S)
	g.splitIndices(2, func(take func(int, vec)) {
		g.eachWord(66, 2, func(w int, word vec) { g.eachBitPair(word, 0, func(i int, v vec) { take(4*w+i, v) }) })
	})
	g.eachWord(34, 8, g.putMarks)
	g.nibbleSubScales(74, 2)
	g.signedCodes(0.125)
}

func unpackIQ3XXS(u *unpacker) {
	g := u.grid(quant.IQ3_XXS)
	g.eachWord(2, 16, g.putByteIndices)
	g.eachWord(66, 8, g.signsAndSubScales())
	g.signedCodes(0.25)
}

func unpackIQ3S(u *unpacker) {
	g := u.grid(quant.IQ3_S)
	g.splitIndices(2, func(take func(int, vec)) {
		g.eachWord(66, 2, func(w int, word vec) { g.eachBit(word, 0, 1, func(i int, v vec) { take(8*w+i, v) }) })
	})
	g.eachWord(74, 8, g.putMarks)
	g.nibbleSubScales(106, 1)
	g.signedCodes(1)
}

// An IQ1 weight is -1, 0 or 1, moved an eighth up or down. Its code counts quarters, and a level's is iq1Step times its rank.
const iq1Step = 4

func (g *grid) plainCodes(i int, entries vec) {
	low, high := g.nibbles(entries)
	g.codes(0, 2*i, low)
	g.codes(0, 2*i+1, high)
}

// unpackIQ1S leaves the eighths to the sub-offsets: seven or nine times the sub-scale.
func unpackIQ1S(u *unpacker) {
	g := u.grid(quant.IQ1_S)
	g.splitIndices(2, func(take func(int, vec)) {
		g.eachWord(34, 4, func(pair int, word vec) {
			subScales, eighths := g.oddPair(word, 3, 12, 28), g.result("VPSRLW", 14, word)
			g.putSubScales(pair, subScales)
			g.update("VPADDW", g.int16s(7), g.update("VPAND", g.int16s(2), eighths))
			g.subOffsets(pair, g.update("VPMULLW", eighths, subScales))
			g.free(eighths)
			g.update("VPAND", g.int16s(0xfff), word)
			for i := range 2 {
				// Twelve bits become two sixes, and those four threes.
				v := g.result("VPSHUFB", g.laneShuffle(2*i, 2*i+1, zeroByte, zeroByte), word)
				g.update("VPAND", g.int16s(0x3f), g.orShifted(v, 10))
				take(2*pair+i, g.update("VPAND", g.constant(7), g.orShifted(v, 5)))
			}
			g.free(word)
		})
	})
	g.lookUp(func(i int, entries vec, _ func() vec) { g.plainCodes(i, entries) })
	g.centeredFactors(g.update("VMULPS", g.floats(0.25), g.halves(0)), 0.5)
}

// unpackIQ1M adds one to the codes that are moved up.
func unpackIQ1M(u *unpacker) {
	g := u.grid(quant.IQ1_S)
	scale := g.zero()
	g.eachWord(48, 2, func(w int, word vec) {
		for i := range 4 {
			first := i/2*16 + i%2*6
			g.putCenteredSubScales(4*w+i, g.oddPair(word, 3, first, first+3))
		}
		g.op("VPSRLW", 12, word, word)
		g.op("VPSLLW", 8*w, word, word)
		g.update("VPOR", word, scale)
		g.free(word)
	})
	// Each byte of the F16 now has its low nibble in the lane's first half, and its high one in the second.
	highNibbles := g.result("VPSRLD", 12, scale)
	halves := g.spill(g.merge(scale, highNibbles, g.int16s(0xf0f0))).(address)
	g.free(highNibbles)

	g.splitIndices(0, func(take func(int, vec)) {
		g.eachWord(32, 4, func(w int, word vec) {
			for i := range 2 {
				nibbles := g.orShifted(g.result("VPSHUFB", g.laneShuffle(2*i, zeroByte, 2*i+1, zeroByte), word), 4)
				g.update("VPAND", g.nibbleMask, nibbles)
				const up = 0x11
				g.putMarks(2*w+i, g.shuffled(g.constant(up, up, up, up, up, up, up, up, 0, 0, 0, 0, 0, 0, 0, 0), nibbles))
				take(2*w+i, g.update("VPAND", g.constant(7), nibbles))
			}
			g.free(word)
		})
	})
	g.lookUp(func(i int, entries vec, marks func() vec) {
		ups := marks()
		g.update("VPOR", ups, entries)
		g.free(ups)
		g.plainCodes(i, entries)
	})
	scale = g.halvesAt(func(row int) operand { return frame.at(halves.offset + 4*row) })
	g.centeredFactors(g.update("VMULPS", g.floats(0.25), scale), 4.5)
}
