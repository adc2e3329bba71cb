package model

import (
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// anySize accepts whatever number of rows a matrix has.
const anySize = -1

func (s scope) has(name string) bool { return s.b.unused[s.prefix+name] != nil }

// take claims a tensor with the given shape, innermost first, or fails the build and returns nil.
func (s scope) take(name string, shape ...int) *gguf.Tensor {
	name = s.prefix + name
	t := s.b.unused[name]
	delete(s.b.unused, name)
	switch {
	case t == nil:
		s.b.fail("tensor %s is missing", name)
	case !t.Type.Supported():
		s.b.fail("tensor %s has the type %s, which is not supported; these are: %v", name, t.Type, quant.Types())
	case !slices.EqualFunc(t.Shape, shape, func(got, want int) bool { return got == want || want == anySize }):
		s.b.fail("tensor %s has the shape %v, but the metadata calls for %v", name, t.Shape, shape)
	default:
		return t
	}
	return nil
}

// matrix returns a weight in place.
func (s scope) matrix(name string, rows, cols int) *op.Matrix {
	t := s.take(name, cols, rows)
	if t == nil {
		return &op.Matrix{}
	}
	return &op.Matrix{Name: t.Name, Type: t.Type, Rows: t.Shape[1], Cols: cols, Data: t.Data}
}

// vector decodes a small weight, such as a gain or a bias.
func (s scope) vector(name string, length int) []float32 {
	t := s.take(name, length)
	if t == nil {
		return nil
	}
	values := make([]float32, length)
	quant.Decode(t.Type, values, t.Data)
	return values
}
