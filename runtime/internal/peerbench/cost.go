package main

import (
	"mkbundle/internal/dialect"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
)

// A cost is the least that one token takes: bytes read when it is decoded alone,
// and products with weights when it is part of a prompt.
type cost struct{ bytes, products float64 }

func measureCost(w workload) (c cost, err error) {
	mapped, err := mmap.Open(w.path)
	if err != nil {
		return c, err
	}
	defer mapped.Close()
	file, err := dialect.Parse(mapped.Data)
	if err != nil {
		return c, err
	}
	m, err := model.Load(file, model.Options{})
	if err != nil {
		return c, err
	}
	for _, o := range m.Program.Ops {
		c.add(o, w.depth)
	}
	return c, nil
}

func (c *cost) add(o op.Op, depth int) {
	share := 1.0
	switch f := o.Func.(type) {
	case *op.Embed:
		return
	case *op.Experts:
		share = float64(f.Used) / float64(f.Count)
	case *op.Attention:
		if f.Window > 0 {
			depth = min(depth, f.Window)
		}
		c.bytes += float64(depth * f.Cache.PositionBytes())
	}
	for _, m := range o.Matrices() {
		c.bytes += share * float64(len(m.Data))
		if !o.Out.Selected {
			c.products += share * float64(m.Rows) * float64(m.Cols)
		}
	}
}
