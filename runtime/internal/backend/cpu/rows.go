package cpu

import (
	"fmt"

	"mkbundle/internal/quant"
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
		if s, ok := c.stages[n-1].(*rowStage); ok && s.selected == selected {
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

func (c *compiler) rowOp(o op.Op) {
	s, y := c.rowStage(o.Out.Selected), c.define(o.Out)
	step, kernels, n := &c.e.step, c.e.kernels, o.Out.Width
	switch f := o.Func.(type) {
	case *op.Embed:
		s.add(func(row int) { quant.Decode(f.Table.Type, y.Row(row, n), f.Table.Row(int(step.batch.Tokens[row]))) })
	case *op.Select:
		x := c.read(o.In[0])
		s.add(func(row int) { copy(y.Row(row, n), x.Row(step.selected[row], n)) })
	case *op.Norm:
		x, group := c.read(o.In[0]), len(f.Gain)
		s.add(func(row int) {
			for at := 0; at < n; at += group {
				kernels.Norm(y.Row(row, n)[at:at+group], x.Row(row, n)[at:], f.Gain, f.Epsilon)
			}
		})
	case *op.Add:
		u, v := c.read(o.In[0]), c.read(o.In[1])
		s.add(func(row int) { kernels.Add(y.Row(row, n), u.Row(row, n), v.Row(row, n)) })
	case *op.GLU:
		gate, up := c.read(o.In[0]), c.read(o.In[1])
		s.add(func(row int) { kernels.GLU(y.Row(row, n), gate.Row(row, n), up.Row(row, n)) })
	case *op.Rope:
		x, table := c.read(o.In[0]), c.ropeTable(f, s)
		s.add(func(row int) { table.rotate(kernels, y.Row(row, n), x.Row(row, n), row) })
	default:
		panic(fmt.Sprintf("cpu: %s has no kernel", f.Kind()))
	}
}
