package model

import "mkbundle/runtime/internal/op"

// selectOutputs rewrites a program so that after the last op that writes a
// cache or a state, only the rows that want logits go on. During a prompt that
// saves most of the last layer and all of the output matrix.
func selectOutputs(p *op.Program) *op.Program {
	tail := 0
	for i, o := range p.Ops {
		if o.Stores() {
			tail = i + 1
		}
	}
	result := &op.Program{Ops: p.Ops[:tail:tail], Layers: p.Layers}
	selected := make(map[op.Value]op.Value)
	record := func(o op.Op, replaces op.Value) {
		o.Out = op.Value{ID: len(result.Ops), Width: replaces.Width, Selected: true}
		selected[replaces] = o.Out
		result.Ops = append(result.Ops, o)
	}
	// All selections come first, where they part no ops that a backend could fuse.
	for _, o := range p.Ops[tail:] {
		for _, v := range o.In {
			if _, done := selected[v]; v.ID < tail && !done {
				record(op.Op{Name: p.Ops[v.ID].Name + ".select", Layer: p.Ops[tail].Layer, Func: &op.Select{}, In: []op.Value{v}}, v)
			}
		}
	}
	for _, o := range p.Ops[tail:] {
		in := make([]op.Value, len(o.In))
		for i, v := range o.In {
			in[i] = selected[v]
		}
		o.In = in
		record(o, o.Out)
	}
	result.Logits = selected[p.Logits]
	return result
}
