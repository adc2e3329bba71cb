package ref

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func embed(y []float32, f *op.Embed, b *backend.Batch) {
	for r, index := range b.Indexes(f.By) {
		quant.Decode(f.Table.Type, row(y, r, f.Table.Cols), f.Table.Row(index))
	}
}

// matMul maps x (rows, w.Cols) to y (rows, w.Rows).
func matMul(y, x []float32, f *op.MatMul) {
	w := f.Weights
	weights := make([]float32, w.Cols)
	for i := range w.Rows {
		quant.Decode(w.Type, weights, w.Row(i))
		for r := range len(x) / w.Cols {
			y[r*w.Rows+i] = float32(dot(weights, row(x, r, w.Cols)) + optional(f.Bias, i, 0))
		}
	}
}

func dot(a, b []float32) float64 {
	sum := 0.0
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// headMatMul maps x (rows, f.Heads, columns) to y (rows, f.Heads, a head's weight rows).
func headMatMul(y, x []float32, f *op.HeadMatMul) {
	bank := f.Bank()
	for i := range len(y) / bank.Rows {
		copy(row(y, i, bank.Rows), product(bank, i%f.Heads, row(x, i, f.Weights.Cols)))
	}
}

// product multiplies the rows of x by one expert of a bank.
func product(bank *op.Bank, e int, x []float32) []float32 {
	w := bank.Expert(e)
	y := make([]float32, len(x)/w.Cols*w.Rows)
	matMul(y, x, &op.MatMul{Weights: &w})
	for i := range y {
		y[i] = float32(float64(y[i])*optional(bank.Scales, e, 1) + optional(bank.Bias, e*w.Rows+i%w.Rows, 0))
	}
	return y
}
