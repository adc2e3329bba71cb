package quant

import "slices"

// The encoders of the K types, whose layouts unpack_k.go gives. Each fits a
// scale to every group, rounds those to small multiples of one for the block,
// and then picks the codes again for the scales as stored.

func encodeQ4K(block []byte, src []float32) {
	var codes [256]byte
	encodeGroups(block, &codes, src, affineSearch{top: 15, from: -1, steps: 20})
	packGroupNibbles(block[16:144], &codes)
}

func encodeQ5K(block []byte, src []float32) {
	var codes [256]byte
	encodeGroups(block, &codes, src, affineSearch{top: 31, from: -0.5, steps: 15})
	clear(block[16:48])
	for i, code := range codes {
		block[16+i&31] |= code >> 4 << (i >> 5)
	}
	packGroupNibbles(block[48:176], &codes)
}

func packGroupNibbles(packed []byte, codes *[256]byte) {
	for i := range 128 {
		low := i>>5<<6 | i&31
		packed[i] = codes[low]&15 | codes[low+32]<<4
	}
}

// encodeGroups writes the 16 bytes of scales that start a Q4_K or Q5_K block.
func encodeGroups(block []byte, codes *[256]byte, src []float32, search affineSearch) {
	var scales, minimums [8]float32
	for group := range 8 {
		scales[group], minimums[group] = search.fit((*[32]byte)(codes[32*group:]), (*[32]float32)(src[32*group:]))
	}
	subScales, subMinimums := sixBits(block, scales), sixBits(block[2:], minimums)
	packed := block[4:16]
	for group := range 4 {
		packed[group] = subScales[group] | subScales[group+4]>>4<<6
		packed[group+4] = subMinimums[group] | subMinimums[group+4]>>4<<6
		packed[group+8] = subScales[group+4]&15 | subMinimums[group+4]<<4
	}
	for group := range 8 {
		scale := readHalf(block) * float32(subScales[group])
		if scale == 0 {
			continue
		}
		minimum := float32(readHalf(block[2:]) * float32(subMinimums[group]))
		for i := 32 * group; i < 32*group+32; i++ {
			codes[i] = byte(clamp(nearest((src[i]+minimum)/scale), 0, search.top))
		}
	}
}

// sixBits stores a unit as a half, and returns the values as multiples of it.
func sixBits(half []byte, values [8]float32) (multiples [8]byte) {
	var largest float32
	if found := slices.Max(values[:]); found > 0 {
		largest = found
		for i, value := range values {
			multiples[i] = min(63, byte(nearest(63/largest*value)))
		}
	}
	putHalf(half, largest/63)
	return multiples
}

func encodeQ6K(block []byte, src []float32) {
	var codes [256]byte
	var scales [16]float32
	for group := range scales {
		scales[group] = fitSymmetric((*[16]byte)(codes[16*group:]), (*[16]float32)(src[16*group:]))
	}
	clear(block)
	largest := extreme(scales[:])
	if magnitude(largest) < negligible {
		return
	}
	inverse := -128 / largest
	putHalf(block[208:], 1/inverse)
	for group := range scales {
		subScale := min(127, nearest(inverse*scales[group]))
		block[192+group] = byte(subScale)
		if scale := readHalf(block[208:]) * float32(subScale); scale != 0 {
			for i := 16 * group; i < 16*group+16; i++ {
				codes[i] = byte(clamp(nearest(src[i]/scale), -32, 31) + 32)
			}
		}
	}
	for i, code := range codes {
		block[i>>7<<6|i&63] |= code & 15 << (i >> 4 & 4)
		block[128+(i>>7<<5|i&31)] |= code >> 4 << (i >> 4 & 6)
	}
}
