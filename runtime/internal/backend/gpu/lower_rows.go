package gpu

import (
	"cmp"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// The geometry of kernels/cuda/rows.cuh.
const (
	rowThreads = 256
	rowColumns = 4 * rowThreads
)

func (l *lowering) embed(o *op.Op, f *op.Embed) {
	table, out := l.tiles(whole(f.Table)), l.define(o.Out)
	slabs := slabsOf(f.Table.Type, f.Table.Cols)
	l.emit(o, func(r *recorder) {
		launch(r, embed, grid{divideUp(slabs, rowThreads), r.rows, 1}, rowThreads, &embedArgs{
			tiles: table.at(), rows: l.tables.rowsOf(o.Out), out: out.floats.at(),
			kind: f.Table.Type, slabs: int32(slabs), stride: int32(strideOf(out.Width)), by: int32(f.By),
		})
	})
}

func (l *lowering) norm(o *op.Op, f *op.Norm) {
	in, gain, bias, out := l.read(o.In[0]), l.vector(f.Gain), l.vector(f.Bias), l.define(o.Out)
	groups := out.Width / len(f.Gain)
	var operand *operand
	if groups == 1 {
		operand = l.wantedOperand(out)
	}
	if operand != nil && operand.kind == quant.Q8_0 && l.traits.Refines {
		operand.refined = true
		operand.codes.wanted *= 2
		operand.scales.wanted *= 2
	}
	l.emit(o, func(r *recorder) {
		k, blocks := normalize, 1
		if groups > 1 {
			k, blocks = normalizeGroups, divideUp(groups, rowThreads/32)
		} else if r.rows <= fewRows {
			blocks = divideUp(out.Width, rowColumns)
		}
		r.next.bytes = int(sizeOf[float32](4 * out.Width))
		launch(r, k, grid{blocks, r.rows, 1}, rowThreads, &normalizeArgs{
			in: in.floats.at(), gain: gain.at(), bias: bias.at(), out: r.output(out, operand),
			epsilon: f.Epsilon, group: int32(len(f.Gain)), center: flag(f.Center),
		})
	})
}

// combine lowers Select, and the ops that go value by value.
func (l *lowering) combine(o *op.Op) {
	first, last, out := l.read(o.In[0]), l.read(o.In[len(o.In)-1]), l.define(o.Out)
	var args combineArgs
	var second *value
	var factors *buffer
	switch f := o.Func.(type) {
	case *op.Add:
		args.operation, second = operationAdd, last
	case *op.GLU:
		args.operation, args.activation, first, second = operationGate, int32(f.Activation), last, first
	case *op.Scale:
		args.operation, args.secondWidth, factors = operationScale, int32(len(f.Factors)), l.vector(f.Factors)
	case *op.Clamp:
		args.operation, args.constants = operationClamp, [3]float32{f.Low, f.High}
	case *op.XIELU:
		args.operation, args.constants = operationXIELU, [3]float32{f.Slope, f.Positive, f.Negative}
	case *op.Mask:
		args.operation, second = operationMask, last
	case *op.Activate:
		args.operation, args.activation, args.constants[0] = operationActivate, int32(f.Activation), cmp.Or(f.Cap, 1)
	}
	operand := l.wantedOperand(out)
	l.emit(o, func(r *recorder) {
		args.first, args.second, args.out = first.floats.at(), factors.at(), r.output(out, operand)
		if second != nil {
			args.second, args.secondWidth = second.floats.at(), int32(second.Width)
		}
		if out.Selected != first.Selected {
			args.sources = l.tables.at(l.tables.sources)
		}
		r.combine(&args)
	})
}

func (l *lowering) slice(o *op.Op, f *op.Slice) {
	in, out := l.read(o.In[0]), l.define(o.Out)
	operand := l.wantedOperand(out)
	l.emit(o, func(r *recorder) {
		launch(r, slice, grid{divideUp(out.Width, rowColumns), r.rows, 1}, rowThreads, &sliceArgs{
			in: in.floats.at(), out: r.output(out, operand),
			inWidth: int32(in.Width), start: int32(f.Start), run: int32(f.Run), stride: int32(f.Stride),
		})
	})
}

func (l *lowering) concat(o *op.Op, f *op.Concat) {
	first, second, out := l.read(o.In[0]), l.read(o.In[1]), l.define(o.Out)
	next := l.wantedOperand(out)
	l.emit(o, func(r *recorder) {
		launch(r, concat, grid{divideUp(out.Width, rowColumns), r.rows, 1}, rowThreads, &concatArgs{
			first: first.floats.at(), second: second.floats.at(), out: r.output(out, next),
			heads: int32(f.Heads), firstHead: int32(first.Width / f.Heads),
		})
	})
}

func (r *recorder) combine(args *combineArgs) {
	launch(r, combine, grid{divideUp(int(args.out.width), rowColumns), r.rows, 1}, rowThreads, args)
}

// fill makes an operand of v, unless the step that computed v has.
func (r *recorder) fill(v *value, operand *operand) {
	if !r.filled[operand] {
		r.combine(&combineArgs{first: v.floats.at(), out: r.operandOnly(v, operand), operation: operationCopy})
	}
}
