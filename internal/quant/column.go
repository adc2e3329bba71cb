package quant

// A weightFunc returns weight i of a block.
type weightFunc func(block []byte, i int) float32

// singleWeights has the common types of four bits or more. The unpackers describe their layouts.
var singleWeights = map[Type]weightFunc{
	Q4_0: func(b []byte, i int) float32 { return readHalf(b) * float32(blockNibble(b[2:], i)-8) },
	Q4_1: func(b []byte, i int) float32 { return affine(readHalf(b), blockNibble(b[4:], i), readHalf(b[2:])) },
	Q5_0: func(b []byte, i int) float32 { return readHalf(b) * float32(blockFiveBits(b[2:], i)-16) },
	Q5_1: func(b []byte, i int) float32 { return affine(readHalf(b), blockFiveBits(b[4:], i), readHalf(b[2:])) },
	Q8_0: func(b []byte, i int) float32 { return readHalf(b) * float32(int8(b[2+i])) },
	Q4_K: func(b []byte, i int) float32 { return groupWeight(b, i, codeAmong(groupNibbles(b[16:144], i&^7), i)) },
	Q5_K: func(b []byte, i int) float32 {
		return groupWeight(b, i, codeAmong(groupNibbles(b[48:176], i&^7)|topBits(b[16:48], i&^7)<<4, i))
	},
	Q6_K: func(b []byte, i int) float32 {
		return readHalf(b[208:]) * float32(int8(b[192+i>>4])) * float32(codeAmong(sixBitCodes(b, i&^7), i)-32)
	},
}

// HasColumns reports whether DecodeColumn takes the type.
func (t Type) HasColumns() bool { return singleWeights[t] != nil }

// DecodeColumn fills dst with one weight from each of the first rows of src, which have cols weights.
func DecodeColumn(t Type, dst []float32, src []byte, cols, column int) {
	weight, rowBytes, i := singleWeights[t], t.RowBytes(cols), column%t.BlockValues()
	src = src[t.RowBytes(column-i):]
	for row := range dst {
		dst[row] = weight(src[row*rowBytes:], i)
	}
}

func blockNibble(packed []byte, i int) int { return int(packed[i&15] >> (i >> 2 & 4) & 15) }

// blockFiveBits takes four bytes of top bits, and then the nibbles.
func blockFiveBits(packed []byte, i int) int {
	return blockNibble(packed[4:], i) | int(packed[i>>3]>>(i&7)&1)<<4
}

// codeAmong picks weight i's code from the eight that it lies among.
func codeAmong(eight uint64, i int) int { return int(byte(eight >> (i & 7 * 8))) }

func groupWeight(block []byte, i, code int) float32 {
	subScale, subMinimum := groupFactors(block[4:16], i>>5)
	return affine(readHalf(block)*float32(subScale), code, -(readHalf(block[2:]) * float32(subMinimum)))
}

// affine rounds the product first, as Decode does.
func affine(scale float32, code int, offset float32) float32 {
	return float32(scale*float32(code)) + offset
}
