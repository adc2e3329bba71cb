package model

import (
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// qwen3Vision is the encoder of Qwen3-VL and Qwen3.5, which takes a picture in its own shape.
func qwen3Vision(e *encoder) {
	const start, pad, end = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
	e.decoders = []string{"qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"}
	e.Prompting = Prompting{Placeholder: start + pad + end, Filler: pad, Markers: []string{start, end}}
	e.merges = e.pixels("spatial_merge_size", 2)
	unit := e.patch * e.merges
	most := e.budget(min(1024, e.size("image_max_pixels", maxSize)/(unit*unit)), maxPatches)
	least := min(most, e.size("image_min_pixels", 1<<16)/(unit*unit))
	e.Lay = func(width, height int) Layout {
		columns, rows := qwen3Grid(float64(width)/float64(unit), float64(height)/float64(unit), least, most)
		return oneView(columns*unit, rows*unit, picture.Bicubic, Part{start, rows * columns, columns}, Part{Text: end})
	}

	// A still picture is two equal frames.
	pixels := e.patches()
	first := e.embedPatches(pixels, "v.patch_embd.weight", e.floats("v.patch_embd.bias", e.width))
	x := e.add(first, e.embedPatches(pixels, "v.patch_embd.weight.1", nil))
	grid := e.side / e.patch
	e.learned = interpolation(e.matrix("v.position_embd.weight", e.width, grid*grid), grid)
	x = e.add(x, e.input("v.position_embd", e.width))
	freqs := e.frequencies(10000, e.headWidth/2, e.headWidth)
	rope := overGrid(newRope(halves, e.headWidth, slices.Repeat(freqs, 2), 1), len(freqs), op.ByRow, op.ByColumn)
	var deep []op.Value
	var mergers []string
	for l := range e.layers() {
		x = e.vitBlock(l, x, rope)
		if name := fmt.Sprintf("v.deepstack.%d.", l.layer); e.has(name + "fc1.weight") {
			deep, mergers = append(deep, x), append(mergers, name)
		}
	}
	rows := e.merge(concatenated, slices.Insert(deep, 0, e.layerNorm(x, "v.post_ln"))...)
	rows[0] = e.mlp(rows[0], "mm.0", "mm.2")
	for i, name := range mergers {
		rows[1+i] = e.mlp(e.layerNorm(rows[1+i], name+"norm"), name+"fc1", name+"fc2")
	}
	e.results(rows...)
}

// qwen3Grid rounds a size in blocks, and keeps its area within bounds.
func qwen3Grid(width, height float64, least, most int) (columns, rows int) {
	columns, rows = int(math.RoundToEven(width)), int(math.RoundToEven(height))
	if columns*rows < max(least, 1) {
		growth := math.Sqrt(float64(least) / (width * height))
		columns, rows = int(math.Ceil(width*growth)), int(math.Ceil(height*growth))
	}
	if columns*rows > most {
		shrinkage := math.Sqrt(width * height / float64(most))
		columns, rows = int(width/shrinkage), int(height/shrinkage)
	}
	return min(max(columns, 1), most), min(max(rows, 1), most)
}

// interpolation stretches a square table of positions over a grid, bilinearly and with their corners aligned.
func interpolation(table *op.Matrix, side int) func([]op.Position, int, int) []float32 {
	// locate returns the two entries around a coordinate, and their weights.
	locate := func(at int32, length int) (entries [2]int, weights [2]float32) {
		x := float64(at) * float64(side-1) / float64(max(length-1, 1))
		fraction := float32(x - math.Floor(x))
		return [2]int{int(x), min(int(x)+1, side-1)}, [2]float32{1 - fraction, fraction}
	}
	return func(positions []op.Position, rows, columns int) []float32 {
		all, result := make([]float32, table.Rows*table.Cols), make([]float32, len(positions)*table.Cols)
		quant.Decode(table.Type, all, table.Data)
		for i, at := range positions {
			ys, yWeights := locate(at.Row, rows)
			xs, xWeights := locate(at.Column, columns)
			for corner := range 4 {
				y, x := corner/2, corner%2
				for j, value := range all[(ys[y]*side+xs[x])*table.Cols:][:table.Cols] {
					result[i*table.Cols+j] += yWeights[y] * xWeights[x] * value
				}
			}
		}
		return result
	}
}
