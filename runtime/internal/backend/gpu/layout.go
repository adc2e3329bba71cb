package gpu

import (
	"math/bits"
	"unsafe"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// The sizes of things on the device; kernels/cuda has the layouts, in weights.cuh,
// operand.cuh and cache.cuh.
const (
	tileRows  = 8
	slabBytes = 32
	pairBytes = 8
	// fewRows is the largest batch that takes the decoding kernels throughout.
	fewRows = 16
)

func divideUp[T int | int64](n, by T) T { return (n + by - 1) / by }
func roundUp[T int | int64](n, to T) T  { return divideUp(n, to) * to }

// bucket returns the number of rows to which a batch is padded.
func bucket(rows int) int {
	if rows > fewRows || rows == 0 {
		return roundUp(rows, 32)
	}
	return 1 << bits.Len(uint(rows-1))
}

func strideOf(width int) int { return roundUp(width, 32) }

// operandType returns the type to which weights of a type want their input rounded.
func operandType(weights quant.Type) quant.Type {
	if weights.BlockValues() == 1 {
		return weights
	}
	return quant.Q8_0
}

func slabValues(t quant.Type) int {
	if t.BlockValues() == 1 {
		return slabBytes / t.BlockBytes()
	}
	return 32
}

func slabsOf(t quant.Type, cols int) int { return divideUp(cols, slabValues(t)) }

// hasFormat reports whether weights of a type can lie on the device.
func hasFormat(t quant.Type) bool { return t.Supported() && t != quant.F8_E4M3 }

// blockPadding is the bytes that a block grows by on the device, where each of
// its slabs takes whole bytes.
var blockPadding = map[quant.Type]int{quant.Q3_K: 4, quant.IQ3_S: 4, quant.TQ1_0: 4, quant.IQ1_M: 2}

func tileBytes(m *op.Matrix) int64 {
	blocks := roundUp(m.Cols, slabValues(m.Type)) / m.Type.BlockValues()
	return int64(roundUp(tileRows*blocks*(m.Type.BlockBytes()+blockPadding[m.Type]), 16))
}

// planeBytes returns the size of one head's keys or values in a page.
func planeBytes(t op.CacheType, width int) int {
	const chunk = 8
	return backend.PageTokens * t.Encoding().RowBytes(roundUp(width, chunk))
}

// cacheLayout describes a cache to the kernels, but for its address.
func cacheLayout(c *op.Cache) cacheArgs {
	keys, values := int32(c.HeadWidth), int32(c.ValueWidth())
	args := cacheArgs{
		heads: int32(c.Heads), headBytes: int32(planeBytes(c.Keys, c.HeadWidth)),
		widths: [2]int32{keys, values}, quantized: [2]int32{flag(c.Keys == op.CacheQ8), flag(c.Values == op.CacheQ8)},
		steps: [2]int32{keys * backend.PageTokens, keys * backend.PageTokens},
	}
	if !c.Latent {
		args.valuesStart, args.steps[1] = args.headBytes, values*backend.PageTokens
		args.headBytes += int32(planeBytes(c.Values, c.ValueWidth()))
	}
	return args
}

func pageBytes(c *op.Cache) int64 { return int64(c.Heads) * int64(cacheLayout(c).headBytes) }

// view returns aligned bytes as values of another type.
func view[T any](bytes []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(zero)))
}

func sizeOf[T any](count int) int64 {
	var zero T
	return int64(count) * int64(unsafe.Sizeof(zero))
}
