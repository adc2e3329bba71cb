package op

import (
	"errors"
	"fmt"
)

// Embed has no input. Each output row is the row of Table that By names.
type Embed struct {
	Table *Matrix
	By    Index
}

// An Index is a number that every row of a batch has.
type Index int

const (
	// ByToken is the row's token.
	ByToken Index = iota
	// ByPosition is the Base of its Position.
	ByPosition
	// ByRow is that Position's Row.
	ByRow
	// ByColumn is its Column.
	ByColumn
)

// A Position is where a row stands, as Embed and Rope see it. In plain text, Base
// counts the tokens before it and the rest is zero. A picture's rows lie in a grid,
// and the second text of a pair is in Row 1, which BERT calls its token type.
type Position struct{ Base, Row, Column int32 }

// Along returns the coordinate that an Index other than ByToken names.
func (p Position) Along(by Index) int {
	return int([...]int32{ByPosition: p.Base, ByRow: p.Row, ByColumn: p.Column}[by])
}

// Kind implements Func.
func (*Embed) Kind() string { return "Embed" }

func (f *Embed) check(in []Value, out Value) error {
	switch {
	case out.Selected:
		return errNeedsBatch
	case out.Width != f.Table.Cols:
		return fmt.Errorf("is %d wide, but its table is %d wide", out.Width, f.Table.Cols)
	case f.By < ByToken || f.By > ByColumn:
		return fmt.Errorf("has the unknown index %d", f.By)
	}
	return errors.Join(f.Table.check(), inputs(in, false))
}

// MatMul multiplies each input row by the transpose of Weights:
//
//	y[r] = dot(Weights row r, x) + Bias[r]
//
// Bias may be nil. With quantized weights a backend may round x to 8 bits, in
// blocks of at most 256 values. With F16 or BF16 weights it may round x to
// that type.
type MatMul struct {
	Weights *Matrix
	Bias    []float32
	// Prefill says that its batches tend to be large, as an encoder's are. Unless the
	// weights are F32, a backend may then round them and x to 16 bits, row by row.
	Prefill bool
	// Coarse says that the model bears more error here. With quantized weights
	// a backend may then round x more coarsely, but to no fewer than 6 bits in blocks of 32.
	Coarse bool
}

// Kind implements Func.
func (*MatMul) Kind() string { return "MatMul" }

func (f *MatMul) check(in []Value, out Value) error {
	if err := f.Weights.check(); err != nil {
		return err
	}
	if out.Width != f.Weights.Rows || f.Bias != nil && len(f.Bias) != out.Width {
		return fmt.Errorf("is %d wide, with %d weight rows and %d biases", out.Width, f.Weights.Rows, len(f.Bias))
	}
	return inputs(in, out.Selected, f.Weights.Cols)
}

// HeadMatMul is a MatMul for each of the input's heads, by that head's equal share of the rows of Weights.
type HeadMatMul struct {
	Weights *Matrix
	Heads   int
}

// Kind implements Func.
func (*HeadMatMul) Kind() string { return "HeadMatMul" }

// Bank returns the weights, as if each head were an expert.
func (f *HeadMatMul) Bank() *Bank {
	rows := f.Weights.Rows / f.Heads
	return &Bank{Weights: f.Weights, Stride: rows, Rows: rows}
}

func (f *HeadMatMul) check(in []Value, out Value) error {
	if err := f.Weights.check(); err != nil {
		return err
	}
	if out.Width != f.Weights.Rows || f.Heads <= 0 || out.Width%f.Heads != 0 {
		return fmt.Errorf("is %d wide, with %d weight rows for %d heads", out.Width, f.Weights.Rows, f.Heads)
	}
	return inputs(in, out.Selected, f.Heads*f.Weights.Cols)
}

func (m *Matrix) check() error {
	switch {
	case !m.Type.Supported():
		return fmt.Errorf("tensor %s has the unsupported type %s", m.Name, m.Type)
	case m.Rows <= 0 || m.Cols <= 0 || m.Cols%m.Type.BlockValues() != 0:
		return fmt.Errorf("tensor %s: %d rows of %d values are not whole %s blocks", m.Name, m.Rows, m.Cols, m.Type)
	case len(m.Data) != m.Rows*m.Type.RowBytes(m.Cols):
		return fmt.Errorf("tensor %s has %d bytes, want %d", m.Name, len(m.Data), m.Rows*m.Type.RowBytes(m.Cols))
	}
	return nil
}
