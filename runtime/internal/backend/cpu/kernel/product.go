package kernel

import (
	"unsafe"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

const (
	// RowUnit is a multiple of every kernel's rows. A product writes whole
	// units, so the rows of its result need padding up to one.
	RowUnit = 32
	// MaxRows is the most weight rows in one product.
	MaxRows = 64
	// panelBytes is the room for unpacked weights: well within any L2 cache.
	panelBytes = 160 << 10
	// fewTokens is the batch size up to which unpacking dominates, and a panel is kept within the L1 cache.
	fewTokens = 16
)

// Rows is a matrix of float32 whose rows start Stride values apart.
type Rows struct {
	Data   []float32
	Stride int
}

// Row returns the first n values of row i.
func (r Rows) Row(i, n int) []float32 { return r.Data[i*r.Stride:][:n] }

// From returns the matrix that starts at a row and column of this one.
func (r Rows) From(row, col int) Rows { return Rows{r.Data[row*r.Stride+col:], r.Stride} }

// first returns a pointer to a matrix that must have this size.
func (r Rows) first(rows, cols int) *float32 { return first(r.Data, (rows-1)*r.Stride+cols) }

// A Product is Y[token][row] = dot(row of Weights, the token's activations).
type Product struct {
	Type       quant.Type
	Weights    []byte
	Rows, Cols int
	Tokens     int
	// The activations are in X or in Records, as FormatFor says.
	X       Rows
	Records []byte
	Y       Rows
}

// ScratchBytes returns the scratch memory that Multiply needs for rows of this type and length.
func ScratchBytes(t quant.Type, cols int) int {
	return panelBytes + roundUp(max(RowUnit*t.RowBytes(cols), 4*cols), 64)
}

// Multiply computes a product of at most MaxRows rows. scratch is aligned to a cache line.
func (s *Set) Multiply(p Product, scratch []byte) {
	quantized := s.quantized[p.Type]
	if quantized == nil && (p.Type.BlockValues() > 1 || s.whole(p.Cols) != p.Cols) {
		multiplyPortably(&p, scratch)
		return
	}
	panel, padded := scratch[:panelBytes], scratch[panelBytes:]
	if whole := p.Rows - p.Rows%RowUnit; whole < p.Rows {
		// Kernels read whole units, so the last rows are copied to where that is safe.
		rowBytes, rest := p.Type.RowBytes(p.Cols), p
		rest.Weights, rest.Rows, rest.Y = padded[:RowUnit*rowBytes], RowUnit, p.Y.From(0, whole)
		clear(rest.Weights[copy(rest.Weights, p.Weights[whole*rowBytes:p.Rows*rowBytes]):])
		s.Multiply(rest, scratch)
		p.Rows = whole
	}
	switch {
	case p.Rows == 0:
	case quantized == nil:
		multiplyFloats(&p, s.floats.dots[p.Type])
	case p.Tokens == 1:
		quantized.multiplyVector(&p, s.FormatFor(p.Type))
	default:
		quantized.multiplyPanels(&p, s.FormatFor(p.Type), panel)
	}
}

// ahead returns where to prefetch from while reading the rows from w on. It is
// past those that are read side by side, and far enough to cover memory's latency.
func ahead(w *byte, sideBySideBytes int) uintptr {
	return uintptr(unsafe.Pointer(w)) + uintptr(sideBySideBytes+Lead)
}

var Lead = 1024

func multiplyFloats(p *Product, dots []dotFunc) {
	rowBytes := p.Type.RowBytes(p.Cols)
	w := first(p.Weights, p.Rows*rowBytes)
	for token := 0; token < p.Tokens; token += len(dots) {
		n := min(len(dots), p.Tokens-token)
		dots[n-1](p.Y.From(token, 0).first(n, p.Rows), 4*p.Y.Stride, w, rowBytes,
			p.X.From(token, 0).first(n, p.Cols), 4*p.X.Stride, p.Cols, p.Rows/layout.FloatRows, ahead(w, layout.FloatRows*rowBytes))
	}
}

func (k *quantizedKernels) multiplyVector(p *Product, f Format) {
	rowBytes := p.Type.RowBytes(p.Cols)
	w := first(p.Weights, p.Rows*rowBytes)
	k.vector(p.Y.first(1, p.Rows), w, rowBytes, first(p.Records, f.RowBytes(p.Cols)),
		p.Cols/p.Type.BlockValues(), p.Rows/k.stripRows, ahead(w, k.stripRows*rowBytes))
}

// multiplyPanels unpacks as many rows and blocks as stay in the cache, runs
// every token over them, and goes on along the rows.
func (k *quantizedKernels) multiplyPanels(p *Product, f Format, room []byte) {
	rows := p.Rows
	if p.Tokens <= fewTokens {
		rows, room = k.strips*k.stripRows, room[:Small]
	}
	blockBytes, rowBytes := p.Type.BlockBytes(), p.Type.RowBytes(p.Cols)
	blocks, strips := rowBytes/blockBytes, rows/k.stripRows
	_, recordBytes := f.record()
	fit := max(1, len(room)/(strips*k.stripBytes))
	passes := (blocks + fit - 1) / fit
	step := (blocks + passes - 1) / passes

	for row := 0; row < p.Rows; row += rows {
		next := ahead(first(p.Weights[row*rowBytes:], rows*rowBytes), rows*rowBytes)
		for block := 0; block < blocks; block += step {
			n := min(step, blocks-block)
			panels := room[:strips*n*k.stripBytes]
			for strip := range strips {
				inPanel := strip % k.strips
				k.pack(&panels[((strip-inPanel)*n+inPanel)*k.stripBytes],
					&p.Weights[(row+strip*k.stripRows)*rowBytes+block*blockBytes], rowBytes, n, next)
				next += uintptr(k.stripRows * n * blockBytes)
			}
			for token := 0; token < p.Tokens; token += layout.TileTokens {
				tokens := min(layout.TileTokens, p.Tokens-token)
				records := p.Records[(token*blocks+block*tokens)*recordBytes:]
				k.tiles[tokens-1](p.Y.From(token, row).first(tokens, rows), 4*p.Y.Stride, &panels[0],
					first(records, n*tokens*recordBytes), n, strips/k.strips, block)
			}
		}
	}
}

var Small = 12 << 10

// multiplyPortably decodes each row once, and keeps the activations in float32.
func multiplyPortably(p *Product, scratch []byte) {
	rowBytes := p.Type.RowBytes(p.Cols)
	weights := View[float32](scratch)[:p.Cols]
	for row := range p.Rows {
		quant.Decode(p.Type, weights, p.Weights[row*rowBytes:][:rowBytes])
		for token := range p.Tokens {
			p.Y.Row(token, p.Rows)[row] = dot(weights, p.X.Row(token, p.Cols))
		}
	}
}

// dot keeps four sums, so that each addition need not wait for the last.
func dot(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0 += a[0] * b[0]
		s1 += a[1] * b[1]
		s2 += a[2] * b[2]
		s3 += a[3] * b[3]
	}
	for i := range a {
		s0 += a[i] * b[i]
	}
	return s0 + s1 + (s2 + s3)
}

// View returns aligned memory as a slice of numbers.
func View[T float32 | uint16](memory []byte) []T {
	var number T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/int(unsafe.Sizeof(number)))
}
