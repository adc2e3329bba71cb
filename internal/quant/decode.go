package quant

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"
)

// Decode fills dst with the first len(dst) weights of src. The type must be
// supported, len(dst) a whole number of blocks and src long enough: callers
// check those when they load a model.
func Decode(t Type, dst []float32, src []byte) {
	if !t.Supported() || len(dst)%t.BlockValues() != 0 || len(src) < t.RowBytes(len(dst)) {
		panic(fmt.Sprintf("quant: cannot decode %d values of %s from %d bytes", len(dst), t, len(src)))
	}
	if decode := floatDecoder(t); decode != nil {
		decode(dst, src)
		return
	}
	part := scratch.Get().(*unpacked)
	defer scratch.Put(part)
	for len(dst) > 0 {
		count := min(len(dst), len(part.codes))
		Unpack(t, part.codes[:count], part.scales[:], part.offsets[:], src)
		for group := range count / GroupValues {
			weights := (*[GroupValues]float32)(dst[group*GroupValues:])
			scale, offset := part.scales[group], part.offsets[group]
			if !t.HasOffsets() {
				offset = math.Float32frombits(1 << 31) // Adding -0 changes nothing, not even a -0.
			}
			for i, code := range (*[GroupValues]int8)(part.codes[group*GroupValues:]) {
				// The conversion keeps compilers from fusing the product and the
				// sum, so that every machine decodes the same bits.
				weights[i] = float32(scale*float32(code)) + offset
			}
		}
		dst, src = dst[count:], src[t.RowBytes(count):]
	}
}

// unpacked holds a whole number of blocks of any type.
type unpacked struct {
	codes           [1024]int8
	scales, offsets [1024 / GroupValues]float32
}

// scratch keeps Decode from allocating.
var scratch = sync.Pool{New: func() any { return new(unpacked) }}

func floatDecoder(t Type) func(dst []float32, src []byte) {
	switch t {
	case F32:
		return decodeF32
	case F16:
		return decodeF16
	case BF16:
		return decodeBF16
	case F8_E4M3:
		return decodeF8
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

func decodeF8(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = fromByteFloat(src[i])
	}
}
