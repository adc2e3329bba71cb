package quant

import (
	"encoding/binary"
	"fmt"
	"unsafe"
)

// GroupValues is the number of weights that share a scale in Unpack's form.
const GroupValues = 16

// Unpack gives the first len(codes) weights of src in one integer form for all
// quantized types: weight i is exactly scales[i/16]*codes[i] + offsets[i/16].
// offsets may be nil unless the type HasOffsets. Only Q8_0 can have the code
// -128. The conditions are those of Decode.
func Unpack(t Type, codes []int8, scales, offsets []float32, src []byte) {
	unpack := blockUnpacker(t)
	if unpack == nil || len(codes)%t.BlockValues() != 0 || len(src) < t.RowBytes(len(codes)) {
		panic(fmt.Sprintf("quant: cannot unpack %d values of %s from %d bytes", len(codes), t, len(src)))
	}
	values, size, hasOffsets := t.BlockValues(), t.BlockBytes(), t.HasOffsets()
	if !hasOffsets && offsets != nil {
		clear(offsets[:len(codes)/GroupValues])
	}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(codes))), len(codes))
	for ; len(bytes) > 0; bytes, scales, src = bytes[values:], scales[values/GroupValues:], src[size:] {
		unpack(bytes, scales, offsets, src)
		if hasOffsets {
			offsets = offsets[values/GroupValues:]
		}
	}
}

// blockUnpacker returns the function that unpacks one block.
func blockUnpacker(t Type) func(codes []byte, scales, offsets []float32, block []byte) {
	if t >= Type(len(unpackers)) {
		return nil
	}
	return unpackers[t]
}

var unpackers = [...]func(codes []byte, scales, offsets []float32, block []byte){
	Q4_0: unpackQ40, Q4_1: unpackQ41, Q5_0: unpackQ50, Q5_1: unpackQ51, Q8_0: unpackQ80,
	Q1_0: unpackQ10, Q2_0: unpackQ20, TQ1_0: unpackTQ10, TQ2_0: unpackTQ20,
	Q2_K: unpackQ2K, Q3_K: unpackQ3K, Q4_K: unpackQ4K, Q5_K: unpackQ5K, Q6_K: unpackQ6K,
	IQ4_NL: unpackIQ4NL, IQ4_XS: unpackIQ4XS, MXFP4: unpackMXFP4, NVFP4: unpackNVFP4,
	IQ3_S: unpackIQ3S, IQ3_XXS: unpackIQ3XXS, IQ2_S: unpackIQ2S, IQ2_XS: unpackIQ2XS, IQ2_XXS: unpackIQ2XXS,
	IQ1_S: unpackIQ1S, IQ1_M: unpackIQ1M,
}

// The unpackers work on eight codes at a time, one in each byte of a word.

// each, times a byte, repeats it in all eight.
const each = 0x0101010101010101

func load(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at : at+8]) }

func store(b []byte, at int, word uint64) { binary.LittleEndian.PutUint64(b[at:at+8], word) }

// minus subtracts bias from eight codes under 128. The top bits stop borrows.
func minus(word, bias uint64) uint64 { return (word | 0x80*each - bias*each) ^ 0x80*each }

// spread moves bit i to the bottom of byte i.
func spread(bits byte) uint64 {
	return (uint64(bits)*each&0x8040201008040201 + 0x7f*each) >> 7 & each
}

// negate negates those of eight positive codes whose bit is set.
func negate(word uint64, signs byte) uint64 {
	ones := spread(signs)
	return word ^ ones*0xff + ones
}

func fill(scales []float32, scale float32) {
	for i := range scales {
		scales[i] = scale
	}
}
