package backendtest

import (
	"fmt"

	"mkbundle/runtime/internal/op"
)

// rowCase tests ops without weights or state.
func rowCase(name string, quick bool, tolerance float64, record func(*trial) op.Value) testCase {
	return testCase{name, quick, func(t *trial) error {
		t.output(record(t))
		if quick {
			return t.agree(tolerance, t.briefBatches()...)
		}
		return t.agree(tolerance, t.variedBatches()...)
	}}
}

// widths has one that suits vector code and one that does not.
var widths = []int{320, 37}

func rowCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, tolerance float64, record func(*trial) op.Value) {
		cases = append(cases, rowCase(name, quick, tolerance, record))
	}
	for _, width := range widths {
		quick := width == widths[0]
		add(fmt.Sprint("Norm/", width), quick, precise, func(t *trial) op.Value { return t.norm(t.input(width), width) })
		add(fmt.Sprint("Norm/centered/", width), false, precise, func(t *trial) op.Value { return t.layerNorm(t.input(width), width) })
		add(fmt.Sprint("Add/", width), quick, exact, func(t *trial) op.Value { return t.add(t.input(width), t.input(width)) })
		add(fmt.Sprint("Select/", width), quick, exact, func(t *trial) op.Value { return t.selected(t.input(width)) })
		add(fmt.Sprint("Scale/", width), quick, exact, func(t *trial) op.Value { return t.scale(t.input(width), width) })
		add(fmt.Sprint("Scale/one factor/", width), false, exact, func(t *trial) op.Value { return t.scale(t.input(width), 1) })
	}
	add("Norm/groups", false, precise, func(t *trial) op.Value { return t.norm(t.input(3*48), 48) })
	add("Norm/centered/groups", false, precise, func(t *trial) op.Value { return t.layerNorm(t.input(3*48), 48) })
	add("Norm/epsilon", false, precise, func(t *trial) op.Value { return t.norm(t.scaledInput(64, 1e-3), 64) })
	add("Norm/bias alone", false, precise, func(t *trial) op.Value {
		return t.record(&op.Norm{Gain: t.floats(40, 1, 0.2), Bias: t.floats(40, 0, 1), Epsilon: 1e-5}, 40, t.input(40))
	})
	add("Slice/one run", false, exact, func(t *trial) op.Value { return t.slice(t.input(100), 37, op.Slice{Start: 63, Run: 37}) })
	add("Slice/strided", true, exact, func(t *trial) op.Value {
		return t.slice(t.input(192), 96, op.Slice{Start: 32, Run: 32, Stride: 64})
	})
	add("Slice/repeated, selected rows", false, exact, func(t *trial) op.Value {
		return t.slice(t.selected(t.input(9)), 15, op.Slice{Start: 1, Run: 5})
	})
	add("Concat/heads", true, exact, func(t *trial) op.Value { return t.record(&op.Concat{Heads: 3}, 3*39, t.input(3*32), t.input(3*7)) })
	add("Concat/selected rows", false, exact, func(t *trial) op.Value {
		return t.record(&op.Concat{Heads: 1}, 1105, t.selected(t.input(5)), t.selected(t.input(1100)))
	})
	return cases
}

func activationCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, record func(*trial) op.Value) {
		cases = append(cases, rowCase(name, quick, precise, record))
	}
	for a := op.SiLU; a <= op.Identity; a++ {
		// The first deviation reaches the clamp, and the second overflows a careless exp.
		for i, deviation := range []float64{4, 200} {
			width := widths[i]
			add(fmt.Sprintf("GLU/%s/%d", a, width), i == 0 && a == op.SiLU, func(t *trial) op.Value {
				return t.glu(a, t.scaledInput(width, deviation), t.scaledInput(width, 4))
			})
			add(fmt.Sprintf("Activate/%s/%d", a, width), i == 0 && a == op.GELU, func(t *trial) op.Value {
				return t.record(&op.Activate{Activation: a}, width, t.scaledInput(width, deviation))
			})
		}
	}
	for _, width := range widths {
		add(fmt.Sprint("GLU/one gate for the row/", width), false, func(t *trial) op.Value {
			return t.glu(op.Sigmoid, t.scaledInput(1, 2), t.input(width))
		})
		add(fmt.Sprint("GLU/a gate for each head/", width), false, func(t *trial) op.Value {
			return t.glu(op.Sigmoid, t.scaledInput(3, 2), t.input(3*width))
		})
		add(fmt.Sprint("GLU/its own gate/", width), false, func(t *trial) op.Value {
			x := t.input(width)
			return t.glu(op.ReLU, x, x)
		})
		add(fmt.Sprint("XIELU/", width), width == widths[0], func(t *trial) op.Value {
			return t.record(&op.XIELU{Slope: 0.5, Positive: 0.2, Negative: 1.3}, width, t.scaledInput(width, 1000/float64(width)))
		})
		add(fmt.Sprint("Activate/soft cap/", width), false, func(t *trial) op.Value {
			return t.record(&op.Activate{Activation: op.Tanh, Cap: 30}, width, t.selected(t.scaledInput(width, 20)))
		})
	}
	return cases
}

func ropeCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, f *op.Rope) {
		cases = append(cases, testCase{"Rope/" + name, quick, func(t *trial) error {
			t.output(t.record(f, 3*f.HeadWidth, t.input(3*f.HeadWidth)))
			far := t.sequences(1, 100_003)[0]
			far.length = 100_000 // where a careless sine loses its digits
			return t.agree(precise, append(t.briefBatches(), t.batch(far.generate(3)))...)
		}})
	}
	for i, f := range []*op.Rope{rope(64, 32, false), rope(64, 32, true), rope(80, 10, false), rope(80, 10, true), rope(512, 256, true)} {
		add(fmt.Sprintf("%d pairs of %d, halves %t", len(f.Freqs), f.HeadWidth, f.Halves), i == 0, f)
	}
	growing := rope(64, 32, false)
	growing.Growth, growing.Period = 0.1, 16
	add("growing scale", false, growing)
	return append(cases, rowCase("Rope/selected rows", false, precise, func(t *trial) op.Value {
		return t.record(rope(32, 16, true), 64, t.selected(t.input(64)))
	}))
}
