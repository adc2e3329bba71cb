package model

import (
	"cmp"
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// A listing takes the place of a file's tensors, and notes what the builder asks for.
type listing struct {
	has  func(name string) bool
	rows func(name string) int
}

// ListTensors gives f the tensors that its metadata calls for, without their data. Matrices
// have the type F16, and what is read as floats has F32. has says which optional tensors
// the file is to have, and rows gives each number of rows that no key states.
func ListTensors(f *gguf.File, has func(name string) bool, rows func(name string) int) error {
	b, record, err := builderFor(f, Options{})
	if err != nil {
		return err
	}
	b.listing = &listing{has, rows}
	record(b)
	if b.err == nil && b.hasHead() {
		_, err = b.recordDrafter(f)
	}
	return cmp.Or(b.err, err)
}

func (b *builder) list(name string, shape []int) *gguf.Tensor {
	shape = slices.Clone(shape)
	if i := slices.Index(shape, anySize); i >= 0 {
		shape[i] = b.listing.rows(name)
	}
	b.file.Tensors = append(b.file.Tensors, gguf.Tensor{Name: name, Type: quant.F16, Shape: shape})
	return &b.file.Tensors[len(b.file.Tensors)-1]
}
