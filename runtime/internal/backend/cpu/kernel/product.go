package kernel

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

const (
	// RowUnit is a multiple of every kernel's rows. A product may write whole
	// units, so the rows of its result need padding up to one.
	RowUnit = 32
	// MaxRows is the most weight rows in one product, unless it is spread.
	MaxRows = 64
	// panelBytes is the room for unpacked weights: well within any L2 cache.
	panelBytes = 160 << 10
	// spreadBytes is the part of it that a spread product fills at a time, so
	// that memory is fetched while the tiles run.
	spreadBytes = 12 << 10
)

// A Product is Y[token][i] = dot(row i of the weights, the token's activations).
type Product struct {
	Type       quant.Type
	Weights    []byte
	Rows, Cols int
	// Spread, unless zero, takes the rows from Set.Streams places that many rows
	// apart, in turn: row i is at i/streams + i%streams*Spread, and Rows is a
	// multiple of streams. A core reads several long streams from memory half as
	// fast again as one, which is what counts when there are few tokens.
	Spread int
	Tokens int
	// The activations are in X if they are Floats, and otherwise in Records.
	// Format is one that the set gives for the type. With Shorts, Spread is zero.
	Format  Format
	X       Rows
	Records []byte
	Y       Rows
}

// ScratchBytes returns the scratch memory that Multiply needs for rows of this type and length.
func ScratchBytes(t quant.Type, cols int) int {
	return max(panelBytes+roundUp(max(RowUnit*t.RowBytes(cols), decodedBytes(cols)), 64), shortScratchBytes(cols))
}

// Streams returns how many rows the kernel for these weights reads side by
// side. It is zero for weights that are decoded first, which cannot be spread.
func (s *Set) Streams(t quant.Type, f Format, cols, tokens int) int {
	if k := s.kernelsFor(t, f); k != nil && tokens > len(k.vectors) && k.narrowTiles == nil {
		return k.strips * k.stripRows
	}
	return s.stripRows(t, cols)
}

func (s *Set) stripRows(t quant.Type, cols int) int {
	switch k := s.quantized[t]; {
	case k != nil:
		return k.stripRows
	case s.whole(cols) == cols && s.floats.dots[t] != nil:
		return layout.FloatRows
	}
	return 0
}

// A walk says where the strips of a product lie in its weights.
type walk struct {
	weights             []byte
	rowBytes, stripRows int
	strips              int
	// stride is the bytes between the rows of a strip, and step between strips.
	stride, step int
	// abreast strips continue one another's stride before a step is taken.
	abreast int
}

func (w *walk) start(strip int) int {
	return strip/w.abreast*w.step + strip%w.abreast*w.stripRows*w.stride
}

func adjacentStrips(weights []byte, rowBytes, stripRows, strips int) walk {
	return walk{weights[:strips*stripRows*rowBytes], rowBytes, stripRows, strips, rowBytes, stripRows * rowBytes, 1}
}

// Multiply computes a product. scratch is aligned to a cache line.
func (s *Set) Multiply(p Product, scratch []byte) {
	if p.Format == Shorts {
		s.multiplyShorts(&p, scratch)
		return
	}
	stripRows, rowBytes := s.stripRows(p.Type, p.Cols), p.Type.RowBytes(p.Cols)
	// F8 is slow to widen, so many tokens share that work. The sums are the same.
	if stripRows == 0 || p.Type == quant.F8_E4M3 && p.Tokens > layout.TileTokens && p.Spread == 0 {
		s.multiplyDecoded(&p, scratch)
		return
	}
	w := adjacentStrips(p.Weights, rowBytes, stripRows, p.Rows/stripRows)
	if p.Spread > 0 {
		streams := s.Streams(p.Type, p.Format, p.Cols, p.Tokens)
		w.weights, w.stride, w.step = p.Weights[:((streams-1)*p.Spread+p.Rows/streams)*rowBytes], p.Spread*rowBytes, rowBytes
		w.abreast = streams / stripRows
	}
	s.multiplyStrips(&p, &w, scratch[:panelBytes])

	if whole := w.strips * stripRows; whole < p.Rows {
		// Kernels read whole strips, so the last rows are copied to where that is safe.
		w = adjacentStrips(scratch[panelBytes:], rowBytes, stripRows, 1)
		clear(w.weights[copy(w.weights, p.Weights[whole*rowBytes:p.Rows*rowBytes]):])
		p.Y = p.Y.From(0, whole)
		s.multiplyStrips(&p, &w, scratch[:panelBytes])
	}
}

func (s *Set) multiplyStrips(p *Product, w *walk, room []byte) {
	switch k := s.kernelsFor(p.Type, p.Format); {
	case w.strips == 0:
	case k == nil:
		multiplyFloats(p, w, s.floats.dots[p.Type])
	case p.Tokens <= len(k.vectors):
		k.vectors[p.Tokens-1](p.Y.first(p.Tokens, w.strips*w.stripRows), 4*p.Y.Stride, &w.weights[0], w.stride, w.step-w.rowBytes,
			first(p.Records, p.Tokens*k.format.RowBytes(p.Cols)), p.Cols/p.Type.BlockValues(), w.strips)
	default:
		k.multiplyPanels(p, w, room)
	}
}

func multiplyFloats(p *Product, w *walk, dots []dotFunc) {
	for token := 0; token < p.Tokens; token += len(dots) {
		n := min(len(dots), p.Tokens-token)
		dots[n-1](p.Y.From(token, 0).first(n, w.strips*w.stripRows), 4*p.Y.Stride, &w.weights[0], w.stride, w.step-w.rowBytes,
			p.X.From(token, 0).first(n, p.Cols), 4*p.X.Stride, p.Cols, w.strips)
	}
}

// multiplyPanels unpacks as many strips and blocks as stay in the cache, runs
// every token over them, and goes on along the rows.
func (k *quantizedKernels) multiplyPanels(p *Product, w *walk, room []byte) {
	panels, budget, tiles := ceilDiv(w.strips, k.strips), len(room), k.tiles
	strips := panels * k.strips
	if p.Spread > 0 {
		panels, budget, strips = 1, spreadBytes, w.abreast
		if k.narrowTiles != nil {
			tiles = k.narrowTiles
		}
	}
	recordValues, recordBytes := k.format.record()
	blockBytes, blockRecords := p.Type.BlockBytes(), p.Type.BlockValues()/recordValues
	blocks := w.rowBytes / blockBytes
	fit := max(1, budget/(strips*blockRecords*k.stripBytes))
	step := ceilDiv(blocks, ceilDiv(blocks, fit))
	pace := ceilDiv(layout.TileTokens*recordBytes, ceilDiv(recordValues, layout.BlockValues)*panels)
	lastTile := roundUp(p.Tokens, layout.TileTokens) - layout.TileTokens
	tileRecords := func(token, block int) []byte {
		return p.Records[(token*blocks+block*min(layout.TileTokens, p.Tokens-token))*blockRecords*recordBytes:]
	}

	for strip := 0; strip < w.strips; strip += strips {
		for block := 0; block < blocks; block += step {
			n := min(step, blocks-block)
			records := n * blockRecords
			unpacked := room[:panels*k.strips*records*k.stripBytes]
			// After an odd number of strips, half a panel is stale. Its results land in padding.
			for i := range min(strips, w.strips-strip) {
				inPanel := i & (k.strips - 1)
				k.pack(&unpacked[(i-inPanel)*records*k.stripBytes+inPanel*4*k.stripRows], &w.weights[w.start(strip+i)+block*blockBytes], w.stride, n)
			}
			for token := 0; token < p.Tokens; token += layout.TileTokens {
				tokens := min(layout.TileTokens, p.Tokens-token)
				x, next := tileRecords(token, block), tileRecords(min(token+layout.TileTokens, lastTile), block)
				tiles[tokens-1](p.Y.From(token, strip*k.stripRows).first(tokens, strips*k.stripRows), 4*p.Y.Stride,
					&unpacked[0], first(x, records*tokens*recordBytes), records, panels, block, &next[0], pace)
			}
		}
	}
}
