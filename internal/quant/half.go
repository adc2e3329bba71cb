package quant

import (
	"encoding/binary"
	"math"
)

const (
	floatInfinity = 0x7f800000
	halfInfinity  = 0x7c00
	// exponentShift is the difference of the two formats' biases, in place.
	exponentShift = (127 - 15) << 23
)

// FromHalf widens an IEEE 754 binary16 number.
func FromHalf(h uint16) float32 {
	sign := uint32(h&0x8000) << 16
	magnitude := uint32(h & 0x7fff)
	switch {
	case magnitude >= halfInfinity:
		return math.Float32frombits(sign | floatInfinity | magnitude<<13)
	case magnitude < 0x400: // Subnormal: a count of 2^-24.
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<13 + exponentShift))
}

// ToHalf rounds to the nearest IEEE 754 binary16 number, ties to even.
func ToHalf(f float32) uint16 {
	bits := math.Float32bits(f)
	sign := uint16(bits>>16) & 0x8000
	magnitude := bits & 0x7fffffff
	switch {
	case magnitude > floatInfinity:
		return sign | 0x7e00
	case magnitude >= (127+16)<<23:
		return sign | halfInfinity
	case magnitude < (127-14)<<23:
		// Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the
		// addition does the rounding.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	return sign | uint16((magnitude-exponentShift+0xfff+magnitude>>13&1)>>13)
}

// toBrain rounds to the nearest bfloat16, ties to even.
func toBrain(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > floatInfinity {
		return uint16(bits>>16) | 0x40 // Truncation could turn a NaN into infinity.
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

func readHalf(b []byte) float32 { return FromHalf(binary.LittleEndian.Uint16(b)) }

func putHalf(b []byte, f float32) { binary.LittleEndian.PutUint16(b, ToHalf(f)) }
