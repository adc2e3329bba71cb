package quant

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Encode stores src at the start of dst, with the same bits as ggml's reference
// quantizers. It writes F32, F16, BF16, Q8_0 and Q4_0.
func Encode(t Type, dst []byte, src []float32) error {
	encode := blockEncoder(t)
	if encode == nil {
		return fmt.Errorf("cannot quantize to %s", t)
	}
	values, size := t.BlockValues(), t.BlockBytes()
	if len(src)%values != 0 || len(dst) < t.RowBytes(len(src)) {
		return fmt.Errorf("cannot store %d values as %s in %d bytes", len(src), t, len(dst))
	}
	if values == 1 {
		encode(dst, src)
		return nil
	}
	for ; len(src) > 0; dst, src = dst[size:], src[values:] {
		encode(dst[:size], src[:values])
	}
	return nil
}

// blockEncoder returns the function that encodes one block, or for float types
// any number of values.
func blockEncoder(t Type) func(block []byte, src []float32) {
	switch t {
	case F32:
		return encodeF32
	case F16:
		return encodeF16
	case BF16:
		return encodeBF16
	case F8_E4M3:
		return encodeF8
	case Q8_0:
		return encodeQ80
	case Q4_0:
		return encodeQ40
	}
	return nil
}

func encodeF32(dst []byte, src []float32) {
	for i, value := range src {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(value))
	}
}

func encodeF16(dst []byte, src []float32) {
	for i, value := range src {
		putHalf(dst[2*i:], value)
	}
}

func encodeBF16(dst []byte, src []float32) {
	for i, value := range src {
		binary.LittleEndian.PutUint16(dst[2*i:], toBrain(value))
	}
}

func encodeF8(dst []byte, src []float32) {
	for i, value := range src {
		dst[i] = toByteFloat(value)
	}
}

func encodeQ80(block []byte, src []float32) {
	scale := math.Float32frombits(largestMagnitude(src)) / 127
	putHalf(block, scale)
	inverse := reciprocal(scale)
	codes := block[2:][:len(src)]
	for i, value := range src {
		// Rounds half away from zero; the sum is exact enough in float64.
		scaled := float64(float32(value * inverse))
		codes[i] = byte(int32(scaled + math.Copysign(0.5, scaled)))
	}
}

// encodeQ40 gives the weight of largest magnitude the code for -8, the one
// code that has no opposite.
func encodeQ40(block []byte, src []float32) {
	var extreme float32
	if largest := largestMagnitude(src); largest != 0 {
		for _, extreme = range src {
			if math.Float32bits(extreme)&0x7fffffff == largest {
				break
			}
		}
	}
	scale := extreme / -8
	putHalf(block, scale)
	inverse := reciprocal(scale)
	for i := range 16 {
		low := min(15, int32(float32(src[i]*inverse)+8.5))
		high := min(15, int32(float32(src[i+16]*inverse)+8.5))
		block[2+i] = byte(low&15 | high<<4)
	}
}

// largestMagnitude returns the bits of the largest absolute value. Magnitudes
// order as their bits do, and integers compare without branches.
func largestMagnitude(values []float32) uint32 {
	var largest uint32
	for _, value := range values {
		largest = max(largest, math.Float32bits(value)&0x7fffffff)
	}
	return largest
}

// reciprocal is zero for a scale too small to invert. Such a scale is stored
// as zero, so the codes do not matter, but they must not depend on how a
// machine turns infinity into an integer.
func reciprocal(scale float32) float32 {
	if inverse := 1 / scale; !math.IsInf(float64(inverse), 0) {
		return inverse
	}
	return 0
}
