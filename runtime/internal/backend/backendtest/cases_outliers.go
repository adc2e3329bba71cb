package backendtest

import (
	"fmt"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

func outlierCases(types []quant.Type) (cases []testCase) {
	for _, typ := range types {
		if !slices.Contains([]quant.Type{quant.Q4_0, quant.Q4_1, quant.Q5_0, quant.Q5_1, quant.Q8_0, quant.Q4_K, quant.Q5_K, quant.Q6_K}, typ) {
			continue
		}
		cases = append(cases, testCase{fmt.Sprint("Outliers/fixed/", typ), typ == commonType(types), func(t *trial) error {
			x := t.layerNorm(t.input(512), 512)
			for i, channel := range []int{0, 77, 300, 511} {
				last[*op.Norm](t).Bias[channel] = float32(40 - 80*(i%2))
			}
			t.output(t.biased(x, typ, 267), t.linear(x, typ, 140))
			s := t.sequences(1, 22)[0]
			// Rounded with the rest, they would give an error of 1e-4 or more.
			return t.agree(3e-5, t.batch(s.prompt(1)), t.batch(s.prompt(17)), t.batch(s.generate(3)), t.batch(s.generate(1)))
		}}, testCase{fmt.Sprint("Outliers/changing/", typ), false, func(t *trial) error {
			t.output(t.linear(t.spikyNorm(), typ, 550))
			return t.agree(rounded, t.variedBatches()...)
		}}, testCase{fmt.Sprint("Outliers/gated/", typ), false, func(t *trial) error {
			x := t.norm(t.input(256), 256)
			last[*op.Norm](t).Gain[9] = 20
			t.output(t.glu(op.SiLU, t.linear(x, typ, 300), t.linear(x, typ, 300)))
			return t.agree(rounded, t.variedBatches()...)
		}}, testCase{fmt.Sprint("Outliers/invariant/", typ), false, func(t *trial) error {
			x := t.spikyNorm()
			t.output(t.glu(op.SiLU, t.linear(x, typ, 550), t.linear(x, typ, 550)))
			return invariant(t, 41)
		}})
	}
	return append(cases, testCase{"Outliers/tall matrices", false, func(t *trial) error { return tallProducts(t, commonType(types)) }})
}

// tallProducts has enough rows for the largest pieces of work that a backend makes.
func tallProducts(t *trial, typ quant.Type) error {
	const rows = 12320
	x := t.spikyNorm()
	t.output(t.glu(op.SiLU, t.biased(x, typ, rows), t.linear(x, typ, rows)))
	s := t.sequences(1, 8)[0]
	return t.agree(chained, t.batch(s.prompt(5)), t.batch(s.generate(2)), t.batch(s.generate(1)))
}

// spikyNorm has more channels that may stand out than a backend would keep columns for.
func (t *trial) spikyNorm() op.Value {
	x := t.norm(t.input(1024), 1024)
	for channel := 3; channel < 1024; channel += 17 {
		last[*op.Norm](t).Gain[channel] = 4
	}
	return x
}
