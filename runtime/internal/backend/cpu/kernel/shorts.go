package kernel

import (
	"encoding/binary"
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A product of many tokens is faster in 16-bit integers, and about as precise as in
// F16. The weights are rounded anew for each batch. asmgen/shorts.go has the layout.

type shortTileFunc func(y *float32, yStride int, panel, x *byte, xStride, cols int)

type shortKernels struct {
	round func(y *byte, x *float32, n int, factor float32)
	tiles []shortTileFunc // for one token, for two...
}

const (
	// shortLength is the Euclidean length of a row's codes, with room for their rounding.
	shortLength = 32000
	// shortUnit is what rows are padded to, with zeros, and shortRows the weight rows in a panel.
	shortUnit, shortRows = 16, 16
)

// PrefillFormatFor is FormatFor in a product that always has many tokens.
func (s *Set) PrefillFormatFor(t quant.Type) Format {
	// Most quantized types multiply faster in bytes. Q8_0 does only with VNNI.
	faster := s.quantized[t] == nil || t == quant.Q8_0 && s.Name == "avx2"
	if s.floats != nil && s.floats.shorts != nil && t != quant.F32 && faster {
		return Shorts
	}
	return s.FormatFor(t)
}

// shortRowBytes has a cache line for the scale, which also keeps rows out of one another's cache sets.
func shortRowBytes(cols int) int { return 2*roundUp(cols, shortUnit) + 64 }

func shortPanelBytes(cols int) int { return shortRows * (2*roundUp(cols, shortUnit) + 4) }

// shortScratchBytes is room for panels, and for a panel's rows on their way there.
func shortScratchBytes(cols int) int {
	return max(panelBytes, shortPanelBytes(cols)) + roundUp(shortRows*shortRowBytes(cols)+4*cols, 64) + unpackedBytes(cols)
}

// roundShorts writes the codes of x, and then their scale.
func (s *Set) roundShorts(y []byte, x []float32) {
	scale, factor := float32(math.Sqrt(s.SumSquares(x))/shortLength), float32(0)
	if scale > 0 {
		factor = 1 / scale
	}
	whole, padded := len(x)&^(shortUnit-1), roundUp(len(x), shortUnit)
	if whole > 0 {
		s.floats.shorts.round(first(y, 2*whole), &x[0], whole, factor)
	}
	if whole < padded {
		var tail [shortUnit]float32
		copy(tail[:], x[whole:])
		s.floats.shorts.round(first(y[2*whole:], 2*shortUnit), &tail[0], shortUnit, factor)
	}
	binary.LittleEndian.PutUint32(y[2*padded:], math.Float32bits(scale))
}

// multiplyShorts packs as many panels as stay in the cache, and runs every token over them.
func (s *Set) multiplyShorts(p *Product, scratch []byte) {
	size, stride := shortPanelBytes(p.Cols), shortRowBytes(p.Cols)
	room := max(panelBytes, size)
	height := room / size * shortRows
	for top := 0; top < p.Rows; top += height {
		panels := ceilDiv(min(height, p.Rows-top), shortRows)
		for i := range panels {
			s.packShorts(scratch[i*size:][:size], p, top+i*shortRows, scratch[room:])
		}
		for token := 0; token < p.Tokens; token += layout.ShortTokens {
			tokens := min(layout.ShortTokens, p.Tokens-token)
			x := first(p.Records[token*stride:], tokens*stride)
			for i := range panels {
				s.floats.shorts.tiles[tokens-1](p.Y.From(token, top+i*shortRows).first(tokens, shortRows), 4*p.Y.Stride,
					&scratch[i*size], x, stride, roundUp(p.Cols, shortUnit))
			}
		}
	}
}

// packShorts fills a panel with the weights from a row on. Past the last row it is stale, and its results land in padding.
func (s *Set) packShorts(panel []byte, p *Product, top int, scratch []byte) {
	stride := shortRowBytes(p.Cols)
	floats, unpacked := View[float32](scratch[shortRows*stride:][:4*p.Cols]), scratch[roundUp(shortRows*stride+4*p.Cols, 64):]
	for row := range min(shortRows, p.Rows-top) {
		s.decode(p.Type, floats, p.Weights[(top+row)*p.Type.RowBytes(p.Cols):], unpacked)
		s.roundShorts(scratch[row*stride:], floats)
	}
	// A word is two codes, or the scale.
	to, from := View[uint32](panel), View[uint32](scratch[:shortRows*stride])
	for row := 0; row < shortRows; row += 4 {
		words := len(to) / shortRows
		a, b, c, d := from[row*stride/4:][:words], from[(row+1)*stride/4:][:words], from[(row+2)*stride/4:][:words], from[(row+3)*stride/4:][:words]
		for i := range words {
			four := to[i*shortRows+row:][:4]
			four[0], four[1], four[2], four[3] = a[i], b[i], c[i], d[i]
		}
	}
}
