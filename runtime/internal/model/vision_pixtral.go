package model

import (
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// pixtral is the encoder of Pixtral and Mistral 3. The decoder reads a picture as lines of text.
func pixtral(e *encoder) {
	const lineEnd, end = "[IMG_BREAK]", "[IMG_END]"
	e.decoders = []string{"llama", "mistral3"}
	e.Prompting = Prompting{Placeholder: "[IMG]", Filler: "[IMG]", Markers: []string{lineEnd, end}}
	e.merges = e.pixels("spatial_merge_size", 1)
	longest, unit := e.pixels("preproc_image_size", e.side), e.patch*e.merges
	whole := ceilDiv(longest, unit) * ceilDiv(longest, unit)
	most := e.budget(whole, whole)
	e.Lay = func(width, height int) Layout {
		columns, rows := pixtralGrid(width, height, longest, unit)
		for edge := (longest - 1) / unit * unit; rows*columns > most; edge -= unit {
			columns, rows = pixtralGrid(width, height, edge, unit)
		}
		parts := []Part{{Rows: columns}}
		for range rows - 1 {
			parts = append(parts, Part{Text: lineEnd, Rows: columns})
		}
		return oneView(columns*unit, rows*unit, picture.Bicubic, append(parts, Part{Text: end})...)
	}

	// Rows take the even frequencies, and columns the odd ones.
	var freqs [2][]float64
	for i, freq := range e.frequencies(10000, e.headWidth, e.headWidth) {
		freqs[i%2] = append(freqs[i%2], freq)
	}
	rope := overGrid(newRope(adjacentPairs, e.headWidth, append(freqs[0], freqs[1]...), 1), len(freqs[0]), op.ByRow, op.ByColumn)
	x := e.norm(e.embedPatches(e.patches(), "v.patch_embd.weight", nil), "v.pre_ln")
	for l := range e.layers() {
		q, k, v := l.qkv(l.norm(x, "ln1"))
		a := e.attendAll(l, inverseRoot(l.headWidth), l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_out", x.Width))
		x = l.add(x, l.feedForward(l.norm(x, "ln2"), e.activation().Activation))
	}
	if e.merges > 1 || e.has("mm.patch_merger.weight") {
		x = e.linear(e.merge(interleaved, e.norm(x, "mm.input_norm"))[0], "mm.patch_merger", e.width)
	}
	delete(e.unused, "v.token_embd.img_break") // a copy of the decoder's own
	e.results(e.mlp(x, "mm.1", "mm.2"))
}

// pixtralGrid shrinks a picture's long side to edge, if it is longer, and rounds up to whole blocks.
func pixtralGrid(width, height, edge, unit int) (columns, rows int) {
	ratio := max(1, float64(max(width, height))/float64(edge))
	fit := func(length int) int { return max(1, ceilDiv(int(float64(length)/ratio), unit)) }
	return fit(width), fit(height)
}
