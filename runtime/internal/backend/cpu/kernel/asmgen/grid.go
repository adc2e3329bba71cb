package main

import "mkbundle/internal/quant"

// A grid is a codebook of 256 to 2,048 entries, each of four or eight weights. Its types take two passes
// over a super-block. The first, in unpack_grids.go, works out every index, sign and sub-scale and leaves
// them on the stack. The second loops over 32 values at a time, and lookup.go finds their entries.

// A grid unpacks one super-block of such a type. On the stack it has a run of slots for each 32 values.
type grid struct {
	*unpacker
	codebook quant.Type
	width    int // the weights in an entry
	first    address
	// These count slots within a run. The indices come first.
	marksAt, subScalesAt, slots int
}

const gridRuns = 8

func (u *unpacker) grid(codebook quant.Type) *grid {
	g := &grid{unpacker: u, codebook: codebook, first: u.slot().(address)}
	_, g.width = quant.Codebook(codebook)
	g.marksAt = 16 / g.width
	g.subScalesAt = g.marksAt + 1
	g.slots = g.subScalesAt + 32/u.t.group
	for range gridRuns*g.slots - 1 {
		u.slot()
	}
	return g
}

func (g *grid) put(run, slot int, v vec) {
	g.store(v, frame.at(g.first.offset+(run*g.slots+slot)*g.bytes))
	g.prefetch(min(1, len(g.prefetches)))
}

// putIndexPair takes the block's ith two indices, in the order that a lookup reads them.
func (g *grid) putIndexPair(i int, v vec) { g.put(i/g.marksAt, i%g.marksAt, v) }

// putIndices takes the block's ith four indices as their low bytes and their high bytes.
func (g *grid) putIndices(i int, low, high vec) {
	byIndex := g.constant(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
	first, second := g.interleave("BW", g.update("VPSHUFB", byIndex, low), g.update("VPSHUFB", byIndex, high))
	g.putIndexPair(2*i, first)
	g.putIndexPair(2*i+1, second)
}

// putByteIndices is putIndices without high bytes.
func (g *grid) putByteIndices(i int, word vec) {
	const z = zeroByte
	for pair := range 2 {
		b := byte(2 * pair)
		g.putIndexPair(2*i+pair, g.result("VPSHUFB", g.constant(b, z, b+4, z, b+8, z, b+12, z, b+1, z, b+5, z, b+9, z, b+13, z), word))
	}
	g.free(word)
}

// putMarks takes a byte for each 8 values of a run: their signs, or what else the type adds to an entry.
func (g *grid) putMarks(run int, v vec) { g.put(run, g.marksAt, v) }

// oddPair returns 2n+1 for two fields n of a word, as int16.
func (g *grid) oddPair(word vec, bits, first, second int) vec {
	a, b := first/16*2, second/16*2
	v := g.result("VPSHUFB", g.laneShuffle(a, a+1, b, b+1), word)
	g.update("VPMULLW", g.int32s(1<<(16-bits-first%16)|1<<(32-bits-second%16)), v)
	g.op("VPSRLW", 15-bits, v, v)
	return g.update("VPOR", g.int16s(1), v)
}

// putSubScales takes those of groups 2*pair and 2*pair+1, as int16, and leaves the vector to the caller.
func (g *grid) putSubScales(pair int, v vec) {
	perRun := g.slots - g.subScalesAt
	for i := range 2 {
		group := 2*pair + i
		g.put(group/perRun, g.subScalesAt+group%perRun, g.result("VPSHUFB", g.subScaleShuffle(2*i), v))
	}
}

// putCenteredSubScales also makes them the sub-offsets, for centeredFactors.
func (g *grid) putCenteredSubScales(pair int, v vec) {
	g.putSubScales(pair, v)
	g.subOffsets(pair, v)
}

// lookUp emits the second pass. For each 8 values, eight gets their entries, and emits their codes.
func (g *grid) lookUp(eight func(i int, entries vec, marks func() vec)) {
	run, find := g.gpr(), g.lookup(g.codebook)
	g.op("LEAQ", g.first, run)
	slot := func(i int) address { return address{base: run, offset: i * g.bytes} }
	g.subScale = func(group int) operand { return slot(g.subScalesAt + group) }
	g.prefetch(len(g.prefetches))
	g.repeat(8, func() {
		marks := g.load(slot(g.marksAt))
		emit := func(i int, entries vec) {
			eight(i, entries, func() vec { return g.result("VPSHUFB", g.laneShuffle(i, i, i, i), marks) })
		}
		for pair := range g.marksAt {
			first, second := find(slot(pair))
			if g.width == 8 {
				emit(2*pair, first)
				emit(2*pair+1, second)
				continue
			}
			g.op("VPSLLD", 4, second, second)
			emit(pair, g.insert(first, second, g.constant(0xf0)))
		}
		g.free(marks)
		g.advance(g.slots*g.bytes, run)
	})
}

// insert puts the bits of source that the mask has into entries, and consumes source.
// Only a permuting lookup leaves anything there.
func (g *grid) insert(entries, source vec, mask operand) vec {
	defer g.free(source)
	if !g.wide() {
		return g.update("VPOR", source, entries)
	}
	const secondIfThirdElseFirst = 0xd8
	g.op("VPTERNLOGD", secondIfThirdElseFirst, mask, source, entries)
	return entries
}

// signedCodes emits the codes of a type whose marks are signs, and its factors.
// A weight is the block's scale, times unit, times the sub-scale, times a signed level.
func (g *grid) signedCodes(unit float64) {
	// Levels that are all odd lie two apart, and so take one bit less.
	levels, spacing, center := levelsOf(g.codebook), 1, 1<<(g.t.bits-1)
	if int(levels[len(levels)-1]) >= center {
		spacing, center = 2, 2*center-1
	}
	codes := make([]byte, 16)
	for nibble := range 8 {
		// Of a nibble with a rank of two bits, the third is arbitrary.
		level := int(levels[min(nibble%(1<<(16/g.width)), len(levels)-1)])
		codes[nibble], codes[8+nibble] = byte((center+level)/spacing), byte((center-level)/spacing)
	}
	table, tops := g.load(g.constant(codes...)), g.load(g.constant(0x88))
	ownBits, carries := g.load(g.constant(0x11, 0x22, 0x44, 0x88)), g.load(g.constant(0x77, 0x66, 0x44, 0))
	g.lookUp(func(i int, entries vec, marks func() vec) {
		// Each nibble keeps its own sign, which an addition carries to its top.
		signs := g.update("VPADDD", carries, g.update("VPAND", ownBits, marks()))
		if !g.wide() {
			g.update("VPAND", tops, signs)
		}
		low, high := g.nibbles(g.insert(entries, signs, tops))
		g.codes(0, 2*i, g.translate(low, table))
		g.codes(0, 2*i+1, g.translate(high, table))
	})
	g.free(table, tops, ownBits, carries)
	g.centeredFactors(g.update("VMULPS", g.floats(unit*float64(spacing)), g.halves(0)), float64(center)/float64(spacing))
}
