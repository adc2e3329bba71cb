// Package gguf reads and writes GGUF model files. It trusts nothing in them:
// every count, size and offset is checked before it is used.
package gguf

import (
	"fmt"
	"math"

	"mkbundle/internal/mmap"
	"mkbundle/internal/quant"
)

const (
	magic            = "GGUF"
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
	maxDimensions    = 4
)

// File is a parsed model. Its strings and tensor data point into the bytes it
// was parsed from, which must stay unchanged while it is in use.
type File struct {
	Metadata Metadata
	Tensors  []Tensor // in the file's order

	offsets []int64
	mapping *mmap.Mapping
}

// Tensor is a named array of weights.
type Tensor struct {
	Name  string
	Type  quant.Type
	Shape []int // innermost first, so Shape[0] is the length of a row
	Data  []byte
}

// Open maps and parses a file.
func Open(path string) (*File, error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(mapping.Data)
	if err != nil {
		mapping.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file.mapping = mapping
	return file, nil
}

// Close releases what Open mapped, and with it the file's strings and data.
func (f *File) Close() error {
	if f.mapping == nil {
		return nil
	}
	return f.mapping.Close()
}

// Tensor finds a tensor by name.
func (f *File) Tensor(name string) (*Tensor, bool) {
	for i := range f.Tensors {
		if f.Tensors[i].Name == name {
			return &f.Tensors[i], true
		}
	}
	return nil, false
}

// Offset says where in a parsed file the data of Tensors[index] starts.
func (f *File) Offset(index int) int64 { return f.offsets[index] }

// Values is the number of weights.
func (t Tensor) Values() int {
	values := 1
	for _, length := range t.Shape {
		values *= length
	}
	return values
}

// Bytes is the size of the tensor's data, whether or not Data is there.
func (t Tensor) Bytes() int { return t.Type.RowBytes(t.Values()) }

// check returns nil if Values and Bytes can be trusted.
func (t Tensor) check() error {
	if !t.Type.Known() {
		return fmt.Errorf("tensor %s has the unknown weight %s; use another quantization of the model", printable(t.Name), t.Type)
	}
	if len(t.Shape) == 0 || len(t.Shape) > maxDimensions {
		return fmt.Errorf("tensor %s has %d dimensions; the file is damaged", printable(t.Name), len(t.Shape))
	}
	room := math.MaxInt >> 8 // Leaves space for the widest type and for offsets.
	for _, length := range t.Shape {
		if length < 0 || length > room {
			return fmt.Errorf("tensor %s has the impossible shape %v; the file is damaged", printable(t.Name), t.Shape)
		}
		room /= max(length, 1)
	}
	if block := t.Type.BlockValues(); t.Shape[0]%block != 0 {
		return fmt.Errorf("tensor %s has rows of %d values, but %s needs a multiple of %d", printable(t.Name), t.Shape[0], t.Type, block)
	}
	return nil
}

// printable makes a name from a file safe and short enough for a message.
func printable(name string) string {
	const longest = 80
	for _, character := range []byte(name) {
		if character <= ' ' || character > '~' || len(name) > longest {
			return fmt.Sprintf("%.*q", longest, name)
		}
	}
	return name
}

func alignUp(offset, alignment int64) int64 { return (offset + alignment - 1) / alignment * alignment }
