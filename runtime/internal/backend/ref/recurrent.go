package ref

import (
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// scan calls step for each row of the batch in turn, with its sequence's state.
func (s *store) scan(b *backend.Batch, step func(state []float32, row int)) {
	r := 0
	for _, span := range b.Spans {
		s.copyPage(span.From, span.To)
		if span.Start == 0 {
			clear(s.page(span.To))
		}
		for i := range span.Rows {
			step(s.page(span.To), r)
			if i < len(span.Snapshots) {
				s.copyPage(span.To, span.Snapshots[i])
			}
			r++
		}
	}
}

// conv takes one step. state (f.Taps-1, width) holds the rows before x, oldest first.
func conv(y, x, state []float32, f *op.Conv) {
	width := len(x)
	window := append(state[:len(state):len(state)], x...)
	for i := range y {
		sum := optional(f.Bias, i, 0)
		for k := range f.Taps {
			sum += float64(f.Weights[k*width+i]) * float64(window[k*width+i])
		}
		y[i] = float32(activation(f.Activation, sum))
	}
	copy(state, window[width:])
}

// deltaNet takes one step. state is (f.Heads, n, n): for each head the transpose of S.
func deltaNet(y, x, alpha, beta, state []float32, f *op.DeltaNet) {
	n := f.HeadWidth
	for h := range f.Heads {
		q, k, v := row(x, f.KeyHead(h), n), row(x, f.KeyHeads+f.KeyHead(h), n), row(x, 2*f.KeyHeads+h, n)
		qScale := 1 / math.Sqrt((dot(q, q)+float64(f.Epsilon))*float64(n))
		kScale := 1 / math.Sqrt(dot(k, k)+float64(f.Epsilon))
		decay := math.Exp(float64(f.Decay[h]) * softplus(float64(alpha[h])+float64(f.DecayBias[h])))
		strength := sigmoid(float64(beta[h]))
		for j := range n {
			column := row(state, h*n+j, n)
			d := (float64(v[j]) - decay*kScale*dot(k, column)) * strength
			for i := range column {
				column[i] = float32(decay*float64(column[i]) + kScale*float64(k[i])*d)
			}
			y[h*n+j] = float32(qScale * dot(q, column))
		}
	}
}

// selectiveScan takes one step. state is (f.Heads, f.HeadWidth, f.StateSize): for each head the transpose of S.
func selectiveScan(y, x, dt, state []float32, f *op.Scan) {
	for h := range f.Heads {
		b, c := f.Vectors(h)
		step := softplus(float64(dt[h]) + float64(f.StepBias[h]))
		decay := math.Exp(float64(f.Decay[h]) * step)
		for j := h * f.HeadWidth; j < (h+1)*f.HeadWidth; j++ {
			column := row(state, j, f.StateSize)
			for i := range column {
				column[i] = float32(decay*float64(column[i]) + float64(x[b+i])*float64(x[j])*step)
			}
			y[j] = float32(dot(column, x[c:]) + float64(f.Skip[h])*float64(x[j]))
		}
	}
}

// softplus is ln(1 + exp(x)), in a form that cannot overflow.
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
