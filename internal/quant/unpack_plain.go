package quant

// The types with one scale for a block and evenly spaced codes.

// Q4_0: f16 scale, then 16 bytes. Byte i holds weight i in its low nibble and
// weight i+16 in its high one, as in the next three types.
func unpackQ40(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	for i := 0; i < 16; i += 8 {
		nibbles := load(block, 2+i)
		store(codes, i, minus(nibbles&(15*each), 8))
		store(codes, 16+i, minus(nibbles>>4&(15*each), 8))
	}
}

// Q4_1: f16 scale, f16 offset, 16 bytes of nibbles.
func unpackQ41(codes []byte, scales, offsets []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	fill(offsets[:2], readHalf(block[2:]))
	for i := 0; i < 16; i += 8 {
		nibbles := load(block, 4+i)
		store(codes, i, nibbles&(15*each))
		store(codes, 16+i, nibbles>>4&(15*each))
	}
}

// Q5_0: f16 scale, 32 fifth bits, 16 bytes of nibbles.
func unpackQ50(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	fiveBitCodes(codes, block[2:], 16)
}

// Q5_1: f16 scale, f16 offset, 32 fifth bits, 16 bytes of nibbles.
func unpackQ51(codes []byte, scales, offsets []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	fill(offsets[:2], readHalf(block[2:]))
	fiveBitCodes(codes, block[4:], 0)
}

func fiveBitCodes(codes, bitsAndNibbles []byte, bias uint64) {
	for i := range 2 {
		nibbles := load(bitsAndNibbles, 4+8*i)
		store(codes, 8*i, minus(nibbles&(15*each)|spread(bitsAndNibbles[i])<<4, bias))
		store(codes, 16+8*i, minus(nibbles>>4&(15*each)|spread(bitsAndNibbles[2+i])<<4, bias))
	}
}

// Q8_0: f16 scale, 32 signed bytes.
func unpackQ80(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:2], readHalf(block))
	*(*[32]byte)(codes) = [32]byte(block[2:])
}

// Q1_0: f16 scale, 128 bits: set for 1, clear for -1.
func unpackQ10(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:8], readHalf(block))
	for i, bits := range block[2:18] {
		store(codes, 8*i, negate(each, ^bits))
	}
}

// Q2_0: f16 scale, 64 bit pairs in order, for -1 to 2.
func unpackQ20(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:4], readHalf(block))
	for i := range 8 {
		pairs := uint64(block[2+2*i]) | uint64(block[3+2*i])<<32
		pairs |= pairs << 12
		store(codes, 8*i, minus((pairs|pairs<<6)&(3*each), 1))
	}
}

// TQ2_0: 64 bytes of bit pairs for -1 to 2, laid out as in Q2_K, f16 scale.
func unpackTQ20(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:16], readHalf(block[64:]))
	for i := 0; i < 256; i += 8 {
		store(codes, i, minus(bitPairs(block, i), 1))
	}
}

// TQ1_0: runs of 32, 16 and 4 bytes, f16 scale. A byte is a fraction of 256
// whose first five ternary digits, or four in the last run, are codes; the
// first digits of a run come first.
func unpackTQ10(codes []byte, scales, _ []float32, block []byte) {
	fill(scales[:16], readHalf(block[52:]))
	ternaryDigits(codes[:160], block[:32])
	ternaryDigits(codes[160:240], block[32:48])
	ternaryDigits(codes[240:256], block[48:52])
}

func ternaryDigits(codes, run []byte) {
	for i, fraction := range run {
		for at := i; at < len(codes); at += len(run) {
			tripled := 3 * uint(fraction)
			codes[at], fraction = byte(tripled>>8)-1, byte(tripled)
		}
	}
}
