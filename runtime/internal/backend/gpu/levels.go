package gpu

import (
	"runtime"
	"sync"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// levelsFormat is LEVELS of kernels/cuda/weights.cuh. It holds any type with at
// most 16 different codes exactly, in 6 bits a weight, so rare types need no
// kernels of their own.
const levelsFormat quant.Type = 63

const (
	tableLevels    = 16
	levelSlabBytes = 16 + pairBytes
)

// magnitudesOf returns the codes that quant.Unpack gives for a type in
// levelsFormat, without their signs.
func magnitudesOf(t quant.Type) []int8 {
	switch t {
	case quant.NVFP4:
		return []int8{0, 1, 2, 3, 4, 6, 8, 12}
	case quant.IQ3_S:
		return []int8{1, 3, 5, 7, 9, 11, 13, 15}
	case quant.IQ3_XXS:
		return []int8{4, 12, 20, 28, 36, 44, 52, 62}
	case quant.IQ2_S, quant.IQ2_XS, quant.IQ2_XXS:
		return []int8{8, 25, 43}
	case quant.IQ1_S, quant.IQ1_M:
		return []int8{1, 7, 9}
	case quant.TQ1_0, quant.TQ2_0, quant.Q1_0, quant.Q2_0:
		return []int8{0, 1, 2}
	}
	return nil
}

// layOutLevels writes the tiles of a matrix. Unlike repacking this takes the
// host's time, so all its cores share the work.
func layOutLevels(tiles []byte, m *op.Matrix) {
	var table [tableLevels]byte
	var indexOf [256]byte
	for i, magnitude := range magnitudesOf(m.Type) {
		table[2*i], table[2*i+1] = byte(magnitude), byte(-magnitude)
		indexOf[table[2*i]], indexOf[table[2*i+1]] = byte(2*i), byte(2*i+1)
	}
	size, workers := int(tileBytes(m)), runtime.GOMAXPROCS(0)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			codes, scales := make([]int8, m.Cols), make([]float32, m.Cols/quant.GroupValues)
			for first := worker * tileRows; first < m.Rows; first += workers * tileRows {
				tile := tiles[first/tileRows*size:][:size]
				clear(tile)
				copy(tile[size-tableLevels:], table[:])
				for row := range min(tileRows, m.Rows-first) {
					quant.Unpack(m.Type, codes, scales, nil, m.Row(first+row))
					layOutRow(tile, row, codes, scales, &indexOf)
				}
			}
		})
	}
	group.Wait()
}

func layOutRow(tile []byte, row int, codes []int8, scales []float32, indexOf *[256]byte) {
	slabs := len(codes) / 32
	indices, pairs := view[[16]byte](tile), view[[2]float32](tile[16*tileRows*slabs:])
	for slab := range slabs {
		from, to := (*[32]int8)(codes[32*slab:]), &indices[slab*tileRows+row]
		for i := range to {
			to[i] = indexOf[byte(from[i])] | indexOf[byte(from[16+i])]<<4
		}
		pairs[slab*tileRows+row] = [2]float32(scales[2*slab:])
	}
}
