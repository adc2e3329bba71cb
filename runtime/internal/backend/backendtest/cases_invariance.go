package backendtest

import (
	"errors"
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func invarianceCases(types []quant.Type) []testCase {
	cases := []testCase{{"Invariant/long attention", false, func(t *trial) error {
		t.attend(attention(6, 2, 32))
		return invariant(t, 700)
	}}, {"Invariant/sliding Q8 attention", false, func(t *trial) error {
		t.attend(cached(sliding(attention(4, 2, 32), 70), op.CacheQ8, op.CacheQ8))
		return invariant(t, 300)
	}}, {"Invariant/Conv", false, func(t *trial) error {
		t.output(t.conv(t.input(72), 4))
		return invariant(t, 41)
	}}, {"Invariant/DeltaNet", false, func(t *trial) error {
		t.deltaNetOfInputs(4, 2, 32)
		return invariant(t, 150)
	}}, {"Invariant/Scan", false, func(t *trial) error {
		t.scanOfInputs(4, 32, 2, 16, 1)
		return invariant(t, 41)
	}}, {"Invariant/latent attention", false, func(t *trial) error {
		typ := commonType(types)
		t.output(t.record(&op.HeadMatMul{Weights: t.matrix(typ, 3*64, unit(typ)), Heads: 3}, 3*64, t.input(3*unit(typ))))
		t.attend(latent(attention(3, 1, 40), 32))
		return invariant(t, 300)
	}}, {"Invariant/hybrid layer", false, func(t *trial) error {
		t.hybridLayer(commonType(types))
		return invariant(t, 41)
	}}}
	for _, typ := range types {
		cases = append(cases, testCase{fmt.Sprint("Invariant/layer/", typ), false, func(t *trial) error {
			t.layer(typ)
			return invariant(t, 41)
		}}, testCase{fmt.Sprint("Invariant/experts/", typ), false, func(t *trial) error {
			t.mix(t.experts(typ, 3, 2, unit(typ), unit(typ)))
			return invariant(t, 23)
		}})
	}
	return cases
}

// invariant runs a prompt and seven generated tokens twice: alone and one token
// at a time, then cut differently, as one draft, and beside another sequence.
func invariant(t *trial, promptRows int) error {
	const generated = 7
	s := t.sequences(3, promptRows+2*generated)
	alone := []*backend.Batch{t.batch(s[0].prompt(promptRows))}
	for range generated {
		alone = append(alone, t.batch(s[0].generate(1)))
	}
	crowded := []*backend.Batch{
		t.batch(s[2].prompt(5), s[1].prompt(1)),
		t.batch(s[2].generate(2), s[1].prompt(promptRows-4)),
		t.batch(s[2].prompt(4), s[1].prompt(3)),
		t.batch(s[2].generate(1), s[1].generate(generated)),
	}
	e, err := t.compile(t.device, append(crowded, alone...), t.segment)
	if err != nil {
		return err
	}
	text := t.inputs(t.segment, t.batch(backend.Span{Rows: promptRows + generated}))
	var results [2][]float32
	for i, batches := range [][]*backend.Batch{alone, crowded} {
		for _, b := range batches {
			rows, err := t.runLastSpan(e, b, text)
			if err != nil {
				return err
			}
			results[i] = append(results[i], rows...)
		}
	}
	n := (1 + generated) * t.segment.Out[0].Width
	if !sameBits(results[0][len(results[0])-n:], results[1][len(results[1])-n:]) {
		return errors.New("a row's result must not depend on the rest of its batch")
	}
	return nil
}

// runLastSpan runs a batch whose last span reads its rows from text, and returns that span's results.
func (t *trial) runLastSpan(e backend.Executable, b *backend.Batch, text [][]float32) ([]float32, error) {
	last := b.Spans[len(b.Spans)-1]
	in := t.inputs(t.segment, b)
	for i, v := range t.segment.In {
		copy(in[i][(len(b.Tokens)-last.Rows)*v.Width:], text[i][last.Start*v.Width:last.End()*v.Width])
	}
	out, err := run(e, 0, t.segment, b, in)
	if err != nil {
		return nil, err
	}
	return out[0][len(out[0])-rowsOf(t.segment.Out[0], last)*t.segment.Out[0].Width:], nil
}

func rowsOf(v op.Value, s backend.Span) int {
	if v.Selected {
		return s.Outputs
	}
	return s.Rows
}
