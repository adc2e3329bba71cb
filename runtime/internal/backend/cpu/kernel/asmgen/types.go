package main

import (
	"math"
	"strings"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A weightType describes a GGUF type as unsigned codes and their factors.
//
// In a block of 32, a weight is scale*(code-center), or with no center,
// scale*code + offset. In a super-block of 256, it is
// scale*subScale*code - offset*subOffset, with small integers for each group.
// Any other type counts as several blocks of 32, or for NVFP4, of 16.
type weightType struct {
	quant.Type
	bits   int
	center int
	group  int // the values that share a sub-scale
	unpack func(*unpacker)
	// special, unless zero, takes the place of the type's usual record.
	special record
	// movesSigns multiplies the codes' magnitudes by activations that have taken their signs.
	movesSigns bool
}

var weightTypes = []weightType{
	{Type: quant.Q4_0, bits: 4, center: 8, unpack: unpackQ40},
	{Type: quant.Q4_1, bits: 4, unpack: unpackQ41},
	{Type: quant.Q5_0, bits: 5, center: 16, unpack: unpackQ50},
	{Type: quant.Q5_1, bits: 5, unpack: unpackQ51},
	{Type: quant.Q8_0, bits: 8, center: 128, unpack: unpackQ80},
	{Type: quant.IQ4_NL, bits: 8, center: 128, unpack: unpackIQ4NL},
	{Type: quant.IQ4_XS, bits: 8, center: 128, unpack: unpackIQ4XS},
	{Type: quant.MXFP4, bits: 5, center: 16, unpack: unpackMXFP4},
	{Type: quant.Q2_K, bits: 2, group: 16, unpack: unpackQ2K},
	{Type: quant.Q3_K, bits: 3, group: 16, unpack: unpackQ3K},
	{Type: quant.Q4_K, bits: 4, group: 32, unpack: unpackQ4K},
	{Type: quant.Q5_K, bits: 5, group: 32, unpack: unpackQ5K},
	{Type: quant.Q6_K, bits: 6, group: 16, unpack: unpackQ6K},
	{Type: quant.Q1_0, bits: 4, center: 8, unpack: unpackQ10},
	{Type: quant.Q2_0, bits: 4, center: 8, unpack: unpackQ20},
	{Type: quant.NVFP4, bits: 5, center: 16, unpack: unpackNVFP4},
	{Type: quant.TQ1_0, bits: 2, group: 32, unpack: unpackTQ10},
	{Type: quant.TQ2_0, bits: 2, group: 32, unpack: unpackTQ20},
	{Type: quant.IQ1_S, bits: 4, group: 32, unpack: unpackIQ1S},
	{Type: quant.IQ1_M, bits: 4, group: 16, unpack: unpackIQ1M},
	{Type: quant.IQ2_XXS, bits: 7, group: 32, unpack: unpackIQ2XXS},
	{Type: quant.IQ2_XS, bits: 7, group: 16, unpack: unpackIQ2XS},
	{Type: quant.IQ2_S, bits: 7, group: 16, unpack: unpackIQ2S},
	{Type: quant.IQ3_XXS, bits: 7, group: 32, unpack: unpackIQ3XXS},
	{Type: quant.IQ3_S, bits: 4, group: 32, unpack: unpackIQ3S},
}

// A record is a kind of rounded activations, under its name in package kernel.
type record struct {
	format        string
	values, bytes int
}

var (
	halfBlockRecord = record{"HalfBlocks", layout.HalfBlockValues, layout.HalfBlockBytes}
	blockRecord     = record{"Blocks", layout.BlockValues, layout.BlockBytes}
	coarseRecord    = record{"CoarseBlocks", layout.BlockValues, layout.BlockBytes}
	superRecord     = record{"Supers", layout.SuperValues, layout.SuperBytes}
	gradedRecord    = record{"GradedSupers", layout.SuperValues, layout.GradedBytes}
)

func (t weightType) record() record {
	switch {
	case t.special != record{}:
		return t.special
	case t.super():
		return superRecord
	case t.Type == quant.NVFP4:
		return halfBlockRecord
	}
	return blockRecord
}

// specialRecord returns the record that the type has a second set of kernels for, if any.
func (t weightType) specialRecord(set isa) (r record, ok bool) {
	switch t.Type {
	case quant.Q4_K, quant.Q5_K, quant.Q6_K: // With fewer bits, the weights' own error is far larger.
		return gradedRecord, true
	case quant.Q8_0:
		return coarseRecord, !set.dots
	}
	return r, false
}

func (t weightType) label() string { return strings.ReplaceAll(t.String(), "_", "") + t.special.format }
func (t weightType) super() bool   { return t.group > 0 }
func (t weightType) graded() bool  { return t.special == gradedRecord }
func (t weightType) coarse() bool  { return t.special == coarseRecord }

// steps is the number of code vectors in a block: each has four values of every row.
func (t weightType) steps() int { return t.record().values / 4 }

// groupSteps is the number of code vectors that share all their factors.
func (t weightType) groupSteps() int {
	if t.super() {
		return t.group / 4
	}
	return t.steps()
}

// signed codes have no center. arm64 multiplies signed bytes, which smaller codes are anyway.
func (t weightType) signed(set isa) bool { return t.bits == 8 && set.arm() || t.movesSigns }

// planes is 2 where a byte's products would overflow 16 bits, so that its
// nibbles are multiplied apart. In a tile, that costs no more than moving signs.
func (t weightType) planes(set isa) int {
	if t.bits == 8 && !set.dots && !t.coarse() && !t.movesSigns {
		return 2
	}
	return 1
}

// wraps says that a group's sums may overflow, since the record's centers bring
// them back: less their center, 6-bit codes are as small as 5-bit ones.
func (t weightType) wraps(set isa) bool { return t.bits == 6 && !set.dots }

// run is the number of code vectors whose products are summed before they must
// be widened. VPMADDUBSW puts two products in each int16, and the sum stops
// where the largest codes would overflow it: 8 vectors of 4 bits and 4 of 5.
func (t weightType) run(set isa) int {
	if t.coarse() {
		return 4
	}
	if set.dots || t.wraps(set) {
		return t.groupSteps()
	}
	largest := 1<<(t.bits/t.planes(set)) - 1
	return min(math.MaxInt16/(2*largest*layout.MaxCode), t.groupSteps())
}

// A panelLayout places one block of one strip, counted in vectors. The codes
// come first: plane after plane, or in a super-block, each group's before its
// sub-scale. A panel holds each vector of all its strips side by side.
type panelLayout struct {
	subOffsets, scale, offset int
	vectors                   int
	// strips times planes is two: the weight vectors of a tile.
	strips int
}

// place returns where the first strip has a vector of its block.
func (p panelLayout) place(index int) int { return index * p.strips }

// codesAt is the place of a step's codes in a panel.
func (t weightType) codesAt(plane, step int) int {
	if t.super() {
		return step + step/t.groupSteps()
	}
	return plane*t.steps() + step
}

func (t weightType) subScaleAt(group int) int { return t.codesAt(0, (group+1)*t.groupSteps()) - 1 }

func (t weightType) panel(set isa) panelLayout {
	groups := 0
	if t.super() {
		groups = t.BlockValues() / t.group
	}
	p := panelLayout{subOffsets: t.steps()*t.planes(set) + groups, strips: 2 / t.planes(set)}
	p.scale = p.subOffsets
	if !t.wraps(set) {
		p.scale += groups / 2
	}
	p.offset = p.scale + 1
	p.vectors = p.offset
	if t.center == 0 && !t.wraps(set) {
		p.vectors++
	}
	return p
}
