package model

import (
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// anySize accepts whatever number of rows a matrix has.
const anySize = -1

func (s scope) has(name string) bool {
	if s.b.listing != nil {
		return s.b.listing.has(s.prefix + name)
	}
	return s.b.unused[s.prefix+name] != nil
}

// ignore declares that tensors, with their biases and scales, have no bearing on the result.
func (s scope) ignore(names ...string) {
	for _, name := range names {
		for _, suffix := range []string{".weight", ".bias", ".scale"} {
			delete(s.b.unused, s.prefix+name+suffix)
		}
	}
}

// take claims a tensor with the given shape, innermost first, or fails the build and returns nil.
func (s scope) take(name string, shape ...int) *gguf.Tensor {
	name = s.prefix + name
	if s.b.listing != nil && s.b.err == nil {
		return s.b.list(name, shape)
	}
	t := s.b.unused[name]
	delete(s.b.unused, name)
	switch {
	case s.b.err != nil: // The shape may rest on what has failed.
	case t == nil:
		s.b.fail("tensor %s is missing", name)
	case !t.Type.Supported():
		s.b.fail("tensor %s has the type %s, which is not supported; these are: %v", name, t.Type, quant.Types())
	case !slices.EqualFunc(padded(t.Shape), padded(shape), func(got, want int) bool { return got == want || want == anySize }):
		s.b.fail("tensor %s has the shape %v, but the metadata calls for %v", name, t.Shape, shape)
	default:
		return t
	}
	return nil
}

// padded gives a shape all four dimensions, since writers drop the last ones where they are 1.
func padded(shape []int) []int { return slices.Concat(shape, []int{1, 1, 1})[:4] }

// matrix returns a weight in place. All dimensions but the first count as rows.
func (s scope) matrix(name string, shape ...int) *op.Matrix {
	t := s.take(name, shape...)
	if t == nil {
		return &op.Matrix{}
	}
	return &op.Matrix{Name: t.Name, Type: t.Type, Rows: t.Values() / shape[0], Cols: shape[0], Data: t.Data}
}

// floats decodes a small weight, such as a gain or a bias.
func (s scope) floats(name string, shape ...int) []float32 {
	t := s.take(name, shape...)
	if t == nil {
		return nil
	}
	values := make([]float32, t.Values())
	if s.b.listing != nil {
		t.Type = quant.F32
		return values
	}
	quant.Decode(t.Type, values, t.Data)
	return values
}

// optionalFloats is floats, or nil if the file has no such tensor.
func (s scope) optionalFloats(name string, shape ...int) []float32 {
	if !s.has(name) {
		return nil
	}
	return s.floats(name, shape...)
}
