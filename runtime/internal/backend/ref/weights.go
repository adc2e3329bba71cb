package ref

import (
	"cmp"
	"math"
	"slices"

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

// experts maps x (rows, width) and scores (rows, f.Count) to y, shaped as x.
func experts(y, x, scores []float32, f *op.Experts) {
	width := f.Down.Rows
	chosen := make([][]int, f.Count) // the rows that chose each expert
	weights := make([][]float64, f.Count)
	for r := range len(x) / width {
		best, shares := route(row(scores, r, f.Count), f.Used)
		for i, e := range best {
			chosen[e], weights[e] = append(chosen[e], r), append(weights[e], shares[i])
		}
	}
	for e, rows := range chosen {
		if len(rows) == 0 {
			continue
		}
		var in []float32
		for _, r := range rows {
			in = append(in, row(x, r, width)...)
		}
		hidden := make([]float32, len(rows)*f.Gate.Rows)
		glu(hidden, product(&f.Gate, e, in), product(&f.Up, e, in), f.Activation)
		for i, v := range product(&f.Down, e, hidden) {
			y[rows[i/width]*width+i%width] += float32(weights[e][i/width] * float64(v))
		}
	}
}

// route returns the experts with the highest scores, and the softmax of those scores.
func route(scores []float32, used int) (best []int, shares []float64) {
	for e := range scores {
		best = append(best, e)
	}
	slices.SortStableFunc(best, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	total := 0.0
	for i, e := range best[:used] {
		shares = append(shares, math.Exp(float64(scores[e])-float64(scores[best[0]])))
		total += shares[i]
	}
	for i := range shares {
		shares[i] /= total
	}
	return best[:used], shares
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
