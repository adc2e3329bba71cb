// Package op is the language between models and backends: a model's forward
// pass as a straight-line program of coarse operations on rows of float32.
//
// A program is immutable once built. It holds no addresses, views or strides,
// so a backend is free to fuse ops and to lay out memory as it likes.
package op

import (
	"slices"

	"mkbundle/internal/quant"
)

// A Program computes Outputs from a batch and the rows that are fed to it as
// Inputs. Every other value is written by exactly one op, before any op reads it.
type Program struct {
	Ops []Op
	// A language model's one output is its logits, or its last hidden rows.
	Inputs, Outputs []Value
	// Layers counts the repeating blocks; see Op.Layer.
	Layers int
	// Passes are the last of Ops, and Inputs and Outputs are not theirs.
	Passes []Pass
}

// A Pass is ops that run apart from the rest of their program, on batches of their
// own, as a drafter does. They may share weights and caches with the rest, but no values.
type Pass struct {
	// Start is the index of its first op.
	Start           int
	Inputs, Outputs []Value
}

// AllPasses returns the program's main pass, and then Passes.
func (p *Program) AllPasses() []Pass { return append([]Pass{{0, p.Inputs, p.Outputs}}, p.Passes...) }

// AddPass appends another program as a pass. Its ops go with the last layer, unless they come before their first.
func (p *Program) AddPass(prefix string, other *Program) {
	offset := p.Values()
	renumber := func(values ...Value) []Value {
		values = slices.Clone(values)
		for i := range values {
			values[i].ID += offset
		}
		return values
	}
	p.Passes = append(p.Passes, Pass{len(p.Ops), renumber(other.Inputs...), renumber(other.Outputs...)})
	for _, o := range other.Ops {
		o.Name, o.In, o.Out = prefix+o.Name, renumber(o.In...), renumber(o.Out)[0]
		if o.Layer >= 0 {
			o.Layer = p.Layers
		}
		p.Ops = append(p.Ops, o)
	}
}

// MainOps returns the ops of the main pass.
func (p *Program) MainOps() []Op {
	if p.Passes == nil {
		return p.Ops
	}
	return p.Ops[:p.Passes[0].Start]
}

// An Op applies Func to the values In and defines the value Out.
type Op struct {
	// Name identifies the op in errors and profiles: "blk.3.ffn_up".
	Name string
	// Layer is the block that the op belongs to: -1 before the first block,
	// and Program.Layers after the last.
	Layer int
	Func  Func
	In    []Value
	Out   Value
}

// A Value is a dense matrix of float32, stored row after row.
type Value struct {
	// ID is unique within a program, and smaller than Program.Values.
	ID int
	// Width is the length of a row.
	Width int
	// Selected values have a row for each token that wants logits. All others
	// have a row for each token of the batch.
	Selected bool
}

// A Matrix is a weight of Rows rows with Cols values each, in a GGUF encoding.
// Data usually points into the mapped model file and must not be written.
type Matrix struct {
	Name       string
	Type       quant.Type
	Rows, Cols int
	Data       []byte
}

// Row returns the encoded bytes of row i.
func (m *Matrix) Row(i int) []byte {
	n := m.Type.RowBytes(m.Cols)
	return m.Data[i*n : (i+1)*n]
}

// Range returns some of the rows as a matrix that shares their bytes.
func (m *Matrix) Range(first, rows int) Matrix {
	n := m.Type.RowBytes(m.Cols)
	return Matrix{Name: m.Name, Type: m.Type, Rows: rows, Cols: m.Cols, Data: m.Data[first*n : (first+rows)*n]}
}

// Matrices lists the matrices that the op reads, each once.
func (o Op) Matrices() []*Matrix {
	if f, ok := o.Func.(*Experts); ok {
		var matrices []*Matrix
		for _, bank := range f.Banks() {
			matrices = append(matrices, bank.Weights)
		}
		return slices.Compact(matrices)
	}
	if m := o.Weights(); m != nil {
		return []*Matrix{m}
	}
	return nil
}

// Weights returns the matrix of an Embed, a MatMul or a HeadMatMul, and nil for any other op.
func (o Op) Weights() *Matrix {
	switch f := o.Func.(type) {
	case *Embed:
		return f.Table
	case *MatMul:
		return f.Weights
	case *HeadMatMul:
		return f.Weights
	}
	return nil
}

// Cache returns the cache that the op keeps between batches, or nil.
func (o Op) Cache() *Cache {
	if f, ok := o.Func.(*Attention); ok {
		return f.Cache
	}
	return nil
}

// Stores reports whether the op changes a cache or a state, and so must see every row of every batch.
func (o Op) Stores() bool { return o.Cache() != nil && len(o.In) > 1 || o.State() != nil }

// State returns the recurrent state that the op keeps between batches, or nil.
func (o Op) State() *State {
	if f, ok := o.Func.(Recurrent); ok {
		return f.Keeps()
	}
	return nil
}

// Values returns the number of values in the program.
func (p *Program) Values() int {
	n := len(p.Inputs) + len(p.Ops)
	for _, pass := range p.Passes {
		n += len(pass.Inputs)
	}
	return n
}

// Window returns the widest window among the caches of the sliding group, or zero if there are none.
func (p *Program) Window() int {
	window := 0
	for _, o := range p.Ops {
		if c := o.Cache(); c != nil {
			window = max(window, c.Window)
		}
	}
	return window
}

// IsRecurrent reports whether any op keeps a State.
func (p *Program) IsRecurrent() bool {
	return slices.ContainsFunc(p.Ops, func(o Op) bool { return o.State() != nil })
}
