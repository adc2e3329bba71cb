package model

import (
	"fmt"
	"slices"

	"mkbundle/runtime/internal/op"
)

// A projection is a matrix, with the factor on its product and the bias that a file may give it.
type projection struct {
	name    string
	weights *op.Matrix
	scale   float32
	bias    []float32
	coarse  bool // op.MatMul's
}

// A part names some rows of a fused matrix, by the tensor that holds them in other files.
type part struct {
	name string
	rows int
}

func (s scope) projection(name string, rows, cols int) projection {
	p := projection{name: name, weights: s.matrix(name+".weight", cols, rows), scale: 1}
	p.bias = s.optionalFloats(name+".bias", p.weights.Rows)
	if scale := s.optionalFloats(name+".scale", 1); scale != nil {
		if p.scale = scale[0]; p.scale == 0 {
			s.b.fail("tensor %s%s.scale is zero", s.prefix, name)
		}
	}
	return p
}

// cut returns the part of a projection that begins at a row. It shares the weights.
func (p projection) cut(first int, part part) projection {
	if p.name = part.name; p.weights.Data == nil { // The build has failed, or only lists tensors.
		p.weights = &op.Matrix{Rows: part.rows}
		return p
	}
	weights := p.weights.Range(first, part.rows)
	weights.Name = fmt.Sprintf("%s[%d:%d]", weights.Name, first, first+part.rows)
	if p.weights = &weights; p.bias != nil {
		p.bias = p.bias[first : first+part.rows]
	}
	return p
}

// projections finds the parts one after another in a fused matrix, or else each
// in its own. Either way they are separate products, which a backend may join.
func (s scope) projections(fused string, cols int, parts ...part) []projection {
	var list []projection
	if !s.has(fused + ".weight") {
		for _, part := range parts {
			list = append(list, s.projection(part.name, part.rows, cols))
		}
		return list
	}
	rows := 0
	for _, part := range parts {
		rows += part.rows
	}
	whole, first := s.projection(fused, rows, cols), 0
	for _, part := range parts {
		p := whole.cut(first, part)
		if p.bias == nil {
			p.bias = s.optionalFloats(part.name+".bias", part.rows)
		}
		list, first = append(list, p), first+part.rows
	}
	return list
}

func (s scope) project(x op.Value, p projection) op.Value {
	// The op adds its bias before the scale, where the file means it to come after.
	bias := slices.Clone(p.bias)
	for i := range bias {
		bias[i] /= p.scale
	}
	return s.scaled(s.record(p.name, &op.MatMul{Weights: p.weights, Bias: bias, Coarse: p.coarse}, p.weights.Rows, x), float64(p.scale))
}

func (s scope) linear(x op.Value, name string, width int) op.Value {
	return s.project(x, s.projection(name, width, x.Width))
}

// pair multiplies x by two matrices that may be fused.
func (s scope) pair(x op.Value, fused string, first, second part) (op.Value, op.Value) {
	p := s.projections(fused, x.Width, first, second)
	return s.project(x, p[0]), s.project(x, p[1])
}

// triple is pair for three.
func (s scope) triple(x op.Value, fused string, first, second, third part) (op.Value, op.Value, op.Value) {
	p := s.projections(fused, x.Width, first, second, third)
	return s.project(x, p[0]), s.project(x, p[1]), s.project(x, p[2])
}

// headLinear maps each attention head of x to that width, by a matrix of its own.
func (s scope) headLinear(x op.Value, name string, width int) op.Value {
	f := &op.HeadMatMul{Weights: s.matrix(name+".weight", x.Width/s.heads, width, s.heads), Heads: s.heads}
	return s.record(name, f, s.heads*width, x)
}
