package kernel

import "unsafe"

// Rows is a matrix of float32 whose rows start Stride values apart.
type Rows struct {
	Data   []float32
	Stride int
}

// Row returns the first n values of row i.
func (r Rows) Row(i, n int) []float32 { return r.Data[i*r.Stride:][:n] }

// From returns the matrix that starts at a row and column of this one.
func (r Rows) From(row, col int) Rows { return Rows{r.Data[row*r.Stride+col:], r.Stride} }

// first returns a pointer to a matrix that must have this size.
func (r Rows) first(rows, cols int) *float32 { return first(r.Data, (rows-1)*r.Stride+cols) }

// View returns aligned memory as a slice of numbers.
func View[T float32 | uint32 | uint16 | int8](memory []byte) []T {
	var number T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/int(unsafe.Sizeof(number)))
}
