package cpu

import (
	"slices"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A productStage multiplies one input by several matrices. A task is a few rows
// of one matrix, for all tokens.
type productStage struct {
	e     *executable
	input op.Value
	x     *kernel.Rows
	// records has the offset in executable.records of the input in each format.
	records  map[kernel.Format]int
	products []product
	taskRows int
}

type product struct {
	main operand
	// up, unless its MatMul is nil, makes the result GLU(main, up).
	up operand
	y  *kernel.Rows
}

// An operand is a matrix, and where its quantized input starts.
type operand struct {
	*op.MatMul
	records int
}

// products compiles the leading ops that multiply the same input, and returns how many it took.
func (c *compiler) products(ops []op.Op) int {
	s := &productStage{e: c.e, input: ops[0].In[0], records: make(map[kernel.Format]int)}
	var operands []operand
	for _, o := range ops {
		f, ok := o.Func.(*op.MatMul)
		if !ok || o.In[0] != s.input {
			break
		}
		operands = append(operands, operand{f, c.quantize(s, f.Weights)})
		c.productBytes = max(c.productBytes, kernel.ScratchBytes(f.Weights.Type, f.Weights.Cols))
	}
	c.open(s)
	for range operands {
		s.x = c.read(s.input)
	}
	if len(operands) == 2 && len(ops) > 2 && c.onlyGates(ops[2], ops[0].Out, ops[1].Out) {
		s.products = []product{{main: operands[0], up: operands[1], y: c.define(ops[2].Out)}}
		return 3
	}
	for i, main := range operands {
		s.products = append(s.products, product{main: main, y: c.define(ops[i].Out)})
	}
	return len(operands)
}

// onlyGates reports whether o is the GLU of two values that nothing else needs.
func (c *compiler) onlyGates(o op.Op, gate, up op.Value) bool {
	_, isGLU := o.Func.(*op.GLU)
	return isGLU && slices.Equal(o.In, []op.Value{gate, up}) && c.readers[gate] == 1 && c.readers[up] == 1
}

// quantize has the stage before s round its input as these weights need it, and returns the offset of the records.
func (c *compiler) quantize(s *productStage, w *op.Matrix) int {
	e, format := c.e, c.e.kernels.FormatFor(w.Type)
	if offset, done := s.records[format]; done || format == kernel.Floats {
		return offset
	}
	size := func(f kernel.Format) int { return roundUp(e.limits.RowsOf(s.input)*f.RowBytes(w.Cols), cacheLine) }
	offset := 0
	for other := range s.records {
		offset += size(other)
	}
	s.records[format], c.recordBytes = offset, max(c.recordBytes, offset+size(format))

	x, selected := c.buffers[s.input], s.input.Selected
	c.rowStage(selected).add(func(row int) {
		e.kernels.Quantize(format, e.records[offset:], row, e.step.rows(selected), x.Row(row, w.Cols))
	})
	return offset
}

func (s *productStage) prepare() int {
	if s.e.step.rows(s.input.Selected) == 0 {
		return 0
	}
	// Large tasks read the activations less often, but only many tasks end evenly.
	s.taskRows = kernel.MaxRows
	if s.tasks() < 16*s.e.threads {
		s.taskRows = kernel.RowUnit
	}
	return s.tasks()
}

func (s *productStage) tasks() int {
	n := 0
	for i := range s.products {
		n += ceilDiv(s.products[i].main.Weights.Rows, s.taskRows)
	}
	return n
}

func (s *productStage) Run(task, worker int) {
	for i := range s.products {
		p := &s.products[i]
		height := p.main.Weights.Rows
		if tasks := ceilDiv(height, s.taskRows); task >= tasks {
			task -= tasks
			continue
		}
		first := task * s.taskRows
		rows, y, w := min(s.taskRows, height-first), p.y.From(0, first), &s.e.workers[worker]
		s.multiply(y, p.main, first, rows, w)
		if p.up.MatMul != nil {
			s.multiply(w.up, p.up, first, rows, w)
			for token := range s.e.step.rows(s.input.Selected) {
				s.e.kernels.GLU(y.Row(token, rows), y.Row(token, rows), w.up.Row(token, rows))
			}
		}
		return
	}
}

// multiply writes to y the products with some rows of a matrix.
func (s *productStage) multiply(y kernel.Rows, o operand, first, rows int, w *workspace) {
	e, m, tokens := s.e, o.Weights, s.e.step.rows(s.input.Selected)
	e.kernels.Multiply(kernel.Product{
		Type: m.Type, Weights: m.Data[first*m.Type.RowBytes(m.Cols):], Rows: rows, Cols: m.Cols,
		Tokens: tokens, X: *s.x, Records: e.records[o.records:], Y: y,
	}, w.product)
	if o.Bias != nil {
		for token := range tokens {
			e.kernels.Add(y.Row(token, rows), y.Row(token, rows), o.Bias[first:])
		}
	}
}
