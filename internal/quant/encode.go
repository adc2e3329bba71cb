package quant

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Encode stores src at the start of dst, with the same bits as ggml's reference
// quantizers. It writes F32, F16, BF16, F8_E4M3, Q8_0, Q4_0, Q5_0, Q5_1, Q4_K,
// Q5_K and Q6_K.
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
	case Q5_0:
		return encodeQ50
	case Q5_1:
		return encodeQ51
	case Q4_K:
		return encodeQ4K
	case Q5_K:
		return encodeQ5K
	case Q6_K:
		return encodeQ6K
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
	scale := extreme(src) / -8
	putHalf(block, scale)
	inverse := reciprocal(scale)
	for i := range 16 {
		low := min(15, int32(float32(src[i]*inverse)+8.5))
		high := min(15, int32(float32(src[i+16]*inverse)+8.5))
		block[2+i] = byte(low&15 | high<<4)
	}
}

func encodeQ50(block []byte, src []float32) {
	scale := extreme(src) / -16
	putHalf(block, scale)
	packFiveBits(block[2:], src, 0, reciprocal(scale), 16.5)
}

func encodeQ51(block []byte, src []float32) {
	low, high := span(src)
	scale := (high - low) / 31
	putHalf(block, scale)
	putHalf(block[2:], low)
	packFiveBits(block[4:], src, low, reciprocal(scale), 0.5)
}

// packFiveBits writes four bytes of top bits, then 16 of nibbles.
func packFiveBits(packed []byte, src []float32, start, inverse, bias float32) {
	clear(packed)
	for i, value := range src {
		code := byte(min(31, int32(float32((value-start)*inverse)+bias)))
		packed[i>>3] |= code >> 4 << (i & 7)
		packed[4+i&15] |= code & 15 << (i >> 4 << 2)
	}
}

// extreme returns the first value of the largest magnitude.
func extreme(values []float32) float32 {
	largest := largestMagnitude(values)
	for _, value := range values {
		if largest != 0 && math.Float32bits(value)&0x7fffffff == largest {
			return value
		}
	}
	return 0
}

// span returns the least and the greatest value. Of equal zeros it takes the
// first, as ggml does, where min and max would go by sign.
func span(values []float32) (low, high float32) {
	low, high = values[0], values[0]
	for _, value := range values {
		if value < low {
			low = value
		}
		if value > high {
			high = value
		}
	}
	return low, high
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
