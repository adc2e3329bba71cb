package model

import (
	"slices"

	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// patching is what the host does before, between and after a projector's programs.
type patching struct {
	// patch is the side of a patch in pixels, and merges that of a block in patches.
	patch, merges   int
	mean, deviation [3]float32
	// numbered gives each patch its number as the base of its position, and not zero.
	numbered bool
	// class puts a blank row before the patches, and drops its result.
	class bool
	// learned, unless nil, makes the tower's second input for a grid of patches.
	learned func(positions []op.Position, rows, columns int) []float32
	merging merging
	newline []float32
	// prepare, unless nil, finishes weights that would slow the start. It may be called again.
	prepare func()
}

// A merging says how the rows of a block of patches become one.
type merging int

const (
	concatenated merging = iota
	interleaved          // channel by channel
	averaged
)

// A RunFunc computes the outputs of a pass for one view. Only the tower has positions.
type RunFunc func(pass Pass, positions []op.Position, in [][]float32) ([][]float32, error)

// Encode returns the input of the language model for each row of the layout's parts.
func (p *Projector) Encode(l Layout, views []*picture.RGB, run RunFunc) ([]float32, error) {
	if p.prepare != nil {
		p.prepare()
	}
	var fed []float32
	for _, view := range views {
		results, err := p.encodeView(view, run)
		if err != nil {
			return nil, err
		}
		first := 0
		if p.class {
			first = p.rowWidth
		}
		for at := first; at < len(results[0]); at += p.rowWidth {
			fed = append(fed, 1)
			for _, rows := range results {
				fed = append(fed, rows[at:at+p.rowWidth]...)
			}
		}
	}
	if l.order == nil {
		return fed, nil
	}
	var ordered []float32
	for _, row := range l.order {
		if row < 0 {
			ordered = append(append(ordered, 1), p.newline...)
		} else {
			ordered = append(ordered, fed[row*p.fedWidth():][:p.fedWidth()]...)
		}
	}
	return ordered, nil
}

func (p *Projector) encodeView(view *picture.RGB, run RunFunc) ([][]float32, error) {
	rows, columns := view.Height/p.patch, view.Width/p.patch
	positions := p.positions(rows, columns)
	in := [][]float32{p.cut(view, positions)}
	if p.learned != nil {
		in = append(in, p.learned(positions, rows, columns))
	}
	results, err := run(p.Tower, positions, in)
	if err != nil || p.Head.Program == nil {
		return results, err
	}
	for i, v := range p.Tower.Program.Outputs {
		results[i] = p.mergeRows(results[i], v.Width)
	}
	return run(p.Head, nil, results)
}

// positions lists the patches block by block, so that those which merge are
// neighbours. Attention without a mask does not depend on their order.
func (p *patching) positions(rows, columns int) (list []op.Position) {
	if p.class {
		list = append(list, op.Position{})
	}
	first, n := len(list), p.merges
	for i := range rows * columns {
		block, within := i/(n*n), i%(n*n)
		row, column := block/(columns/n)*n+within/n, block%(columns/n)*n+within%n
		position := op.Position{Row: int32(row), Column: int32(column)}
		if p.numbered {
			position.Base = int32(first + row*columns + column)
		}
		list = append(list, position)
	}
	return list
}

// cut returns the normalized pixels of each patch, in the shape [channel][y][x].
func (p *patching) cut(view *picture.RGB, positions []op.Position) []float32 {
	var levels [3][256]float32
	for channel := range levels {
		for level := range levels[channel] {
			levels[channel][level] = (float32(level)/255 - p.mean[channel]) / p.deviation[channel]
		}
	}
	area := p.patch * p.patch
	pixels := make([]float32, len(positions)*3*area)
	for i, at := range positions {
		if i == 0 && p.class {
			continue
		}
		patch := pixels[i*3*area:]
		for y := range p.patch {
			line := view.Pix[3*((int(at.Row)*p.patch+y)*view.Width+int(at.Column)*p.patch):]
			for j, level := range line[:3*p.patch] {
				patch[j%3*area+y*p.patch+j/3] = levels[j%3][level]
			}
		}
	}
	return pixels
}

func (p *patching) mergeRows(rows []float32, width int) []float32 {
	n := p.merges * p.merges
	switch p.merging {
	case interleaved:
		for block := range slices.Chunk(rows, n*width) {
			for i, x := range slices.Clone(block) {
				block[i%width*n+i/width] = x
			}
		}
	case averaged:
		means := make([]float32, len(rows)/n)
		for row := range len(rows) / width {
			mean := means[row/n*width:]
			for i, x := range rows[row*width:][:width] {
				mean[i] += x / float32(n)
			}
		}
		return means
	}
	return rows
}
