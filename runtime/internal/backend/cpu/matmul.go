package cpu

import (
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// matMuls compiles the leading ops that multiply the same input, with their GLU
// if they are a gate and its partner, and returns how many ops it took.
func (c *compiler) matMuls(ops []op.Op) int {
	e, input := c.e, ops[0].In[0]
	var products []product
	var operands []operand
	for _, o := range ops {
		f, ok := o.Func.(*op.MatMul)
		if !ok || o.In[0] != input {
			break
		}
		main := operand{weights: *f.Weights, scale: 1, bias: f.Bias, preferred: preferredFormat(f, c.makers[input])}
		products, operands = append(products, product{main: main}), append(operands, main)
	}
	x := c.buffers[input]
	c.label = "round"
	round, outliers := c.rounding(e.limits.RowsOf(input), operands...), c.treatOutliers(input, products)
	if outliers != nil {
		c.rowStage(input.Selected).add(func(row int) { outliers.round(round, row, x.Row(row, input.Width)) })
		c.label = "outliers"
		c.open(outliers)
	} else if round.needed() {
		c.rowStage(input.Selected).add(func(row int) { round.apply(0, row, e.step.rows(input.Selected), x.Row(row, input.Width)) })
	}

	s := &productStage{e: e}
	c.label = label(ops[:len(products)]...)
	c.open(s)
	for range products {
		c.read(input)
	}
	taken := len(products)
	results := ops[:taken]
	if glu := c.soleGate(ops[:taken], ops[taken:]); glu != nil {
		products = []product{{main: products[0].main, up: products[1].main, curve: gateCurve(glu.Activation)}}
		results, taken = ops[2:3], 3
	}
	s.dense = products
	var ys []*kernel.Rows
	for _, o := range results {
		ys = append(ys, c.define(o.Out))
	}
	for i := range products {
		// A task's results for an encoder's many rows have left the cache by the time that it would add a bias.
		if p := &products[i]; p.main.prefill() && p.main.bias != nil && p.curve == nil {
			y, bias := ys[i], p.main.bias
			c.label, p.main.bias = "bias", nil
			c.rowStage(input.Selected).add(func(row int) { e.kernels.Add(y.Row(row, len(bias)), y.Row(row, len(bias)), bias) })
		}
	}
	s.list = func(list []product) []product {
		if outliers != nil {
			outliers.prepareProducts()
		}
		for i, p := range products {
			p.x, p.y, p.tokens = *x, *ys[i], e.step.rows(input.Selected)
			list = append(list, p)
		}
		return list
	}
	return taken
}

// preferredFormat takes the op that made the product's input.
func preferredFormat(f *op.MatMul, maker op.Func) kernel.Format {
	switch _, gated := maker.(*op.GLU); {
	case f.Prefill:
		return kernel.Shorts
	case f.Coarse && f.Weights.Type == quant.Q8_0:
		return kernel.CoarseBlocks
	case gated:
		return kernel.GradedSupers
	}
	return kernel.Floats
}

// soleGate returns the next op if it is the GLU of two products that nothing else needs.
func (c *compiler) soleGate(products, rest []op.Op) *op.GLU {
	if len(products) != 2 || len(rest) == 0 {
		return nil
	}
	gate, up := products[0].Out, products[1].Out
	if !slices.Equal(rest[0].In, []op.Value{gate, up}) || gate.Width != up.Width || c.readers[gate] > 1 || c.readers[up] > 1 {
		return nil
	}
	glu, _ := rest[0].Func.(*op.GLU)
	return glu
}

// headMatMul makes a product of each head.
func (c *compiler) headMatMul(o op.Op, f *op.HeadMatMul) {
	e, bank, cols, selected := c.e, f.Bank(), f.Weights.Cols, o.Out.Selected
	x := c.buffers[o.In[0]]
	if round := c.rounding(f.Heads*e.limits.RowsOf(o.Out), member(bank, 0)); round.needed() {
		c.rowStage(selected).add(func(row int) {
			for head, tokens := 0, e.step.rows(selected); head < f.Heads; head++ {
				round.apply(head*tokens, row, tokens, x.From(row, head*cols).Row(0, cols))
			}
		})
	}

	s := &productStage{e: e, banks: o.Matrices()}
	c.open(s)
	c.read(o.In[0])
	// A product writes whole units of rows, so heads of other widths first lie apart.
	pitch := roundUp(bank.Rows, kernel.RowUnit)
	shape := bufferShape{f.Heads * pitch, selected}
	results := c.take(shape)
	s.list = func(list []product) []product {
		for head, tokens := 0, e.step.rows(selected); head < f.Heads; head++ {
			list = append(list, product{
				main: member(bank, head), x: x.From(0, head*cols), y: results.From(0, head*pitch), record: head * tokens, tokens: tokens,
			})
		}
		return list
	}
	if c.buffers[o.Out] = results; pitch == bank.Rows {
		return
	}
	join, y := c.rowStage(selected), c.define(o.Out)
	c.giveBack(shape, results)
	join.add(func(row int) {
		for head := range f.Heads {
			copy(y.From(row, head*bank.Rows).Row(0, bank.Rows), results.From(row, head*pitch).Data)
		}
	})
}

// A rounding writes the records that some matrices need of their common input.
type rounding struct {
	e       *executable
	formats []kernel.Format
}

// rounding also makes room for multiplying that many rows by the operands.
func (c *compiler) rounding(rows int, operands ...operand) rounding {
	r := rounding{e: c.e}
	for _, o := range operands {
		m := &o.weights
		c.productBytes = max(c.productBytes, kernel.ScratchBytes(m.Type, m.Cols))
		if f := o.format(c.e.kernels); f != kernel.Floats && !slices.Contains(r.formats, f) {
			r.formats = append(r.formats, f)
			c.recordBytes[f] = max(c.recordBytes[f], rows*f.RowBytes(m.Cols))
		}
	}
	return r
}

func (r rounding) needed() bool { return len(r.formats) > 0 }

// apply rounds one of the tokens of a product whose records begin at the given row.
func (r rounding) apply(record, token, tokens int, x []float32) {
	for _, f := range r.formats {
		r.e.kernels.Quantize(f, r.e.records[f][record*f.RowBytes(len(x)):], token, tokens, x)
	}
}
