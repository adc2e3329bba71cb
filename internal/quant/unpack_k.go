package quant

// The K types: blocks of 256 weights in groups with small integer sub-scales.

// bitPairs returns the two-bit fields of weights i to i+7 from 64 bytes. Each 32
// bytes hold four runs of 32 weights, the first in the lowest bits.
func bitPairs(packed []byte, i int) uint64 {
	return load(packed, i>>7<<5|i&31) >> (i >> 4 & 6) & (3 * each)
}

// topBits returns the one-bit fields of weights i to i+7 from 32 bytes, whose
// bit n belongs to the nth run of 32 weights.
func topBits(packed []byte, i int) uint64 {
	return load(packed, i&31) >> (i >> 5 & 7) & each
}

// Q2_K: for each 16 weights a byte with the sub-scale below the sub-minimum,
// 64 bytes of bit pairs, f16 scale, f16 minimum.
func unpackQ2K(codes []byte, scales, offsets []float32, block []byte) {
	scale, minimum := readHalf(block[80:]), readHalf(block[82:])
	for group, factors := range block[:16] {
		scales[group], offsets[group] = scale*float32(factors&15), -(minimum * float32(factors>>4))
	}
	for i := 0; i < 256; i += 8 {
		store(codes, i, bitPairs(block[16:80], i))
	}
}

// Q3_K: 32 bytes of top bits, 64 of bit pairs, then a six-bit sub-scale for each
// 16 weights as 8 bytes of nibbles and 4 of bit pairs, f16 scale.
func unpackQ3K(codes []byte, scales, _ []float32, block []byte) {
	scale := readHalf(block[108:])
	for group := range 16 {
		subScale := block[96+group%8]>>(group/8*4)&15 | block[104+group%4]>>(group/4*2)&3<<4
		scales[group] = scale * float32(int(subScale)-32)
	}
	for i := 0; i < 256; i += 8 {
		store(codes, i, minus(bitPairs(block[32:96], i)|topBits(block, i)<<2, 4))
	}
}

// Q4_K: f16 scale, f16 minimum, 12 bytes of sub-scales and sub-minimums for
// eight groups of 32 weights, 128 bytes of nibbles. Groups 2n and 2n+1 share
// 32 bytes.
func unpackQ4K(codes []byte, scales, offsets []float32, block []byte) {
	groupScales(scales, offsets, block)
	for i := 0; i < 256; i += 8 {
		store(codes, i, groupNibbles(block[16:144], i))
	}
}

// Q5_K: as Q4_K, with 32 bytes of top bits before the nibbles.
func unpackQ5K(codes []byte, scales, offsets []float32, block []byte) {
	groupScales(scales, offsets, block)
	for i := 0; i < 256; i += 8 {
		store(codes, i, groupNibbles(block[48:176], i)|topBits(block[16:48], i)<<4)
	}
}

func groupNibbles(packed []byte, i int) uint64 {
	return load(packed, i>>6<<5|i&31) >> (i >> 3 & 4) & (15 * each)
}

// groupFactors returns a group's six-bit factors in a Q4_K or Q5_K block. The last
// four groups keep their top two bits in the bytes of the first four.
func groupFactors(packed []byte, group int) (subScale, subMinimum byte) {
	if group < 4 {
		return packed[group] & 63, packed[group+4] & 63
	}
	return packed[group+4]&15 | packed[group-4]>>6<<4, packed[group+4]>>4 | packed[group]>>6<<4
}

func groupScales(scales, offsets []float32, block []byte) {
	scale, minimum := readHalf(block), readHalf(block[2:])
	for group := range 8 {
		subScale, subMinimum := groupFactors(block[4:16], group)
		fill(scales[2*group:][:2], scale*float32(subScale))
		fill(offsets[2*group:][:2], -(minimum * float32(subMinimum)))
	}
}

// Q6_K: 128 bytes of nibbles, 64 of top bit pairs, a signed sub-scale for each
// 16 weights, f16 scale. Each 64 bytes of nibbles hold two runs of 64 weights.
func unpackQ6K(codes []byte, scales, _ []float32, block []byte) {
	scale := readHalf(block[208:])
	for group, subScale := range block[192:208] {
		scales[group] = scale * float32(int8(subScale))
	}
	for i := 0; i < 256; i += 8 {
		store(codes, i, minus(sixBitCodes(block, i), 32))
	}
}

func sixBitCodes(block []byte, i int) uint64 {
	return load(block, i>>7<<6|i&63)>>(i>>4&4)&(15*each) | bitPairs(block[128:192], i)<<4
}
