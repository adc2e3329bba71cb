package quant

import "math"

// fromByteFloat widens an E4M3 number, which has one NaN and no infinity.
func fromByteFloat(b byte) float32 {
	if b&0x7f == 0x7f {
		return float32(math.NaN())
	}
	// In a half's place, the exponent's bias is 8 too large.
	return FromHalf(uint16(b&0x80)<<8|uint16(b&0x7f)<<7) * 256
}

// toByteFloat rounds to a near E4M3 number, and saturates.
func toByteFloat(f float32) byte {
	half := ToHalf(f / 256)
	return byte(half>>8)&0x80 | byte(min((half&0x7fff+0x40)>>7, 0x7e))
}

// fromPowerScale reads MXFP4's scale, a bare exponent. It is halved because the
// codebook is doubled.
func fromPowerScale(b byte) float32 {
	if b < 2 {
		return math.Float32frombits(1 << 21 << b)
	}
	return math.Float32frombits(uint32(b-1) << 23)
}

// fromByteScale reads NVFP4's scale, an E4M3 without a sign, halved likewise.
// The NaN counts as zero.
func fromByteScale(b byte) float32 {
	if b == 0x7f {
		return 0
	}
	return FromHalf(uint16(b&0x7f)<<7) * 128
}
