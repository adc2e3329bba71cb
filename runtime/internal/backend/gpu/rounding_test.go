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

// multipliesExactly shows that rounding the input is a product's only error: the
// suite's tolerance for that could hide a wrong low bit of a code or a scale.
// These inputs are whole steps of their block, in 8 bits and in every float type.
func multipliesExactly(t *testing.T, dev *device, types []quant.Type) {
	const rows, cols, tokens = 24, 512, 65
	rng := rand.New(rand.NewPCG(1, 2))
	x := make([]float32, tokens*cols)
	for i := range x {
		code := rng.IntN(255) - 127
		if i%32 == 5 {
			code = 127
		}
		x[i] = float32(code) / float32(int(16)<<(i/32%3))
	}
	for _, typ := range types {
		m := &op.Matrix{Type: typ, Rows: rows, Cols: cols, Data: make([]byte, rows*typ.RowBytes(cols))}
		quant.Random(typ, rng, m.Data, 0.05)
		o := op.Op{Func: &op.MatMul{Weights: m}, In: []op.Value{{Width: cols}}, Out: op.Value{ID: 1, Width: rows}}
		part := backend.Part{Segments: []backend.Segment{{Ops: []op.Op{o}, In: o.In, Out: []op.Value{o.Out}}}}
		multiply := func(d backend.Device, n int) []float32 {
			e, y := must(d.Compile(t.Context(), part, backend.Limits{Rows: tokens, Outputs: 1, Spans: 1, Pages: 4}))(t), make([]float32, n*rows)
			defer e.Close()
			return must(y, e.Run(0, batchAt(0, n), [][]float32{x[:n*cols]}, [][]float32{y}))(t)
		}
		for _, n := range []int{1, 17, 33, tokens} {
			if got := relativeSquare(multiply(dev, n), multiply(ref.New(), n)); !(got < 1e-11) {
				t.Errorf("%s, %d tokens: the relative squared error is %.2g", typ, n, got)
			}
		}
	}
}

func relativeSquare(got, want []float32) float64 {
	var squaredError, square float64
	for i := range want {
		squaredError += float64(got[i]-want[i]) * float64(got[i]-want[i])
		square += float64(want[i]) * float64(want[i])
	}
	return squaredError / square
}
