package quant

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
)

// Random fills dst, a whole number of blocks of a supported type, with weights
// of mean zero and about the given standard deviation. Codes and sub-scales
// take every bit pattern, also those that no quantizer would choose, and each
// block has its own scale.
func Random(t Type, rng *rand.Rand, dst []byte, deviation float32) {
	if !t.Supported() || len(dst)%t.BlockBytes() != 0 {
		panic(fmt.Sprintf("quant: cannot fill %d bytes with %s", len(dst), t))
	}
	if t.BlockValues() == 1 {
		randomFloats(t, rng, dst, deviation)
		return
	}
	randomBytes(rng, dst)
	shape := blockShapes[t]
	for size := t.BlockBytes(); len(dst) > 0; dst = dst[size:] {
		bits := rng.Uint64()
		scale := deviation / shape.spread * jitter(bits, 0.5)
		switch {
		case shape.offset != 0:
			putHalf(dst[2:], scale*shape.offset*jitter(bits>>16, 0.125))
		case bits>>63 != 0:
			scale = -scale // Signed codes are lopsided; a random sign centres them.
		}
		putHalf(dst[shape.scaleAt:], scale)
	}
}

// blockShapes describes the weights of a block of random bytes with scale 1.
var blockShapes = [...]struct {
	scaleAt int     // where the f16 scale is
	spread  float32 // the standard deviation
	offset  float32 // the second f16 that makes the mean zero, if the type has one
}{
	Q4_0: {0, 4.64, 0},
	Q4_1: {0, 4.61, -7.5},
	Q5_0: {0, 9.25, 0},
	Q5_1: {0, 9.23, -15.5},
	Q8_0: {0, 73.9, 0},
	Q4_K: {0, 258, 7.5},
	Q5_K: {0, 527, 15.5},
	Q6_K: {208, 1366, 0},
}

// jitter maps the low 16 bits evenly to an interval of the given width around 1.
func jitter(bits uint64, width float32) float32 {
	return 1 + float32(int16(bits))*0x1p-16*width
}

func randomBytes(rng *rand.Rand, dst []byte) {
	for ; len(dst) >= 8; dst = dst[8:] {
		binary.LittleEndian.PutUint64(dst, rng.Uint64())
	}
	for i := range dst {
		dst[i] = byte(rng.Uint32())
	}
}

func randomFloats(t Type, rng *rand.Rand, dst []byte, deviation float32) {
	// An even spread over (-a, a) has the deviation a/sqrt(3).
	step := deviation * float32(math.Sqrt(3)) * 0x1p-31
	encode := blockEncoder(t)
	var buffer [256]float32
	for len(dst) > 0 {
		values := buffer[:min(len(buffer), len(dst)/t.BlockBytes())]
		for i := range values {
			values[i] = float32(int32(rng.Uint32())) * step
		}
		encode(dst, values)
		dst = dst[t.RowBytes(len(values)):]
	}
}
