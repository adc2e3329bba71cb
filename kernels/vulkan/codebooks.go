package vulkan

import (
	"slices"

	"mkbundle/internal/quant"
)

// codebookStride is how many words apart the codebooks are.
const codebookStride = 2048

// codebookTypes has a type for each CODEBOOK of codebook.glsl.
var codebookTypes = []quant.Type{
	quant.IQ1_S, quant.IQ2_XXS, quant.IQ2_XS, quant.IQ2_S, quant.IQ3_XXS, quant.IQ3_S, quant.TQ1_0, quant.IQ4_NL, quant.MXFP4,
}

// Codebooks returns what the shaders expect at launch.codebooks.
func Codebooks() []uint32 {
	words := make([]uint32, len(codebookTypes)*codebookStride)
	for i, t := range codebookTypes {
		copy(words[i*codebookStride:], codebookOf(t))
	}
	return words
}

func codebookOf(t quant.Type) (entries []uint32) {
	word := func(bytes ...int8) (word uint32) {
		for i, b := range bytes {
			word |= uint32(uint8(b)) << (8 * i)
		}
		return word
	}
	switch t {
	case quant.TQ1_0:
		for i := range int8(81) {
			entries = append(entries, word(i%3-1, i/3%3-1, i/9%3-1, i/27-1))
		}
	case quant.IQ4_NL, quant.MXFP4:
		// An entry has the levels of both nibbles of a byte.
		levels, _ := quant.Codebook(t)
		for i := range 256 {
			entries = append(entries, word(levels[i%16], 0, levels[i/16]))
		}
	case quant.IQ3_XXS, quant.IQ3_S:
		values, width := quant.Codebook(t)
		for entry := range slices.Chunk(values, width) {
			entries = append(entries, word(entry...))
		}
	default:
		// The low nibbles select the first four values among three levels, and the high ones the others.
		values, width := quant.Codebook(t)
		levels := slices.Compact(slices.Sorted(slices.Values(values)))
		for entry := range slices.Chunk(values, width) {
			var selectors uint32
			for i, value := range entry {
				selectors |= uint32(slices.Index(levels, value)) << (8*(i%4) + 4*(i/4))
			}
			entries = append(entries, selectors)
		}
	}
	return entries
}
