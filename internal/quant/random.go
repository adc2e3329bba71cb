package quant

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"sort"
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
	if t == MXFP4 || t == NVFP4 {
		randomByteScales(t, rng, dst, deviation)
		return
	}
	shape := blockShapes[t]
	for size := t.BlockBytes(); len(dst) > 0; dst = dst[size:] {
		bits := rng.Uint64()
		scale := deviation / shape.spread * jitter(bits, 0.5)
		switch {
		case shape.offset != 0:
			putHalf(dst[shape.scaleAt+2:], scale*shape.offset*jitter(bits>>16, 0.125))
		case bits>>63 != 0:
			scale = -scale // Signed codes are lopsided; a random sign centres them.
		}
		if t != IQ1_M {
			putHalf(dst[shape.scaleAt:], scale)
			continue
		}
		for i, half := 1, ToHalf(scale); i < 8; i, half = i+2, half>>4 {
			dst[shape.scaleAt+i] = dst[shape.scaleAt+i]&15 | byte(half<<4)
		}
	}
}

// blockShapes describes the weights of a block of random bytes with scale 1.
var blockShapes = [...]struct {
	scaleAt int     // where the f16 scale is
	spread  float32 // the standard deviation
	offset  float32 // the second f16 that makes the mean zero, if the type has one
}{
	Q4_0:    {0, 4.64, 0},
	Q4_1:    {0, 4.61, -7.5},
	Q5_0:    {0, 9.25, 0},
	Q5_1:    {0, 9.23, -15.5},
	Q8_0:    {0, 73.9, 0},
	Q4_K:    {0, 258, 7.5},
	Q5_K:    {0, 527, 15.5},
	Q6_K:    {208, 1366, 0},
	Q2_K:    {80, 13.9, 1.5},
	Q3_K:    {108, 43.3, 0},
	IQ4_NL:  {0, 67.6, 0},
	IQ4_XS:  {0, 1249, 0},
	IQ3_S:   {0, 143, 0},
	IQ3_XXS: {0, 144, 0},
	IQ2_S:   {0, 55, 0},
	IQ2_XS:  {0, 55, 0},
	IQ2_XXS: {0, 52, 0},
	IQ1_S:   {0, 7.3, 0},
	IQ1_M:   {48, 7.3, 0},
	TQ1_0:   {52, 0.818, 0},
	TQ2_0:   {64, 1.225, 0},
	Q1_0:    {0, 1, 0},
	Q2_0:    {0, 1.225, 0},
}

// randomByteScales sets the one-byte scales of MXFP4 or NVFP4 blocks. They are
// so coarse that only a mixture of neighbours has the asked variance.
func randomByteScales(t Type, rng *rand.Rand, dst []byte, deviation float32) {
	const codeSpread = 5.85
	scaleOf, largest, perBlock := fromPowerScale, 254, 1
	if t == NVFP4 {
		scaleOf, largest, perBlock = fromByteScale, 126, 4
	}
	var choices [64]byte
	for i := range choices {
		want := deviation / codeSpread * jitter(uint64(i)<<10, 0.5)
		code := sort.Search(largest-1, func(code int) bool { return scaleOf(byte(code+1)) > want })
		low, high := scaleOf(byte(code))/want, scaleOf(byte(code+1))/want
		// 39/64 is near the golden ratio, which spreads the thresholds evenly.
		if threshold := (float32(i*39%64) + 0.5) / 64; threshold*(high*high-low*low) < 1-low*low {
			code++
		}
		choices[i] = byte(code)
	}
	for size := t.BlockBytes(); len(dst) > 0; dst = dst[size:] {
		for i := range perBlock {
			dst[i] = choices[rng.Uint32()%64]
		}
	}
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
