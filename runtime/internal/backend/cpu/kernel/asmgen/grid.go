package main

import (
	"bytes"
	"fmt"
	"slices"

	"mkbundle/internal/quant"
)

// A grid is a codebook of 256 to 2,048 entries, each of four or eight weights. Its types take two
// passes over a super-block. The first, in unpack_grids.go, works out every index, sign and sub-scale
// in vectors and leaves them on the stack. The second loops over 32 values at a time and looks
// the entries up with a scalar load each, which beats a gather on most CPUs.
//
// In a grid's table an entry is 32 bits. Byte i has the rank of weight i among the codebook's levels,
// and in its high nibble that of weight 4+i. Signs go into the top bit of each nibble.

// levelsOf returns the distinct numbers in a codebook, in ascending order.
func levelsOf(t quant.Type) []int8 {
	values, _ := quant.Codebook(t)
	slices.Sort(values)
	return slices.Compact(values)
}

// gridTypes have a table. IQ1_M uses that of IQ1_S.
var gridTypes = []quant.Type{quant.IQ1_S, quant.IQ2_XXS, quant.IQ2_XS, quant.IQ2_S, quant.IQ3_XXS, quant.IQ3_S}

func gridName(t quant.Type) string { return "grid" + weightType{Type: t}.label() }

// gridSource returns the Go file with the tables.
func gridSource() []byte {
	var out bytes.Buffer
	out.WriteString(header + "//go:build amd64 || arm64\n\npackage kernel\n")
	for _, t := range gridTypes {
		values, width := quant.Codebook(t)
		levels, entries := levelsOf(t), make([]uint32, len(values)/width)
		for i, value := range values {
			rank, place := uint32(slices.Index(levels, value)), i%width
			if t == quant.IQ1_S {
				rank *= iq1Step
			}
			entries[i/width] |= rank << (place%4*8 + place/4*4)
		}
		fmt.Fprintf(&out, "\nvar %s = [...]uint32{", gridName(t))
		for i, entry := range entries {
			if i%8 == 0 {
				out.WriteString("\n")
			}
			fmt.Fprintf(&out, "0x%08x, ", entry)
		}
		out.WriteString("\n}\n")
	}
	return out.Bytes()
}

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

// putIndices takes the block's ith four indices, by interleaving a unit of two vectors:
// their low bytes and their high bytes, or the first two and the last two.
func (g *grid) putIndices(i int, unit string, first, second vec) {
	run, slot := 2*i/g.marksAt, 2*i%g.marksAt
	upperRows, lowerRows := g.interleave(unit, first, second)
	g.put(run, slot, upperRows)
	g.put(run, slot+1, lowerRows)
}

// indexOffset is where putIndices left an index of a row, in bytes from the start of its run.
func (g *grid) indexOffset(row, i int) int {
	return (i/4*2+row%4/2)*g.bytes + row/4*16 + row%2*8 + i%4*2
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

// lookUp emits the second pass. For each 8 values, eight gets their entries and emits their codes.
func (g *grid) lookUp(eight func(i int, entries vec, marks func() vec)) {
	run, table, index := g.gpr(), g.gpr(), g.gpr()
	g.op("LEAQ", g.first, run)
	g.op("LEAQ", address{symbol: "·" + gridName(g.codebook), base: "SB"}, table)
	entries := func(i int) vec {
		return g.scatteredWords(func(row int) operand {
			g.op("MOVWLZX", run.at(g.indexOffset(row, i)), index)
			return table.indexed(0, index, 4)
		})
	}
	g.subScale = func(group int) vec { return g.load(run.at((g.subScalesAt + group) * g.bytes)) }
	g.prefetch(len(g.prefetches))
	g.repeat(8, func() {
		for i := range 4 {
			v := entries(i * 8 / g.width)
			if g.width == 4 {
				second := entries(2*i + 1)
				g.op("VPSLLD", 4, second, second)
				g.update("VPOR", second, v)
				g.free(second)
			}
			eight(i, v, func() vec { return g.shuffled(run.at(g.marksAt*g.bytes), g.laneShuffle(i, i, i, i)) })
		}
		g.advance(g.slots*g.bytes, run)
	})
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
	for rank, level := range levels {
		codes[rank], codes[8+rank] = byte((center+int(level))/spacing), byte((center-int(level))/spacing)
	}
	table, tops := g.load(g.constant(codes...)), g.load(g.constant(0x88))
	ownBits, carries := g.load(g.constant(0x11, 0x22, 0x44, 0x88)), g.load(g.constant(0x77, 0x66, 0x44, 0))
	g.lookUp(func(i int, entries vec, marks func() vec) {
		// Each nibble keeps its own sign, which an addition carries to its top.
		signs := g.update("VPADDD", carries, g.update("VPAND", ownBits, marks()))
		g.merge(entries, signs, tops)
		g.free(signs)
		low, high := g.nibbles(entries)
		g.codes(0, 2*i, g.translate(low, table))
		g.codes(0, 2*i+1, g.translate(high, table))
	})
	g.free(table, tops, ownBits, carries)
	g.centeredFactors(g.update("VMULPS", g.floats(unit*float64(spacing)), g.halves(0)), float64(center)/float64(spacing))
}
