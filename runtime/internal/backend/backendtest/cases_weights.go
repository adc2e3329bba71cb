package backendtest

import (
	"bytes"
	"fmt"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// weightCases test Embed and MatMul in each type. Row counts leave a remainder
// for any tile, and lengths an odd number of blocks.
func weightCases(types []quant.Type) []testCase {
	cases := []testCase{{"Embed/positions and texts", true, embedPlaces}}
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
			testCase{fmt.Sprintf("MatMul/%s/coarse", typ), false, func(t *trial) error { return coarseProducts(t, typ) }},
		)
		if typ.BlockValues() == 1 {
			cases = append(cases, matMulCase(typ, 19, 40, false, (*trial).briefBatches))
		}
	}
	return cases
}

func embedPlaces(t *trial) error {
	for by := op.ByPosition; by <= op.ByColumn; by++ {
		t.output(t.record(&op.Embed{Table: t.matrix(quant.F32, 40, 48), By: by}, 48))
	}
	return t.agree(exact, t.placedBatches()...)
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
	if typ.Quantized() {
		data, size := t.segment.Ops[0].Weights().Data, typ.BlockBytes()
		for i, sign := range []int{1, -1} {
			quarter := data[i*len(data)/4 : (i+1)*len(data)/4]
			copy(quarter, bytes.Repeat(extremeBlock(typ, quarter[:size], sign), len(quarter)/size))
		}
	}
	s := t.sequences(1, 32)[0]
	batches := []*backend.Batch{t.batch(s.prompt(12)), t.batch(s.generate(3)), t.batch(s.prompt(17))}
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

// extremeBlock changes each byte of a block so that the codes have the highest
// sum, or with a negative sign the lowest, while the scales stay as they are.
func extremeBlock(typ quant.Type, block []byte, sign int) []byte {
	groups := typ.BlockValues() / quant.GroupValues
	codes, factors := make([]int8, typ.BlockValues()), make([]float32, 2*groups)
	sum := func() (total int) {
		quant.Unpack(typ, codes, factors[:groups], factors[groups:], block)
		for _, code := range codes {
			total += sign * int(code)
		}
		return total
	}
	best, original := sum(), slices.Clone(factors)
	for i, kept := range block {
		for _, candidate := range []byte{0x00, 0x55, 0x77, 0x7f, 0x80, 0xaa, 0xff} {
			block[i] = candidate
			if total := sum(); total > best && sameBits(factors, original) {
				best, kept = total, candidate
			}
		}
		block[i] = kept
	}
	return block
}

// coarseProducts allows the one bit that a backend may drop.
func coarseProducts(t *trial, typ quant.Type) error {
	t.output(t.biased(t.layerNorm(t.input(512), 512), typ, 70))
	t.segment.Ops[len(t.segment.Ops)-1].Func.(*op.MatMul).Coarse = true
	return t.agree(2*rounded, t.shortBatches()...)
}
