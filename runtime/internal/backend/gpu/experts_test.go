//go:build full

package gpu

import (
	"math/rand/v2"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

// The suite's experts are evenly used and of whole tiles. These start inside a
// tile and want different operands; some take several panels and some no token.
func TestAwkwardExperts(t *testing.T) {
	const count, width, hidden, tokens = 6, 36, 21, 300
	rng := rand.New(rand.NewPCG(5, 6))
	floats := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(rng.NormFloat64())
		}
		return values
	}
	bank := func(typ quant.Type, rows, cols int) op.Bank {
		m := &op.Matrix{Type: typ, Rows: 3 + count*(rows+1), Cols: cols}
		m.Data = make([]byte, m.Rows*typ.RowBytes(cols))
		quant.Random(typ, rng, m.Data, 0.2)
		return op.Bank{Weights: m, First: 3, Stride: rows + 1, Rows: rows, Scales: floats(count), Bias: floats(count * rows)}
	}
	o := op.Op{
		Func: &op.Experts{
			Count: count, Used: 2,
			Gate: bank(quant.F16, hidden, width), Up: bank(quant.F32, hidden, width), Down: bank(quant.F16, width, hidden),
		},
		In: []op.Value{{Width: width}, {ID: 1, Width: 4}}, Out: op.Value{ID: 2, Width: width},
	}
	route := op.Op{Func: &op.Route{Used: 2, Normalize: true, Scale: 1}, In: []op.Value{{ID: 3, Width: count}}, Out: o.In[1]}
	part := backend.Part{Segments: []backend.Segment{{Ops: []op.Op{route, o}, In: []op.Value{o.In[0], route.In[0]}, Out: []op.Value{o.Out}}}}
	x, scores := floats(tokens*width), floats(tokens*count)
	for i := range scores {
		scores[i] += [count]float32{-99, 2, -99, 1, 0, -99}[i%count]
	}
	mix := func(d backend.Device, rows int) []float32 {
		e, y := must(d.Compile(t.Context(), part, backend.Limits{Rows: tokens, Outputs: 1, Spans: 1, Pages: 10}))(t), make([]float32, rows*width)
		defer e.Close()
		b := &backend.Batch{Tokens: make([]int32, rows), Spans: []backend.Span{{Rows: rows, Pages: make([]int32, 10)}}}
		return must(y, e.Run(0, b, [][]float32{x[:rows*width], scores[:rows*count]}, [][]float32{y}))(t)
	}
	d, _ := emulated(t, install(t), "sm_90", nil)
	dev := open(t, d, 0, nil, Options{})
	for _, rows := range []int{3, 17, tokens} {
		if off := relativeSquare(mix(dev, rows), mix(ref.New(), rows)); !(off < 1e-6) {
			t.Errorf("%d rows: the relative squared error is %.2g", rows, off)
		}
	}
}
