package gpu

import "mkbundle/runtime/internal/op"

// headProduct multiplies heads as if they were experts; see kernels/cuda/heads.cuh.
func (l *lowering) headProduct(o *op.Op, f *op.HeadMatMul) {
	in, out, bank := l.read(o.In[0]), l.define(o.Out), f.Bank()
	next, places := l.wantedOperand(out), f.Heads*out.capacity
	shares := l.temporary(sizeOf[shareEntry](f.Heads * max(fewRows, out.capacity/narrowPanel)))
	results := l.newValue(op.Value{Width: bank.Rows}, places)
	p := l.bankProduct(&value{Value: op.Value{Width: f.Weights.Cols}, capacity: places}, results, f.Heads, bank)
	l.emit(o, func(r *recorder) {
		rows, tokens := r.rows, 1
		if rows > fewRows {
			tokens = p.program.chosen.panelFor(rows)
		}
		r.rows = f.Heads * rows
		args := headsArgs{
			in: in.floats.at(), shares: shares.at(), out: r.operandOnly(p.in, p.operand),
			heads: int32(f.Heads), rows: int32(rows), shareTokens: int32(tokens),
		}
		launch(r, scatterHeads, grid{divideUp(p.in.Width, rowColumns), rows, f.Heads}, rowThreads, &args)
		p.launch(r, dealing{shares: shares.at(), blocks: f.Heads * divideUp(rows, tokens), tokens: tokens})

		r.rows = rows
		args.in, args.out = results.floats.at(), r.output(out, next)
		launch(r, gatherHeads, grid{divideUp(out.Width, rowColumns), rows, 1}, rowThreads, &args)
	})
}
