package quant

import (
	"encoding/binary"
	"math/bits"
)

// The types whose stored numbers are indices into a Codebook.

// lookUpNibbles gives the codes of all low nibbles, then of all high ones.
func lookUpNibbles(codes, nibbles []byte, levels *[16]int8) {
	low, high := codes[:len(nibbles)], codes[len(nibbles):][:len(nibbles)]
	for i, pair := range nibbles {
		low[i], high[i] = byte(levels[pair&15]), byte(levels[pair>>4])
	}
}

// IQ4_NL: f16 scale, 16 bytes of nibbles.
func unpackIQ4NL(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	lookUpNibbles(codes, block[2:18], &levelsIQ4)
}

// IQ4_XS: f16 scale, a six-bit sub-scale for each 32 weights as 2 bytes of top
// bit pairs and 4 of nibbles, then 16 bytes of nibbles for each.
func unpackIQ4XS(codes []byte, scales, _ []float32, block []byte) {
	scale, high, low := readHalf(block), uint32(binary.LittleEndian.Uint16(block[2:])), binary.LittleEndian.Uint32(block[4:])
	for group := range 8 {
		fill(scales[2*group:][:2], scale*float32(int(low&15|high&3<<4)-32))
		lookUpNibbles(codes[32*group:], block[8+16*group:][:16], &levelsIQ4)
		low, high = low>>4, high>>2
	}
}

// MXFP4: an exponent byte, 16 bytes of nibbles.
func unpackMXFP4(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:2], fromPowerScale(block[0]))
	lookUpNibbles(codes, block[1:17], &levelsFP4)
}

// NVFP4: a one-byte float scale for each 16 weights, then 8 bytes of nibbles for each.
func unpackNVFP4(codes []byte, scales, _ []float32, block []byte) {
	for group := range 4 {
		scales[group] = fromByteScale(block[group])
		lookUpNibbles(codes[16*group:], block[4+8*group:][:8], &levelsFP4)
	}
}

// evenSigns completes seven sign bits with the one that makes their count even.
func evenSigns(seven uint32) byte {
	return byte(seven&127) | byte(bits.OnesCount32(seven&127)<<7)
}

// nibble returns the ith four bits of packed.
func nibble(packed []byte, i int) byte { return packed[i>>1] >> (i & 1 * 4) & 15 }

// IQ2_XXS: f16 scale, then for each 32 weights four index bytes and 32 bits that
// hold four times seven signs below a sub-scale.
func unpackIQ2XXS(codes []byte, scales, _ []float32, block []byte) {
	scale, grid := readHalf(block), gridIQ2XXS()
	for group := range 8 {
		signs := binary.LittleEndian.Uint32(block[6+8*group:])
		fill(scales[2*group:][:2], scale*float32(2*(signs>>28)+1)*0.125)
		for i, index := range block[2+8*group:][:4] {
			store(codes, 32*group+8*i, negate(grid[index], evenSigns(signs)))
			signs >>= 7
		}
	}
}

// IQ2_XS: f16 scale, for each 8 weights a nine-bit index below seven signs, for
// each 16 a nibble of sub-scale.
func unpackIQ2XS(codes []byte, scales, _ []float32, block []byte) {
	nibbleScales(scales, readHalf(block), block[66:74])
	grid := gridIQ2XS()
	for i := range 32 {
		entry := uint32(binary.LittleEndian.Uint16(block[2+2*i:]))
		store(codes, 8*i, negate(grid[entry&511], evenSigns(entry>>9)))
	}
}

// IQ2_S: f16 scale, 32 index bytes, 32 sign bytes, 8 bytes of the indices' top
// bit pairs, sub-scales as in IQ2_XS.
func unpackIQ2S(codes []byte, scales, _ []float32, block []byte) {
	nibbleScales(scales, readHalf(block), block[74:82])
	grid, high := gridIQ2S(), load(block, 66)
	for i, low := range block[2:34] {
		store(codes, 8*i, negate(grid[uint64(low)|high&3<<8], block[34+i]))
		high >>= 2
	}
}

func nibbleScales(scales []float32, scale float32, packed []byte) {
	for group := range 16 {
		scales[group] = scale * float32(2*nibble(packed, group)+1) * 0.125
	}
}

// IQ3_XXS: f16 scale, an index byte for each 4 weights, then for each 32 weights
// signs and a sub-scale as in IQ2_XXS.
func unpackIQ3XXS(codes []byte, scales, _ []float32, block []byte) {
	scale, grid := readHalf(block), gridIQ3XXS()
	for group := range 8 {
		signs := binary.LittleEndian.Uint32(block[66+4*group:])
		fill(scales[2*group:][:2], scale*float32(2*(signs>>28)+1)*0.25)
		for i := 4 * group; i < 4*group+4; i++ {
			store(codes, 8*i, negate(grid[block[2+2*i]]|grid[block[3+2*i]]<<32, evenSigns(signs)))
			signs >>= 7
		}
	}
}

// IQ3_S: f16 scale, an index byte for each 4 weights, 8 bytes of the indices'
// ninth bits, 32 sign bytes, for each 32 weights a nibble of sub-scale.
func unpackIQ3S(codes []byte, scales, _ []float32, block []byte) {
	scale, grid, high := readHalf(block), gridIQ3S(), load(block, 66)
	for group := range 8 {
		fill(scales[2*group:][:2], scale*float32(2*nibble(block[106:110], group)+1))
	}
	for i, signs := range block[74:106] {
		first, second := uint64(block[2+2*i])|high&1<<8, uint64(block[3+2*i])|high&2<<7
		store(codes, 8*i, negate(grid[first]|grid[second]<<32, signs))
		high >>= 2
	}
}

// nudged returns the codes of an IQ1 entry. A weight is -1, 0 or 1, moved up an
// eighth, or down if down is 1, so the codes count eighths.
func nudged(entry, down uint64) uint64 {
	return (entry<<3&(0xf8*each) ^ 0x80*each + each - down*2*each) ^ 0x80*each
}

// IQ1_S: f16 scale, an index byte for each 8 weights, then for each 32 weights
// 16 bits: four times an index's top three, three of sub-scale, the nudge.
func unpackIQ1S(codes []byte, scales, _ []float32, block []byte) {
	scale, grid := readHalf(block), gridIQ1()
	for group := range 8 {
		high := uint64(binary.LittleEndian.Uint16(block[34+2*group:]))
		fill(scales[2*group:][:2], scale*float32(2*int(high>>12&7)+1)*0.125)
		for i, low := range block[2+4*group:][:4] {
			store(codes, 32*group+8*i, nudged(grid[uint64(low)|high>>(3*i)&7<<8], high>>15))
		}
	}
}

// IQ1_M: for each 8 weights an index byte, then for each a nibble with the
// index's top three bits below the nudge, then for each 64 weights 16 bits: four
// three-bit sub-scales below a quarter of the block's f16 scale.
func unpackIQ1M(codes []byte, scales, _ []float32, block []byte) {
	packed, grid := load(block, 48), gridIQ1()
	scale := FromHalf(uint16(packed>>12&0xf | packed>>24&0xf0 | packed>>36&0xf00 | packed>>48&0xf000))
	for group := range 16 {
		scales[group] = scale * float32(2*int(packed>>(group/4*16+group%4*3)&7)+1) * 0.125
	}
	for i, low := range block[:32] {
		high := uint64(nibble(block[32:48], i))
		store(codes, 8*i, nudged(grid[uint64(low)|high&7<<8], high>>3))
	}
}
