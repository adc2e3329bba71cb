package backendtest

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// rowCases test the ops without weights or state, at a width that suits vector code and one that does not.
func rowCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, tolerance float64, record func(*trial) op.Value) {
		cases = append(cases, testCase{name, quick, func(t *trial) error {
			t.output(record(t))
			return t.agree(tolerance, t.variedBatches()...)
		}})
	}
	for _, width := range []int{320, 37} {
		quick := width == 320
		add(fmt.Sprint("Norm/", width), quick, precise, func(t *trial) op.Value { return t.norm(t.input(width), width) })
		add(fmt.Sprint("Add/", width), quick, exact, func(t *trial) op.Value { return t.add(t.input(width), t.input(width)) })
		add(fmt.Sprint("Select/", width), quick, exact, func(t *trial) op.Value { return t.selected(t.input(width)) })
		add(fmt.Sprint("GLU/", width), quick, precise, func(t *trial) op.Value {
			return t.record(&op.GLU{}, width, t.scaledInput(width, 3), t.input(width))
		})
	}
	add("Norm/groups", false, precise, func(t *trial) op.Value { return t.norm(t.input(3*48), 48) })
	add("Norm/epsilon", false, precise, func(t *trial) op.Value { return t.norm(t.scaledInput(64, 1e-3), 64) })
	add("GLU/huge gates", false, precise, func(t *trial) op.Value {
		return t.record(&op.GLU{}, 64, t.scaledInput(64, 200), t.input(64))
	})

	for i, f := range []*op.Rope{rope(64, 32, false), rope(64, 32, true), rope(80, 10, false), rope(80, 10, true)} {
		name := fmt.Sprintf("Rope/%d pairs of %d, halves %t", len(f.Freqs), f.HeadWidth, f.Halves)
		cases = append(cases, testCase{name, i == 0, func(t *trial) error {
			t.output(t.record(f, 3*f.HeadWidth, t.input(3*f.HeadWidth)))
			far := t.sequences(1, 100_003)[0]
			far.length = 100_000 // where a careless sine loses its digits
			return t.agree(precise, append(t.briefBatches(), t.batch(far.generate(3)))...)
		}})
	}
	return cases
}

// weightCases test Embed and MatMul in each type. Row counts leave a remainder
// for any tile, and lengths an odd number of blocks.
func weightCases(types []quant.Type) []testCase {
	var cases []testCase
	for _, typ := range types {
		block := max(typ.BlockValues(), 32)
		cases = append(cases,
			testCase{fmt.Sprint("Embed/", typ), true, func(t *trial) error {
				t.output(t.record(&op.Embed{Table: t.matrix(typ, vocabulary, 3*block)}, 3*block))
				return t.agree(precise, t.briefBatches()...)
			}},
			matMulCase(typ, 37, 256+block, true, (*trial).briefBatches),
			matMulCase(typ, 67, block, false, (*trial).variedBatches),
			matMulCase(typ, 21, 3*block, false, (*trial).columnBatches),
			matMulCase(typ, 18, 2048+block, false, (*trial).briefBatches),
			matMulCase(typ, 150, 256, false, func(t *trial) []*backend.Batch {
				s := t.sequences(1, 132)[0]
				return []*backend.Batch{t.batch(s.prompt(131)), t.batch(s.generate(1))}
			}),
			testCase{fmt.Sprintf("MatMul/%s/extreme inputs", typ), false, func(t *trial) error { return extremeInputs(t, typ) }},
		)
		if typ.BlockValues() == 1 {
			cases = append(cases, matMulCase(typ, 19, 40, false, (*trial).briefBatches))
		}
	}
	return cases
}

func matMulCase(typ quant.Type, rows, cols int, quick bool, batches func(*trial) []*backend.Batch) testCase {
	return testCase{fmt.Sprintf("MatMul/%s/%dx%d", typ, rows, cols), quick, func(t *trial) error {
		if x := t.input(cols); rows%2 == 1 {
			t.output(t.biased(x, typ, rows))
		} else {
			t.output(t.linear(x, typ, rows))
		}
		return t.agree(tolerance(typ), batches(t)...)
	}}
}

func tolerance(typ quant.Type) float64 {
	if typ == quant.F32 {
		return precise
	}
	return rounded
}

// columnBatches has each small number of generated rows.
func (t *trial) columnBatches() []*backend.Batch {
	s := t.sequences(1, 64)[0]
	var batches []*backend.Batch
	for rows := 1; rows <= 9; rows++ {
		batches = append(batches, t.batch(s.generate(rows)))
	}
	return batches
}

// extremeInputs multiplies rows that are all zero, which must not divide by
// their scale, and rows of one sign and size, which fill integer sums the most.
func extremeInputs(t *trial, typ quant.Type) error {
	const rows, cols = 32, 512
	y := t.linear(t.input(cols), typ, rows)
	t.output(y)
	if typ.BlockValues() > 1 {
		// The codes are the last 16 bytes of most blocks: all ones is the largest of each.
		data := t.segment.Ops[0].Weights().Data
		for end := typ.BlockBytes(); end <= len(data)/2 && typ != quant.Q6_K; end += typ.BlockBytes() {
			for i := end - typ.BlockValues()/2; i < end; i++ {
				data[i] = 0xff
			}
		}
	}
	s := t.sequences(1, 32)[0]
	batches := []*backend.Batch{t.batch(s.prompt(12)), t.batch(s.generate(3))}
	p, err := t.compilePair(batches, t.segment)
	if err != nil {
		return err
	}
	for _, b := range batches {
		in := t.inputs(t.segment, b)
		for i := range in[0] {
			in[0][i] = float32(i/cols%3-1) * 4
		}
		if err := p.agree(0, b, in, tolerance(typ)); err != nil {
			return err
		}
	}
	return nil
}
