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

// routed records experts after the usual Route.
func (t *trial) routed(f *op.Experts, x, scores op.Value) op.Value {
	return t.record(f, x.Width, x, t.record(&op.Route{Used: f.Used, Normalize: true, Scale: 1}, 2*f.Used, scores))
}

// mix records experts over random rows and scores.
func (t *trial) mix(f *op.Experts) { t.output(t.routed(f, t.input(f.Down.Rows), t.input(f.Count))) }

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
	add("their own gates", false, (*trial).variedBatches, func(t *trial) *op.Experts {
		f := t.experts(typ, 5, 2, n, 2*n)
		f.Gate, f.Activation, f.Up.Scales = op.Bank{}, op.ReLU, t.floats(5, 1, 0.3)
		return f
	})
	return slices.Concat(cases, routedCases(typ), routeCases(), headCases(types))
}

// routedCases give the experts scores that a careless choice or softmax gets wrong.
func routedCases(typ quant.Type) []testCase {
	const count = 6
	n := unit(typ)
	scored := func(deviation float64) func(*trial) error {
		return func(t *trial) error {
			t.output(t.routed(t.experts(typ, count, 3, n, n), t.selected(t.input(n)), t.selected(t.scaledInput(count, deviation))))
			return t.agree(chained, t.variedBatches()...)
		}
	}
	return []testCase{
		{"Experts/equal scores choose the first", false, func(t *trial) error {
			tied := t.slice(t.input(2), count, op.Slice{Run: 2})
			t.output(t.routed(t.experts(typ, count, 4, n, n), t.input(n), tied))
			return t.agree(chained, t.shortBatches()...)
		}},
		{"Experts/selected rows", false, scored(1)},
		{"Experts/huge scores", false, scored(math.MaxInt16)},
		{"Experts/NaN scores stay within memory", false, func(t *trial) error {
			t.mix(t.experts(typ, count, 2, n, n))
			return staleState(t, chained)
		}},
		{"Experts/NaN routes stay within memory", false, func(t *trial) error {
			t.mix(t.experts(typ, count, 2, n, n))
			t.outputEverything()
			return staleState(t, chained)
		}},
		{"Experts/routes from another segment", false, func(t *trial) error {
			t.mix(t.experts(typ, count, 2, n, n))
			return opPerSegment(t, chained)
		}},
	}
}

func routeCases() []testCase {
	var cases []testCase
	for i, c := range []struct {
		name   string
		count  int
		biased bool
		op.Route
	}{
		{"DeepSeek 3", 64, true, op.Route{Used: 6, Sigmoid: true, Normalize: true, Scale: 2.5, Groups: 8, UsedGroups: 3}},
		{"softmax", 130, false, op.Route{Used: 8, Normalize: true, Scale: 1}},
		{"softmax, not normalized", 37, false, op.Route{Used: 3, Scale: 1}},
		{"softmax, biased", 40, true, op.Route{Used: 4, Normalize: true, Scale: 1}},
		{"softmax, in groups", 160, false, op.Route{Used: 6, Scale: 16, Groups: 8, UsedGroups: 3}},
		{"sigmoid", 5, false, op.Route{Used: 5, Sigmoid: true, Scale: 0.5}},
		{"the most", op.MaxExperts, true, op.Route{Used: op.MaxUsedExperts, Sigmoid: true, Scale: 1, Groups: op.MaxExpertGroups, UsedGroups: 31}},
	} {
		cases = append(cases, rowCase("Route/"+c.name, i == 0, precise, func(t *trial) op.Value {
			f := c.Route
			if c.biased {
				f.Bias = t.floats(c.count, 0, 0.1)
			}
			routes := t.record(&f, 2*f.Used, t.input(c.count))
			// Beside the experts' numbers, an error in the weights would be lost.
			t.output(t.slice(routes, f.Used, op.Slice{Start: 1, Run: 1, Stride: 2}))
			return routes
		}))
	}
	return cases
}

// headCases have heads that are whole vectors and tiles, and heads that are not.
func headCases(types []quant.Type) []testCase {
	var cases []testCase
	add := func(name string, quick bool, typ quant.Type, heads, rows, cols int, selected bool) {
		cases = append(cases, rowCase("HeadMatMul/"+name, quick, rounded, func(t *trial) op.Value {
			x := t.input(heads * cols)
			if selected {
				x = t.selected(x)
			}
			return t.record(&op.HeadMatMul{Weights: t.matrix(typ, heads*rows, cols), Heads: heads}, heads*rows, x)
		}))
	}
	common := commonType(types)
	add("brief", true, common, 3, 32, unit(common), false)
	add("selected rows", false, common, 2, 160, 2*unit(common), true)
	for _, typ := range types {
		if typ.BlockValues() == 1 || typ == quant.Q4_K || typ == quant.Q5_0 {
			add(fmt.Sprint("odd/", typ), false, typ, 3, 21, max(typ.BlockValues(), 19), false)
		}
	}
	return cases
}
