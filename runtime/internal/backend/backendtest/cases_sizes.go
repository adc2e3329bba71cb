package backendtest

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// sizeCases are small, for a self-test, and cross the sizes at which a GPU
// changes kernels: each power of two up to 128 rows, and heads of 128, 256 and 512.
func sizeCases(types []quant.Type) []testCase {
	sized := func(name string, tolerance float64, record func(*trial), rows ...int) testCase {
		return testCase{"Sizes/" + name, true, func(t *trial) error {
			record(t)
			total := 0
			for _, n := range rows {
				total += n
			}
			s := t.sequences(1, total)[0]
			var batches []*backend.Batch
			for _, n := range rows {
				batches = append(batches, t.batch(s.generate(n)))
			}
			return t.agree(tolerance, batches...)
		}}
	}
	common := commonType(types)
	cases := []testCase{
		sized("experts", chained, func(t *trial) { t.mix(t.experts(common, 2, 1, unit(common), unit(common))) }, 17, 33, 65),
		sized("split gate", chained, func(t *trial) { t.gatedLayer(common) }, 16, 17),
		sized("groups", precise, func(t *trial) { t.output(t.norm(t.input(64), 32)) }, 1),
		sized("delta heads", precise, func(t *trial) { t.deltaNetOfInputs(1, 1, 132) }, 2),
	}
	for _, width := range []int{128, 256, 512} {
		attend := func(t *trial) { t.attend(attention(1, 1, width)) }
		// Past 64 positions, a GPU may divide them among blocks.
		cases = append(cases, sized(fmt.Sprint("heads of ", width), rounded, attend, 17, 1), sized(fmt.Sprint("drafts/heads of ", width), rounded, attend, 63, 3, 1))
	}
	for _, typ := range types {
		cases = append(cases, sized(fmt.Sprint("rows/", typ), rounded, func(t *trial) { t.output(t.linear(t.input(unit(typ)), typ, 32)) }, 2, 4, 8, 17, 65))
	}
	return cases
}

// gatedLayer has rows long enough for a GPU to split them, and few of them.
func (t *trial) gatedLayer(typ quant.Type) {
	const width = 512
	x, hidden := t.input(width), unit(typ)
	gated := t.record(&op.GLU{}, hidden, t.biased(x, typ, hidden), t.linear(x, typ, hidden))
	t.output(t.add(t.linear(gated, typ, 32), t.linear(x, typ, 32)))
}
