package backendtest

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
)

// sizeCases are small, for a self-test, and cross the sizes at which a GPU
// changes kernels: 1, 2, 4, 8 and over 16 rows, and heads of 128, 256 and 512.
func sizeCases(types []quant.Type) []testCase {
	sized := func(name string, tolerance float64, record func(*trial), rows ...int) testCase {
		return testCase{"Sizes/" + name, true, func(t *trial) error {
			record(t)
			s := t.sequences(1, 32)[0]
			var batches []*backend.Batch
			for _, n := range rows {
				batches = append(batches, t.batch(s.generate(n)))
			}
			return t.agree(tolerance, batches...)
		}}
	}
	common := commonType(types)
	cases := []testCase{
		sized("experts", chained, func(t *trial) { t.mix(t.experts(common, 2, 1, unit(common), unit(common))) }, 17),
		sized("groups", precise, func(t *trial) { t.output(t.norm(t.input(64), 32)) }, 1),
		sized("delta heads", precise, func(t *trial) { t.deltaNetOfInputs(1, 1, 132) }, 2),
	}
	for _, width := range []int{128, 256, 512} {
		cases = append(cases, sized(fmt.Sprint("heads of ", width), rounded, func(t *trial) { t.attend(attention(1, 1, width)) }, 17, 1))
	}
	for _, typ := range types {
		cases = append(cases, sized(fmt.Sprint("rows/", typ), rounded, func(t *trial) { t.output(t.linear(t.input(unit(typ)), typ, 32)) }, 2, 4, 8))
	}
	return cases
}
