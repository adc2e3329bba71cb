package backendtest

import (
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// unit is the shortest row that the cases give a type.
func unit(typ quant.Type) int { return max(typ.BlockValues(), 64) }

// commonType picks the type for the cases that are not about types.
func commonType(types []quant.Type) quant.Type {
	if len(types) == 0 || slices.Contains(types, quant.Q8_0) {
		return quant.Q8_0
	}
	return types[0]
}

func (t *trial) bank(typ quant.Type, count, rows, cols int) op.Bank {
	return op.Bank{Weights: t.matrix(typ, count*rows, cols), Stride: rows, Rows: rows}
}

func (t *trial) experts(typ quant.Type, count, used, width, hidden int) *op.Experts {
	return &op.Experts{
		Count: count, Used: used,
		Gate: t.bank(typ, count, hidden, width), Up: t.bank(typ, count, hidden, width), Down: t.bank(typ, count, width, hidden),
	}
}

// mix records experts over random rows and scores.
func (t *trial) mix(f *op.Experts) {
	t.output(t.record(f, f.Down.Rows, t.input(f.Down.Rows), t.input(f.Count)))
}

func expertCases(types []quant.Type) []testCase {
	var cases []testCase
	add := func(name string, quick bool, batches func(*trial) []*backend.Batch, experts func(*trial) *op.Experts) {
		cases = append(cases, testCase{"Experts/" + name, quick, func(t *trial) error {
			t.mix(experts(t))
			return t.agree(chained, batches(t)...)
		}})
	}
	for _, typ := range types {
		add(fmt.Sprint("type/", typ), false, (*trial).shortBatches, func(t *trial) *op.Experts { return t.experts(typ, 4, 2, unit(typ), unit(typ)) })
	}
	typ := commonType(types)
	n := unit(typ)
	add("two of five", true, (*trial).shortBatches, func(t *trial) *op.Experts { return t.experts(typ, 5, 2, n, n) })
	add("varied batches", false, (*trial).variedBatches, func(t *trial) *op.Experts { return t.experts(typ, 7, 3, 3*n, n) })
	add("all on one", false, (*trial).longBatches, func(t *trial) *op.Experts { return t.experts(typ, 1, 1, n, n) })
	add("eight of many", false, (*trial).briefBatches, func(t *trial) *op.Experts { return t.experts(typ, 130, 8, n, n) })
	add("mixed types", false, (*trial).shortBatches, func(t *trial) *op.Experts {
		f := t.experts(typ, 3, 2, 256, 256)
		if len(types) > 0 {
			f.Up, f.Down = t.bank(types[len(types)/3], 3, 256, 256), t.bank(types[len(types)/5], 3, 256, 256)
		}
		return f
	})
	add("fused, with scales and GELU", false, (*trial).variedBatches, func(t *trial) *op.Experts {
		f := t.experts(typ, 6, 2, n, 2*n)
		f.Gate = op.Bank{Weights: t.matrix(typ, 6*4*n, n), Stride: 4 * n, Rows: 2 * n}
		f.Up = f.Gate
		f.Up.First, f.Activation = 2*n, op.GELU
		f.Gate.Scales, f.Up.Scales, f.Down.Scales = t.floats(6, 1, 0.3), t.floats(6, 1, 0.3), t.floats(6, 1, 0.3)
		return f
	})
	add("biased and clamped", false, (*trial).variedBatches, func(t *trial) *op.Experts {
		f := t.experts(typ, 6, 4, n, n)
		f.Activation, f.Down.Scales = op.ClampedSiLU, t.floats(6, 1, 0.3)
		f.Gate.Bias, f.Up.Bias, f.Down.Bias = t.floats(6*n, 0, 5), t.floats(6*n, 0, 5), t.floats(6*n, 0, 5)
		return f
	})
	return append(cases, routingCases(typ)...)
}

// routingCases give the experts scores that a careless choice or softmax gets wrong.
func routingCases(typ quant.Type) []testCase {
	const count = 6
	n := unit(typ)
	scored := func(deviation float64) func(*trial) error {
		return func(t *trial) error {
			t.output(t.record(t.experts(typ, count, 3, n, n), n, t.selected(t.input(n)), t.selected(t.scaledInput(count, deviation))))
			return t.agree(chained, t.variedBatches()...)
		}
	}
	return []testCase{
		{"Experts/equal scores choose the first", false, func(t *trial) error {
			tied := t.slice(t.input(2), count, op.Slice{Run: 2})
			t.output(t.record(t.experts(typ, count, 4, n, n), n, t.input(n), tied))
			return t.agree(chained, t.shortBatches()...)
		}},
		{"Experts/selected rows", false, scored(1)},
		{"Experts/huge scores", false, scored(math.MaxInt16)},
		{"Experts/NaN scores stay within memory", false, func(t *trial) error {
			t.mix(t.experts(typ, count, 2, n, n))
			return staleState(t, chained)
		}},
	}
}
