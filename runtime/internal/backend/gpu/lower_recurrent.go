package gpu

import "mkbundle/runtime/internal/op"

// The geometry of kernels/cuda/recurrent.cuh.
const (
	deltaThreads, deltaValues = 128, 16
	scanThreads, scanLanes    = 128, 16
)

// recurrentCost is that of a block that walks all of a batch's rows.
func recurrentCost(rows int) cost {
	const stepsOfAValue = 8
	return cost{scalar: rows * deltaThreads * deltaValues * stepsOfAValue}
}

func (l *lowering) conv(o *op.Op, f *op.Conv) {
	in, out, weights, bias, state := l.read(o.In[0]), l.define(o.Out), l.vector(f.Weights), l.vector(f.Bias), l.slots(f.State)
	l.emit(o, func(r *recorder) {
		args := convolveArgs{
			in: in.floats.at(), weights: weights.at(), bias: bias.at(), out: out.floats.at(), state: state.at(), activation: int32(f.Activation),
			rows: l.tables.rowsOf(o.Out), spans: l.tables.at(l.tables.spans), width: int32(out.Width), taps: int32(f.Taps),
		}
		columns := divideUp(out.Width, rowThreads)
		launch(r, convolve, grid{columns, r.rows, 1}, rowThreads, &args)
		launch(r, keepLastRows, grid{columns, r.shape.spans, 1}, rowThreads, &args)
	})
}

func (l *lowering) deltaNet(o *op.Op, f *op.DeltaNet) {
	in, alpha, beta, out := l.read(o.In[0]), l.read(o.In[1]), l.read(o.In[2]), l.define(o.Out)
	decay, decayBias, state := l.vector(f.Decay), l.vector(f.DecayBias), l.slots(f.State)
	k, widest := deltaRule128, 128
	if f.HeadWidth > widest {
		k, widest = deltaRule512, 512
	}
	l.emit(o, func(r *recorder) {
		r.next = recurrentCost(r.rows)
		launch(r, k, grid{divideUp(f.HeadWidth*widest/deltaValues, deltaThreads), f.Heads, r.shape.spans}, deltaThreads, &deltaArgs{
			in: in.floats.at(), alpha: alpha.floats.at(), beta: beta.floats.at(), decay: decay.at(), decayBias: decayBias.at(),
			out: out.floats.at(), state: state.at(), spans: l.tables.at(l.tables.spans),
			heads: int32(f.Heads), keyHeads: int32(f.KeyHeads), headWidth: int32(f.HeadWidth), grouped: flag(f.Grouped), epsilon: f.Epsilon,
		})
	})
}

func (l *lowering) scan(o *op.Op, f *op.Scan) {
	in, dt, out := l.read(o.In[0]), l.read(o.In[1]), l.define(o.Out)
	decay, stepBias, skip, state := l.vector(f.Decay), l.vector(f.StepBias), l.vector(f.Skip), l.slots(f.State)
	l.emit(o, func(r *recorder) {
		r.next = recurrentCost(r.rows)
		launch(r, selectiveScan, grid{divideUp(out.Width*scanLanes, scanThreads), r.shape.spans, 1}, scanThreads, &scanArgs{
			in: in.floats.at(), dt: dt.floats.at(), decay: decay.at(), stepBias: stepBias.at(), skip: skip.at(),
			out: out.floats.at(), state: state.at(), spans: l.tables.at(l.tables.spans),
			heads: int32(f.Heads), headWidth: int32(f.HeadWidth), groups: int32(f.Groups), stateSize: int32(f.StateSize),
		})
	})
}
