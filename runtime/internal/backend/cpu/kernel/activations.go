package kernel

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A Format is the form in which a product reads its activations.
type Format int

// Floats are read as they are. Shorts have 16 bits, and the others are the 8-bit records of package layout.
const (
	Floats Format = iota
	HalfBlocks
	Blocks
	CoarseBlocks
	Supers
	GradedSupers
	Shorts
	// Formats is the number of formats.
	Formats
)

// FormatFor returns the format of the activations that multiply weights of this type. That is
// the preferred one where it pays: GradedSupers for activations with large values in any place,
// CoarseBlocks where less precision will do, or Shorts in a product that always has many tokens.
func (s *Set) FormatFor(t quant.Type, preferred Format) Format {
	if preferred == Shorts && s.fasterInShorts(t) {
		return Shorts
	}
	if k := s.kernelsFor(t, preferred); k != nil {
		return k.format
	}
	return Floats
}

func (f Format) record() (values, bytes int) {
	switch f {
	case HalfBlocks:
		return layout.HalfBlockValues, layout.HalfBlockBytes
	case Supers:
		return layout.SuperValues, layout.SuperBytes
	case GradedSupers:
		return layout.SuperValues, layout.GradedBytes
	}
	return layout.BlockValues, layout.BlockBytes
}

// RowBytes returns the size of a token's records.
func (f Format) RowBytes(cols int) int {
	if f == Shorts {
		return shortRowBytes(cols)
	}
	values, bytes := f.record()
	return cols / values * bytes
}

// Quantize rounds x into its place among the records of a batch of tokens.
func (s *Set) Quantize(f Format, records []byte, token, tokens int, x []float32) {
	if f == Shorts {
		s.roundShorts(records[token*f.RowBytes(len(x)):], x)
		return
	}
	values, bytes := f.record()
	tile := token - token%layout.TileTokens
	stride, blocks := min(layout.TileTokens, tokens-tile)*bytes, len(x)/values
	records = records[tile*blocks*bytes+(token-tile)*bytes:]
	s.quantize[f](first(records, (blocks-1)*stride+bytes), stride, first(x, blocks*values), blocks)
}
