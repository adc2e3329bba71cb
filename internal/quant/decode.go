package quant

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Decode fills dst with the first len(dst) weights of src. The type must be
// supported, len(dst) a whole number of blocks and src long enough: callers
// check those when they load a model.
func Decode(t Type, dst []float32, src []byte) {
	decode := blockDecoder(t)
	if decode == nil || len(dst)%t.BlockValues() != 0 || len(src) < t.RowBytes(len(dst)) {
		panic(fmt.Sprintf("quant: cannot decode %d values of %s from %d bytes", len(dst), t, len(src)))
	}
	values, size := t.BlockValues(), t.BlockBytes()
	if values == 1 {
		decode(dst, src)
		return
	}
	for ; len(dst) > 0; dst, src = dst[values:], src[size:] {
		decode(dst[:values], src[:size])
	}
}

// blockDecoder returns the function that decodes one block, or for float types
// any number of values.
//
// Products are wrapped in float32() before a sum so that no compiler fuses the
// two, and every machine decodes the same bits.
func blockDecoder(t Type) func(dst []float32, block []byte) {
	switch t {
	case F32:
		return decodeF32
	case F16:
		return decodeF16
	case BF16:
		return decodeBF16
	case Q4_0:
		return decodeQ40
	case Q4_1:
		return decodeQ41
	case Q5_0:
		return decodeQ50
	case Q5_1:
		return decodeQ51
	case Q8_0:
		return decodeQ80
	case Q4_K:
		return decodeQ4K
	case Q5_K:
		return decodeQ5K
	case Q6_K:
		return decodeQ6K
	}
	return nil
}

func decodeF32(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
	}
}

func decodeF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = readHalf(src[2*i:])
	}
}

func decodeBF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
	}
}

// Q4_0: f16 scale, then 16 bytes. Byte i holds weight i in its low nibble and
// weight i+16 in its high one, as in the next three types.
func decodeQ40(dst []float32, block []byte) {
	scale := readHalf(block)
	for i, codes := range block[2:] {
		dst[i] = scale * float32(int(codes&15)-8)
		dst[i+16] = scale * float32(int(codes>>4)-8)
	}
}

// Q4_1: f16 scale, f16 offset, 16 bytes of nibbles.
func decodeQ41(dst []float32, block []byte) {
	scale, offset := readHalf(block), readHalf(block[2:])
	for i, codes := range block[4:] {
		dst[i] = float32(scale*float32(codes&15)) + offset
		dst[i+16] = float32(scale*float32(codes>>4)) + offset
	}
}

// Q5_0: f16 scale, 32 fifth bits, 16 bytes of nibbles.
func decodeQ50(dst []float32, block []byte) {
	scale := readHalf(block)
	for i := range 16 {
		low, high := fiveBitCodes(block[2:], i)
		dst[i] = scale * float32(low-16)
		dst[i+16] = scale * float32(high-16)
	}
}

// Q5_1: f16 scale, f16 offset, 32 fifth bits, 16 bytes of nibbles.
func decodeQ51(dst []float32, block []byte) {
	scale, offset := readHalf(block), readHalf(block[2:])
	for i := range 16 {
		low, high := fiveBitCodes(block[4:], i)
		dst[i] = float32(scale*float32(low)) + offset
		dst[i+16] = float32(scale*float32(high)) + offset
	}
}

// fiveBitCodes returns the codes of weights i and i+16.
func fiveBitCodes(bitsAndNibbles []byte, i int) (low, high int) {
	fifth := binary.LittleEndian.Uint32(bitsAndNibbles) >> i
	nibbles := uint32(bitsAndNibbles[4+i])
	return int(nibbles&15 | fifth&1<<4), int(nibbles>>4 | fifth>>16&1<<4)
}

// Q8_0: f16 scale, 32 signed bytes.
func decodeQ80(dst []float32, block []byte) {
	scale := readHalf(block)
	for i, code := range block[2:] {
		dst[i] = scale * float32(int8(code))
	}
}

// Q4_K: f16 scale, f16 minimum, 12 bytes of sub-scales and sub-minimums for
// eight groups of 32 weights, 128 bytes of nibbles. Groups 2n and 2n+1 share
// 32 bytes.
func decodeQ4K(dst []float32, block []byte) {
	for group := range 8 {
		scale, minimum := groupScale(block, group)
		shift := group % 2 * 4
		for i, codes := range block[16+group/2*32:][:32] {
			dst[group*32+i] = float32(scale*float32(codes>>shift&15)) - minimum
		}
	}
}

// Q5_K: as Q4_K, with 32 bytes before the nibbles whose bit n is the fifth bit
// for group n.
func decodeQ5K(dst []float32, block []byte) {
	for group := range 8 {
		scale, minimum := groupScale(block, group)
		shift := group % 2 * 4
		for i, codes := range block[48+group/2*32:][:32] {
			code := codes>>shift&15 | block[16+i]>>group&1<<4
			dst[group*32+i] = float32(scale*float32(code)) - minimum
		}
	}
}

// groupScale unpacks a group's six-bit factors from a Q4_K or Q5_K block. The
// last four groups keep their top two bits in the bytes of the first four.
func groupScale(block []byte, group int) (scale, minimum float32) {
	packed := block[4:16]
	subScale, subMinimum := packed[group]&63, packed[group+4]&63
	if group >= 4 {
		subScale = packed[group+4]&15 | packed[group-4]>>6<<4
		subMinimum = packed[group+4]>>4 | packed[group]>>6<<4
	}
	return readHalf(block) * float32(subScale), float32(readHalf(block[2:]) * float32(subMinimum))
}

// Q6_K: 128 bytes of low nibbles, 64 bytes of top bit pairs, a signed sub-scale
// for each 16 weights, f16 scale. Each half of the block is four runs of 32.
func decodeQ6K(dst []float32, block []byte) {
	scale := readHalf(block[208:])
	for run := range 8 {
		half, quarter := run/4, run%4
		lows := block[half*64+quarter%2*32:][:32]
		highs := block[128+half*32:][:32]
		for i := range 32 {
			code := lows[i]>>(quarter/2*4)&15 | highs[i]>>(quarter*2)&3<<4
			subScale := int8(block[192+run*2+i/16])
			dst[run*32+i] = scale * float32(subScale) * float32(int(code)-32)
		}
	}
}
