// Package kernel is the CPU backend's arithmetic: generated assembly for each
// instruction set, and plain Go for other CPUs and for odd sizes.
//
// Its functions check every length, and panic as an index out of range would,
// before assembly sees a pointer. A token's result never depends on the other
// tokens of a call.
package kernel

//go:generate go run ./asmgen

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A Set is the kernels of one instruction set.
type Set struct {
	// Name is in lower case: "avx2".
	Name      string
	quantized kernelsByType
	quantize  kernelsByFormat
	floats    *floatKernels // nil in the portable set
	shorts    *shortKernels // may be nil
	peak      func(rounds int) (products int)
}

// A candidate is a set, and whether this CPU can run it.
type candidate struct {
	set     func() *Set
	present bool
}

// Available returns the sets that this CPU runs, the fastest first. The last is the portable one.
func Available() (sets []*Set) {
	for _, c := range candidates() {
		if c.present {
			sets = append(sets, c.set())
		}
	}
	return append(sets, &Set{Name: "portable"})
}

// Peak multiplies bytes as fast as the instruction set can, for some tens of
// microseconds, and returns the number of products. The portable set makes none.
func (s *Set) Peak() int {
	const rounds = 1 << 14
	if s.peak == nil {
		return 0
	}
	return rounds * s.peak(rounds)
}

// Strides are in bytes in all these signatures. A strip is the weight rows that a
// kernel reads side by side, stride apart; the next starts skip bytes after its first row ends.
type (
	quantizeFunc func(records *byte, stride int, x *float32, blocks int)
	vectorFunc   func(y *float32, yStride int, w *byte, stride, skip int, x *byte, blocks, strips int)
	tileFunc     func(y *float32, yStride int, panel, x *byte, blocks, panels, resume int, next *byte, pace int)
	dotFunc      func(y *float32, yStride int, w *byte, stride, skip int, x *float32, xStride, cols, strips int)
	widenFunc    func(y *float32, x *byte, n int)
	scoresFunc   func(scores, q *float32, keys *uint16, table *int32, pages, width int)
	mixFunc      func(y, weights *float32, values *uint16, table *int32, positions int)
)

// kernelsByType is no map, since every task looks in it several times.
type kernelsByType [64]*quantizedKernels

type kernelsByFormat [Formats]quantizeFunc

// quantizedKernels multiply by one weight type. Their strip has a row for each
// lane of a vector, and a panel is one or two strips, unpacked.
type quantizedKernels struct {
	format     Format
	stripRows  int
	strips     int // in a panel
	stripBytes int // for each record, once unpacked

	// These two count the type's own blocks, and tiles count records.
	vectors []vectorFunc // for one token, and in the common types for two...
	pack    func(panel, w *byte, stride, blocks int)
	tiles   []tileFunc // likewise, and while they run, they prefetch from next on, by pace bytes a step
	// narrowTiles take only a panel's first strip. They exist where a panel has more rows than layout.MostStreams.
	narrowTiles []tileFunc
	// special, unless nil, are the same kernels for another format.
	special *quantizedKernels
}

// kernelsFor returns the type's kernels for that format if it has any, or else its usual ones, which may be nil.
func (s *Set) kernelsFor(t quant.Type, f Format) *quantizedKernels {
	k := s.quantized[t]
	if k != nil && k.special != nil && k.special.format == f {
		return k.special
	}
	return k
}

// floatKernels take a positive multiple of lanes values. Their slices are indexed as tiles is.
type floatKernels struct {
	lanes int

	dots    map[quant.Type][]dotFunc
	scores  []scoresFunc
	mix     []mixFunc
	softmax func(x *float32, n int) (highest, total float32)

	delta          func(v, state, q, k *float32, width int, decay, rate float32)
	scan           func(x, state, b, c *float32, rows int, step, decay, skip float32)
	transposeFours func(y *float32, yStride int, x *float32, xStride, cols int)
	transposeTile  func(y, x *uint16)
	expand         func(y *float32, codes *int8, scales *float32, n int)
	expandTile     func(y *uint16, codes *byte, rowScales, columnScales *uint16)
	widen          map[quant.Type]widenFunc
	fromHalves     widenFunc
	column         func(y *uint16, w *byte, stride int, c *layout.Column, rows int)
	addOutliers    func(y *float32, yStride int, table *float32, n int, outliers *layout.Outliers, tokens int)

	sumSquares     func(x *float32, n int) float32
	subtractMean   func(y, x *float32, n int, share float32)
	addBias        func(y *float32, yStride int, bias *float32, n, tokens int, scale float32)
	scaleBy        func(y, x, gain *float32, n int, factor float32)
	blend          func(y, u, v *float32, n int, uFactor, vFactor float32)
	addProducts    func(y, u, v *float32, n int)
	gate           func(y, x, up *float32, n int, curve *layout.Curve)
	higherGate     func(y, x, up *float32, n int, curve *layout.Curve)
	xielu          func(y, x *float32, n int, slope, positive, negative float32)
	rotateAdjacent func(y, x, cos, sin *float32, n int)
	rotateHalves   func(y, x, partner, cos, sin *float32, n int)
	toHalves       func(y *uint16, x *float32, n int)
}

// whole returns how many of n values the float kernels can take.
func (s *Set) whole(n int) int {
	if s.floats == nil {
		return 0
	}
	return n &^ (s.floats.lanes - 1)
}

// first returns a pointer to a slice that must have n elements, at least one.
func first[T any](s []T, n int) *T {
	_ = s[n-1]
	return &s[0]
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }
func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
