package quant

import (
	"slices"
	"sync"
)

// Codebook returns a copy of the type's table, entry after entry, and the number
// of values in an entry; or nil and 0 if the type has none.
//
//	IQ4_NL, IQ4_XS          16 x 1
//	MXFP4, NVFP4            16 x 1, twice the E2M1 numbers
//	IQ3_XXS, IQ3_S          256 and 512 x 4 magnitudes
//	IQ2_XXS, IQ2_XS, IQ2_S  256, 512 and 1024 x 8 magnitudes
//	IQ1_S, IQ1_M            2048 x 8 of -1, 0 and 1
func Codebook(t Type) (values []int8, width int) {
	switch t {
	case IQ4_NL, IQ4_XS:
		return slices.Clone(levelsIQ4[:]), 1
	case MXFP4, NVFP4:
		return slices.Clone(levelsFP4[:]), 1
	case IQ3_XXS:
		return packedIQ3XXS.values()
	case IQ3_S:
		return packedIQ3S.values()
	case IQ2_XXS:
		return packedIQ2XXS.values()
	case IQ2_XS:
		return packedIQ2XS.values()
	case IQ2_S:
		return packedIQ2S.values()
	case IQ1_S, IQ1_M:
		return packedIQ1.values()
	}
	return nil, 0
}

// packedGrid is a codebook whose entries take 16 bits: width equal fields,
// lowest first, that each choose a level.
type packedGrid struct {
	width   int
	levels  []int8
	entries []uint16
}

func (g *packedGrid) values() (values []int8, width int) {
	fieldBits := 16 / g.width
	values = make([]int8, 0, len(g.entries)*g.width)
	for _, entry := range g.entries {
		for i := range g.width {
			values = append(values, g.levels[entry>>(i*fieldBits)&(1<<fieldBits-1)])
		}
	}
	return values, g.width
}

// words returns each entry with a value in each byte.
func (g *packedGrid) words() []uint64 {
	values, width := g.values()
	words := make([]uint64, len(g.entries))
	for i, value := range values {
		words[i/width] |= uint64(byte(value)) << (i % width * 8)
	}
	return words
}

var (
	gridIQ3XXS = sync.OnceValue(packedIQ3XXS.words)
	gridIQ3S   = sync.OnceValue(packedIQ3S.words)
	gridIQ2XXS = sync.OnceValue(packedIQ2XXS.words)
	gridIQ2XS  = sync.OnceValue(packedIQ2XS.words)
	gridIQ2S   = sync.OnceValue(packedIQ2S.words)
	gridIQ1    = sync.OnceValue(packedIQ1.words)
)
