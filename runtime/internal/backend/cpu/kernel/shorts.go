package kernel

import (
	"encoding/binary"
	"math"

	"mkbundle/internal/quant"
)

// A product of many tokens is faster in 16-bit integers, and about as precise as in
// F16. The weights are rounded anew for each batch. asmgen/shorts.go has the layout.

type shortTileFunc func(y *float32, yStride int, panel, x *byte, xStride, cols int)

type shortKernels struct {
	round func(y *byte, x *float32, n int, factor float32)
	// transpose turns a multiple of four 32-bit words of each of lanes rows into columns.
	transpose func(y *byte, yStride int, x *byte, xStride, words int)
	lanes     int
	tiles     []shortTileFunc // for one token, for two...
}

const (
	// shortLength is the Euclidean length of a row's codes, with room for their rounding.
	shortLength = 32000
	// shortUnit is what rows are padded to, with zeros, and a multiple of the weight rows in a panel.
	shortUnit = 32
)

// HasShorts reports whether the set multiplies 16-bit integers.
func (s *Set) HasShorts() bool { return s.shorts != nil }

// Most quantized types multiply faster in bytes. Q8_0 does only with VNNI.
func (s *Set) fasterInShorts(t quant.Type) bool {
	return s.HasShorts() && t != quant.F32 && (s.quantized[t] == nil || t == quant.Q8_0 && s.Name == "avx2")
}

// shortRowBytes has a cache line for the scale, which also keeps rows out of one another's cache sets.
func shortRowBytes(cols int) int { return 2*roundUp(cols, shortUnit) + 64 }

// packedRowBytes is a row's share of a panel: its codes, and four words that begin with its scale.
func packedRowBytes(cols int) int { return 2*roundUp(cols, shortUnit) + 4*4 }

// shortScratchBytes is room for panels, and for a panel's rows on their way there.
func shortScratchBytes(cols int) int {
	return max(panelBytes, shortUnit*packedRowBytes(cols)) + shortUnit*shortRowBytes(cols) + roundUp(4*cols, 64) + unpackedBytes(cols)
}

// roundShorts writes the codes of x, and then their scale.
func (s *Set) roundShorts(y []byte, x []float32) { s.roundWithin(y, x, s.SumSquares(x)) }

// roundWithin is roundShorts given an upper bound on the sum of x².
func (s *Set) roundWithin(y []byte, x []float32, squares float64) {
	scale, factor := float32(math.Sqrt(squares)/shortLength), float32(0)
	if scale > 0 {
		factor = 1 / scale
	}
	whole, padded := len(x)&^(shortUnit-1), roundUp(len(x), shortUnit)
	if whole > 0 {
		s.shorts.round(first(y, 2*whole), &x[0], whole, factor)
	}
	if whole < padded {
		var tail [shortUnit]float32
		copy(tail[:], x[whole:])
		s.shorts.round(first(y[2*whole:], 2*shortUnit), &tail[0], shortUnit, factor)
	}
	binary.LittleEndian.PutUint32(y[2*padded:], math.Float32bits(scale))
}

// multiplyShorts packs as many rows as stay in the cache, and runs every token over them.
func (s *Set) multiplyShorts(p *Product, scratch []byte) {
	room := max(panelBytes, shortUnit*packedRowBytes(p.Cols))
	panels, staging := scratch[:room], scratch[room:][:shortUnit*shortRowBytes(p.Cols)]
	rest := scratch[room+len(staging):]
	floats, unpacked := View[float32](rest[:4*p.Cols]), rest[roundUp(4*p.Cols, 64):]

	height := room / packedRowBytes(p.Cols) &^ (shortUnit - 1)
	for top := 0; top < p.Rows; top += height {
		rows := min(height, p.Rows-top)
		s.packShorts(panels, staging, rows, p.Cols, func(row int) []float32 {
			s.decode(p.Type, floats, p.Weights[(top+row)*p.Type.RowBytes(p.Cols):], unpacked)
			return floats
		})
		s.multiplyPacked(p.Y.From(0, top), panels, rows, p.Cols, p.Records, p.Tokens)
	}
}

// packShorts rounds rows into panels, by way of staging, which has room for shortUnit
// of them. Past the last row a panel is stale, and its results land in padding.
func (s *Set) packShorts(panels, staging []byte, rows, cols int, row func(int) []float32) {
	lanes, stride, packed := s.shorts.lanes, shortRowBytes(cols), packedRowBytes(cols)
	for top := 0; top < rows; top += 2 * lanes {
		for i := range min(2*lanes, rows-top) {
			s.roundShorts(staging[i*stride:], row(top+i))
		}
		panel := panels[top*packed:][:2*lanes*packed]
		for half := range 2 {
			s.shorts.transpose(&panel[half*4*lanes], 2*4*lanes, first(staging[half*lanes*stride:], lanes*stride), stride, packed/4)
		}
	}
}

// multiplyPacked multiplies the panels of packShorts by tokens from roundShorts.
func (s *Set) multiplyPacked(y Rows, panels []byte, rows, cols int, records []byte, tokens int) {
	tiles, panelRows := s.shorts.tiles, 2*s.shorts.lanes
	stride, packed := shortRowBytes(cols), packedRowBytes(cols)
	for token := 0; token < tokens; token += len(tiles) {
		n := min(len(tiles), tokens-token)
		x := first(records[token*stride:], n*stride)
		for top := 0; top < rows; top += panelRows {
			tiles[n-1](y.From(token, top).first(n, panelRows), 4*y.Stride, first(panels[top*packed:], panelRows*packed), x, stride, roundUp(cols, shortUnit))
		}
	}
}
