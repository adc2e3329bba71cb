package cpu

import (
	"fmt"
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// A rowStage takes each row through several actions while it is in the cache.
// One row is one task, which the pool runs without a barrier.
type rowStage struct {
	e        *executable
	selected bool
	actions  []func(row int)
}

// A task has the rows of one tile, whose records share cache lines.
func (s *rowStage) prepare() int { return ceilDiv(s.e.step.rows(s.selected), layout.TileTokens) }

func (s *rowStage) Run(task, _ int) {
	for row := task * layout.TileTokens; row < min((task+1)*layout.TileTokens, s.e.step.rows(s.selected)); row++ {
		for _, action := range s.actions {
			action(row)
		}
	}
}

// rowStage returns the open stage if it has this kind of rows, or else opens one.
func (c *compiler) rowStage(selected bool) *rowStage {
	if n := len(c.stages); n > 0 {
		if s, ok := c.stages[n-1].stage.(*rowStage); ok && s.selected == selected {
			c.name()
			return s
		}
	}
	s := &rowStage{e: c.e, selected: selected}
	c.open(s)
	return s
}

func (s *rowStage) add(action func(row int)) { s.actions = append(s.actions, action) }

func (c *compiler) copyIn(index int, v op.Value) {
	s, y := c.rowStage(v.Selected), c.define(v)
	s.add(func(row int) { copy(y.Row(row, v.Width), s.e.step.in[index][row*v.Width:]) })
}

func (c *compiler) copyOut(index int, v op.Value) {
	s, x := c.rowStage(v.Selected), c.read(v)
	s.add(func(row int) { copy(s.e.step.out[index][row*v.Width:], x.Row(row, v.Width)) })
}

// A rowFunc computes row y of an op from the same row of its inputs.
type rowFunc func(y, x, second []float32)

func (c *compiler) rowOp(o op.Op) {
	s, y := c.rowStage(o.Out.Selected), c.define(o.Out)
	step, n := &c.e.step, o.Out.Width
	switch f := o.Func.(type) {
	case *op.Embed:
		s.add(func(row int) {
			at := step.places[row]
			index := step.batch.Spans[at.span].Index(f.By, step.batch.Tokens[row], at.position)
			quant.Decode(f.Table.Type, y.Row(row, n), f.Table.Row(index))
		})
	case *op.Select:
		x := c.read(o.In[0])
		s.add(func(row int) { copy(y.Row(row, n), x.Row(step.selected[row], n)) })
	case *op.Rope:
		x, table := c.read(o.In[0]), c.ropeTable(f, s)
		s.add(func(row int) { table.rotate(c.e.kernels, y.Row(row, n), x.Row(row, n), row) })
	default:
		compute, x, width := rowKernel(c.e.kernels, o), c.read(o.In[0]), o.In[0].Width
		second := x
		if len(o.In) > 1 {
			second = c.read(o.In[1])
		}
		s.add(func(row int) { compute(y.Row(row, n), x.Row(row, width), second.From(row, 0).Data) })
	}
}

func rowKernel(kernels *kernel.Set, o op.Op) rowFunc {
	switch f := o.Func.(type) {
	case *op.Add:
		return kernels.Add
	case *op.Norm:
		return func(y, x, _ []float32) {
			for at := 0; at < len(y); at += len(f.Gain) {
				normalize(kernels, f, y[at:at+len(f.Gain)], x[at:at+len(f.Gain)])
			}
		}
	case *op.Scale:
		if len(f.Factors) == 1 {
			return func(y, x, _ []float32) { kernels.Scale(y, x, f.Factors[0]) }
		}
		return func(y, x, _ []float32) { kernels.Times(y, x, f.Factors, 1) }
	case *op.Clamp:
		return func(y, x, _ []float32) {
			for i, v := range x {
				if v < f.Low {
					v = f.Low
				} else if v > f.High {
					v = f.High
				}
				y[i] = v
			}
		}
	case *op.Mask:
		return func(y, x, hidden []float32) {
			if hidden[0] == 0 {
				copy(y, x)
			} else {
				clear(y)
			}
		}
	case *op.Slice:
		return func(y, x, _ []float32) {
			for i := range len(y) / f.Run {
				copy(y[i*f.Run:][:f.Run], x[f.Start+i*f.Stride:])
			}
		}
	case *op.Concat:
		first, second := o.In[0].Width/f.Heads, o.In[1].Width/f.Heads
		return func(y, a, b []float32) {
			for head := range f.Heads {
				y = y[copy(y, a[head*first:][:first]):]
				y = y[copy(y, b[head*second:][:second]):]
			}
		}
	case *op.Route:
		return func(y, scores, _ []float32) { route(y, scores, f) }
	case *op.XIELU:
		return func(y, x, _ []float32) { kernels.XIELU(y, x, f.Slope, f.Positive, f.Negative) }
	case *op.Activate:
		curve := plainCurve(*f)
		return func(y, x, _ []float32) { kernels.Gate(y, x, x, curve) }
	case *op.GLU:
		return gluKernel(kernels, f.Activation)
	}
	panic(fmt.Sprintf("cpu: %s has no kernel", o.Func.Kind()))
}

func gluKernel(kernels *kernel.Set, a op.Activation) rowFunc {
	curve := gateCurve(a)
	return func(y, gate, up []float32) {
		if run := len(y) / len(gate); run > 1 {
			for i, value := range gate {
				for j := range run {
					y[i*run+j] = value
				}
			}
			gate = y
		}
		if a == op.Identity {
			kernels.Times(y, gate, up, 1)
		} else {
			kernels.Gate(y, gate, up, curve)
		}
	}
}

func normalize(kernels *kernel.Set, f *op.Norm, y, x []float32) {
	if f.Center {
		kernels.SubtractMean(y, x)
		x = y
	}
	kernels.Times(y, x, f.Gain, float32(1/math.Sqrt(kernels.SumSquares(x)/float64(len(x))+float64(f.Epsilon))))
	if f.Bias != nil {
		kernels.Add(y, y, f.Bias)
	}
}
