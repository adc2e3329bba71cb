package main

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// The kernels in this file round activations into the records of package layout, with vectors of 16 or 32 bytes.

const quantizeParameters = "records *byte, stride int, x *float32, blocks int"

func (f *file) roundingKernels() (entries []string) {
	add := func(r record, emit func(record) string) { entries = append(entries, r.format+": "+emit(r)) }
	add(halfBlockRecord, f.quantizeBlocks)
	add(blockRecord, f.quantizeBlocks)
	add(superRecord, f.quantizeSupers)
	add(gradedRecord, f.quantizeSupers)
	if !f.dots {
		add(coarseRecord, f.quantizeCoarse)
	}
	return entries
}

// findLargest returns, in one lane, the largest magnitude of some values. They
// are compared as integers, so a NaN wins and spoils the result, as it must.
func (a *asm) findLargest(x gpr, first, values int) vec {
	magnitude := a.load(a.int32s(0x7fffffff))
	largest := a.load(a.floats(1e-30)) // so that zeros are not divided by zero
	for at := 4 * first; at < 4*(first+values); at += a.bytes {
		v := a.result("VPAND", x.at(at), magnitude)
		a.update("VPMAXSD", v, largest)
		a.free(v)
	}
	a.free(magnitude)
	a.reduce("VPMAXSD", largest)
	return largest
}

// findScale returns the scale that makes the largest magnitude so many units, in one lane, and its inverse in all.
func (a *asm) findScale(largest vec, units float64) (scale, inverse vec) {
	inverse, scale = a.load(a.floats(units)), a.vec().xmm()
	a.update("VDIVSS", largest.xmm(), inverse.xmm())
	a.op("VBROADCASTSS", inverse.xmm(), inverse)
	a.op("VMULSS", a.floats(1/units), largest.xmm(), scale)
	return scale, inverse
}

// round stores the codes of 16 or 32 values, and returns int32 lanes that add up to the sum of each 16.
func (a *asm) round(records, x gpr, first, values int, inverse vec) (sums [2]total) {
	var words []vec
	for at := 0; at < values; at += 2 * a.lanes() {
		var codes [2]vec
		for i := range codes {
			codes[i] = a.result("VMULPS", x.at(4*(first+at)+i*a.bytes), inverse)
			a.op("VCVTPS2DQ", codes[i], codes[i])
		}
		a.addTo(&sums[at/16], a.result("VPADDD", codes[1], codes[0]))
		words = append(words, a.update("VPACKSSDW", codes[1], codes[0]))
		a.free(codes[1])
	}
	for i := 0; i < len(words); i += 2 {
		second := words[min(i+1, len(words)-1)]
		codes := a.update("VPACKSSWB", second, words[i])
		if a.bytes == 32 { // packing works within 128-bit halves, which leaves the groups of four out of order
			order := a.load(a.int32s(0, 4, 1, 5, 2, 6, 3, 7))
			a.op("VPERMD", codes, order, codes)
			a.free(order)
		}
		a.store(vec{codes.number, min(a.bytes, values)}, records.at(first+i/2*a.bytes))
		a.free(second)
	}
	return sums
}

func (f *file) quantizeBlocks(r record) string {
	return f.function("Quantize"+r.format, quantizeParameters, "", func(a *asm) {
		records, x := a.loadArgument("records"), a.loadArgument("x")
		a.loop(a.loadArgument("blocks"), 1, func() {
			scale, inverse := a.findScale(a.findLargest(x, 0, r.values), layout.MaxCode)
			sums := a.round(records, x, 0, r.values, inverse)
			if sums[1].started {
				a.addTo(&sums[0], sums[1].vec)
			}
			a.reduce("VPADDD", sums[0].vec)
			offset, byteSum := sums[0].xmm(), a.vec().xmm()
			a.op("VPMULLD", a.int32s(layout.ByteCenter), offset, byteSum)
			a.op("VMOVSS", byteSum, records.at(r.values+layout.BlockByteSum))
			a.op("VCVTDQ2PS", offset, offset)
			a.update("VMULSS", a.floats(-layout.BlockCenter), a.update("VMULSS", scale, offset))
			a.op("VMOVSS", scale, records.at(r.values+layout.BlockScale))
			a.op("VMOVSS", offset, records.at(r.values+layout.BlockOffset))
			a.update("VMULSS", a.floats(layout.ByteCenter/layout.BlockCenter), offset)
			a.op("VMOVSS", offset, records.at(r.values+layout.BlockByteOffset))
			a.advance(a.argument("stride"), records)
			a.advance(4*r.values, x)
		})
	})
}

// pairSums reduces round's sums to four: for each half, that of the first two of every four codes, and of the others.
func (a *asm) pairSums(halves [2]total) vec {
	sums, upper := a.update("VPHADDD", halves[1].vec, halves[0].vec), halves[1].xmm()
	defer a.free(upper)
	if a.bytes == 32 {
		a.op("VEXTRACTI128", 1, sums, upper)
		a.update("VPADDD", upper, sums.xmm())
	}
	return sums.xmm()
}

// findCoarseBound is findLargest for what must become MaxCode in a coarse record. It needs vectors of 32 bytes.
func (a *asm) findCoarseBound(x gpr) vec {
	magnitude, bound := a.load(a.int32s(0x7fffffff)), a.load(a.floats(1e-30))
	for half := range 2 {
		first, second := a.result("VPAND", x.at(64*half), magnitude), a.result("VPAND", x.at(64*half+32), magnitude)
		pairs := a.update("VHADDPS", second, first)
		a.update("VPMAXSD", pairs, bound)
		a.op("VPSHUFD", swapPairs, pairs, second)
		runs := a.update("VADDPS", second, pairs)
		a.op("VPERM2F128", 1, runs, runs, second)
		a.update("VADDPS", second, runs)
		const rounding = 8 * 0.5 // what eight codes may gain
		a.update("VPMAXSD", a.update("VMULPS", a.floats(layout.MaxCode/(2*layout.MaxCode+1-rounding)), runs), bound)
		a.free(runs, second)
	}
	a.free(magnitude)
	a.reduce("VPMAXSD", bound)
	return bound
}

func (f *file) quantizeCoarse(r record) string {
	return f.function("Quantize"+r.format, quantizeParameters, "", func(a *asm) {
		records, x := a.loadArgument("records"), a.loadArgument("x")
		a.loop(a.loadArgument("blocks"), 1, func() {
			scale, inverse := a.findScale(a.findCoarseBound(x), layout.MaxCode)
			a.op("VMOVSS", scale, records.at(r.values+layout.BlockScale))
			centers := a.update("VPMULLD", a.int32s(1<<32-layout.ByteCenter), a.pairSums(a.round(records, x, 0, r.values, inverse)))
			a.op("VMOVQ", a.update("VPACKSSDW", centers, centers), records.at(coarseCenters(0)))
			a.advance(a.argument("stride"), records)
			a.advance(4*r.values, x)
		})
	})
}

// roundGraded is round for 32 values of a graded record. It also stores their shift, and returns it in all lanes.
func (a *asm) roundGraded(records, x gpr, first int, largest, inverse vec) (sums [2]total, shift vec) {
	// The difference of two floats' bits holds the logarithm of their ratio, rounded down.
	own := a.findLargest(x, first, 32)
	a.op("VPSUBD", own, largest, own)
	a.op("VPSRLD", 23, own, own)
	shift = a.update("VPSUBD", own, a.load(a.int32s(layout.MaxShift)))
	a.update("VPMAXSD", a.int32s(0), shift)
	a.op("VMOVSS", shift.xmm(), records.at(layout.GradedShifts+first/32*4))
	a.op("VPBROADCASTD", shift.xmm(), shift)
	a.op("VPSLLD", 23, shift, own)
	a.op("VPSUBD", own, inverse, own)
	defer a.free(own)
	return a.round(records, x, first, 32, own), shift
}

func (f *file) quantizeSupers(r record) string {
	return f.function("Quantize"+r.format, quantizeParameters, "", func(a *asm) {
		records, x, unit := a.loadArgument("records"), a.loadArgument("x"), float64(layout.MaxCode)
		if r == gradedRecord {
			unit *= 1 << layout.MaxShift
		}
		a.loop(a.loadArgument("blocks"), 1, func() {
			largest := a.findLargest(x, 0, layout.SuperValues)
			scale, inverse := a.findScale(largest, unit)
			a.op("VMOVSS", scale, records.at(layout.SuperScale))
			// round32 returns the pairSums of 32 values, and the same with their shift.
			round32 := func(first int) (pairs, shifted vec) {
				if r != gradedRecord {
					pairs = a.pairSums(a.round(records, x, first, 32, inverse))
					return pairs, pairs
				}
				sums, shift := a.roundGraded(records, x, first, largest, inverse)
				pairs = a.pairSums(sums)
				a.op("VPSLLVD", shift.xmm(), pairs, shift.xmm())
				return pairs, shift.xmm()
			}
			for quarter := range 4 {
				first, firstShifted := round32(64 * quarter)
				second, secondShifted := round32(64*quarter + 32)
				sums := a.vec().xmm()
				a.op("VPHADDD", secondShifted, firstShifted, sums)
				a.op("VMOVQ", a.update("VPACKSSDW", sums, sums), records.at(layout.SuperSums16+8*quarter))
				a.op("VMOVD", a.update("VPHADDW", sums, sums), records.at(layout.SuperSums32+4*quarter))
				center := a.int32s(1<<32 - layout.SuperCenter)
				a.update("VPACKSSDW", a.update("VPMULLD", center, second), a.update("VPMULLD", center, first))
				a.store(first, records.at(layout.SuperCenters+16*quarter))
				a.free(second, sums, firstShifted, secondShifted)
			}
			a.advance(a.argument("stride"), records)
			a.advance(4*layout.SuperValues, x)
		})
	})
}
