package model

import "mkbundle/runtime/internal/op"

// selectOutputs rewrites the program so that after the last op that writes a
// cache or a state, only the rows that want logits go on. During a prompt that
// saves most of the last layer and all of the output matrix.
func (b *builder) selectOutputs() *op.Program {
	p, tail := &b.program, 0
	for i, o := range p.Ops {
		_, embeds := o.Func.(*op.Embed)
		if o.Stores() || embeds || o.Out == b.hidden && b.model.Draft.FedEveryRow() {
			tail = i + 1
		}
	}
	result := &op.Program{Ops: p.Ops[:tail:tail], Inputs: p.Inputs, Layers: p.Layers}
	selected := make(map[op.Value]op.Value)
	record := func(o op.Op, replaces op.Value) {
		o.Out = op.Value{ID: result.Values(), Width: replaces.Width, Selected: true}
		selected[replaces] = o.Out
		result.Ops = append(result.Ops, o)
	}
	// All selections come first, where they part no ops that a backend could fuse.
	for _, o := range p.Ops[tail:] {
		for _, v := range o.In {
			if _, done := selected[v]; v.ID < p.Ops[tail].Out.ID && !done {
				record(op.Op{Name: b.names[v.ID] + ".select", Layer: p.Ops[tail].Layer, Func: &op.Select{}, In: []op.Value{v}}, v)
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
	for _, v := range p.Outputs {
		if v != b.hidden || !b.model.Draft.FedEveryRow() {
			v = selected[v]
		}
		result.Outputs = append(result.Outputs, v)
	}
	return result
}
