package model

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// llava is CLIP without its last layer, which the file leaves out. LLaVA 1.5 pads a
// picture to a square. 1.6 stretches it to one, and adds tiles in a shape that suits it.
func llava(e *encoder) {
	e.decoders = []string{"llama", "phi3", "qwen2"}
	e.Prompting = Prompting{Placeholder: "<image>", Filler: "<image>"}
	tokens := e.square()
	e.Tower.Rows, e.numbered, e.class = tokens+1, true, true
	class := e.floats("v.class_embd", e.width)
	e.learned = func(positions []op.Position, _, _ int) []float32 {
		return slices.Concat(class, make([]float32, (len(positions)-1)*len(class)))
	}
	if layers, _ := e.file.Metadata.Ints(e.key("feature_layer")); len(layers) > 0 && !slices.Equal(layers, []int32{int32(e.blocks)}) {
		e.fail("features from the layers %v of %d are not supported", layers, e.blocks)
	}

	x := e.embedPatches(e.patches(), "v.patch_embd.weight", nil)
	x = e.add(x, e.input("v.class_embd", e.width))
	x = e.layerNorm(e.add(x, e.lookUp("v.position_embd", op.ByPosition, e.Tower.Rows, e.width)), "v.pre_ln")
	for l := range e.layers() {
		x = e.vitBlock(l, x, nil)
	}
	e.results(e.mlp(x, "mm.0", "mm.2"))

	e.Lay = func(int, int) Layout {
		return Layout{Parts: []Part{{Rows: tokens}}, Views: func(m *picture.RGB) []*picture.RGB { return llavaSquare(e, m) }}
	}
	if shapes, _ := e.file.Metadata.Ints(e.key("image_grid_pinpoints")); len(shapes) > 0 {
		llavaNext(e, shapes)
	}
}

func llavaSquare(e *encoder, m *picture.RGB) []*picture.RGB {
	if long := max(m.Width, m.Height); long > maxSide { // Or a panorama's square could take gigabytes.
		m = m.Resize(max(1, m.Width*maxSide/long), max(1, m.Height*maxSide/long), picture.Bicubic)
	}
	side, mean := max(m.Width, m.Height), [3]byte{byte(e.mean[0] * 255), byte(e.mean[1] * 255), byte(e.mean[2] * 255)}
	return []*picture.RGB{centered(m, side, side, mean).Resize(e.side, e.side, picture.Bicubic)}
}

func centered(m *picture.RGB, width, height int, background [3]byte) *picture.RGB {
	canvas := picture.NewRGB(width, height, background)
	canvas.Paste(m, (width-m.Width)/2, (height-m.Height)/2)
	return canvas
}

// llavaNext takes the height and the width of each shape that tiles may cover.
func llavaNext(e *encoder, shapes []int32) {
	if len(shapes)%2 != 0 || slices.ContainsFunc(shapes, func(n int32) bool { return n <= 0 || n > maxSide || int(n)%e.side != 0 }) {
		e.fail("the metadata key %s is not pairs of whole tiles", e.key("image_grid_pinpoints"))
	}
	if e.newline = e.optionalFloats("v.image_newline", e.rowWidth); e.newline == nil {
		e.newline = e.floats("model.image_newline", e.rowWidth)
	}
	e.Lay = func(width, height int) Layout {
		best, mostKept, leastArea := llavaTiles(e, width, height, 0, 0), -1, 0
		for shape := range slices.Chunk(shapes, 2) {
			w, h := int(shape[1]), int(shape[0])
			scale := min(float64(w)/float64(width), float64(h)/float64(height))
			kept := min(int(float64(width)*scale)*int(float64(height)*scale), width*height)
			l := llavaTiles(e, width, height, w, h)
			if (kept > mostKept || kept == mostKept && w*h < leastArea) && (e.maxTokens == 0 || len(l.order) <= e.maxTokens) {
				best, mostKept, leastArea = l, kept, w*h
			}
		}
		return best
	}
}

// llavaTiles lays out the overview, and then the tiles that cover w by h pixels, if any.
// Their rows go line by line across all tiles, without those that show only padding.
func llavaTiles(e *encoder, width, height, w, h int) (l Layout) {
	grid := e.side / e.patch
	for i := range grid * grid {
		l.order = append(l.order, i)
	}
	columns, rows := w/e.side*grid, h/e.side*grid
	left, top := max(0, (columns-width*rows/height)/2), max(0, (rows-height*columns/width)/2)
	for y := top; y < rows-top; y++ {
		for x := left; x < columns-left; x++ {
			tile := 1 + y/grid*(columns/grid) + x/grid
			l.order = append(l.order, (tile*grid+y%grid)*grid+x%grid)
		}
		l.order = append(l.order, -1)
	}
	l.Parts = []Part{{Rows: len(l.order)}}
	l.Views = func(m *picture.RGB) []*picture.RGB {
		views := []*picture.RGB{m.Resize(e.side, e.side, picture.Bicubic)}
		if w == 0 {
			return views
		}
		scale := min(float64(w)/float64(width), float64(h)/float64(height))
		fit := func(length, limit int) int { return min(int(math.Ceil(float64(length)*scale)), limit) }
		return append(views, tiles(centered(m.Resize(fit(width, w), fit(height, h), picture.Bicubic), w, h, [3]byte{}), e.side)...)
	}
	return l
}
