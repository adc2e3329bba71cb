package cpu

import (
	"sort"

	"mkbundle/runtime/internal/backend/cpu/kernel"
)

// A productTask is some weight rows of a product.
type productTask struct {
	*product
	*productSpace
	e *executable
	// It has count rows from first on, which unless apart is zero are in streams, as kernel.Product.Spread says.
	first, count, apart int
}

func (s *productStage) Run(task, worker int) {
	t := s.take(task, worker)
	t.run()
}

func (s *productStage) take(task, worker int) productTask {
	products := s.e.products
	p := &products[sort.Search(len(products), func(i int) bool { return products[i].firstTask > task })-1]
	t := productTask{product: p, productSpace: &s.e.workers[worker].product, e: s.e}
	if at := (task - p.firstTask) * s.taskRows; at < p.spreadRows() {
		t.first, t.count, t.apart = at/p.streams, min(s.taskRows, p.spreadRows()-at), p.spread
	} else {
		t.first = at - roundUp(p.spreadRows(), s.taskRows) + p.spreadRows()
		t.count = min(s.taskRows, p.main.weights.Rows-t.first)
	}
	return t
}

// gather takes a value for each weight row, and returns the task's in the order of the kernel's results.
func (t *productTask) gather(values []float32) []float32 {
	if t.apart == 0 {
		return values[t.first:][:t.count]
	}
	t.e.kernels.Transpose(kernel.Rows{Data: t.gathered[:], Stride: t.streams}, kernel.Rows{Data: values[t.first:], Stride: t.apart}, t.streams, t.count/t.streams)
	return t.gathered[:t.count]
}

// scatter is the reverse of gather.
func (t *productTask) scatter(values, results []float32) {
	if t.apart == 0 {
		copy(values[t.first:], results)
		return
	}
	t.e.kernels.Transpose(kernel.Rows{Data: values[t.first:], Stride: t.apart}, kernel.Rows{Data: results, Stride: t.streams}, t.count/t.streams, t.streams)
}

func (t *productTask) run() {
	y, ups, n := t.results, t.spreadUps, t.count
	if t.spread == 0 {
		y, ups = t.y.From(0, t.first), t.ups
	}
	t.multiply(y, &t.main)
	if t.curve != nil {
		up := y
		if t.hasUp() {
			up = ups
			t.multiply(up, &t.up)
		}
		for token := range t.tokens {
			t.e.kernels.Gate(y.Row(token, n), y.Row(token, n), up.Row(token, n), t.curve)
		}
	}
	for token := 0; token < t.tokens && t.spread > 0; token++ {
		t.scatter(t.y.From(token, 0).Data, y.Row(token, n))
	}
}

var noBias [mostSpreadRows]float32

func (t *productTask) multiply(y kernel.Rows, o *operand) {
	m, kernels := &o.weights, t.e.kernels
	p := kernel.Product{
		Type: m.Type, Weights: m.Data[t.first*m.Type.RowBytes(m.Cols):], Rows: t.count, Cols: m.Cols, Spread: t.apart,
		Tokens: t.tokens, Format: o.format(kernels), X: t.x, Y: y,
	}
	if p.Format != kernel.Floats {
		p.Records = t.e.records[p.Format][t.record*p.Format.RowBytes(m.Cols):]
	}
	kernels.Multiply(p, t.scratch)
	if o.columns != nil {
		o.columns.add(y, t)
	}
	if o.bias != nil {
		kernels.AddBias(y, t.tokens, t.gather(o.bias), o.scale)
	} else if o.scale != 1 {
		kernels.AddBias(y, t.tokens, noBias[:t.count], o.scale)
	}
}
