package backendtest

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// pictureCases have what image encoders need, and the decoders that they feed.
func pictureCases(types []quant.Type) []testCase {
	cases := []testCase{
		{"Rope/axes", true, func(t *trial) error {
			t.output(t.record(t.withAxes(rope(72, 36, true), 1), 144, t.input(144)))
			return t.agree(precise, t.placedBatches()...)
		}},
		{"Rope/axes of two heads, selected rows", false, func(t *trial) error {
			t.output(t.record(t.withAxes(rope(36, 16, false), 2), 144, t.selected(t.input(144))))
			return t.agree(precise, t.placedBatches()...)
		}},
		{"Attention/whole and causal spans", false, wholeAndCausalSpans},
		{"Attention/transient", false, transientAttention},
		{"Layer/image encoder", false, func(t *trial) error { return imageEncoder(t, commonType(types)) }},
	}
	for i, width := range widths {
		cases = append(cases, rowCase(fmt.Sprint("Clamp/", width), i == 0, exact, func(t *trial) op.Value {
			return t.record(&op.Clamp{Low: -0.5, High: 1}, width, t.input(width))
		}), rowCase(fmt.Sprint("Mask/", width), i == 0, exact, func(t *trial) op.Value {
			zeroInHalf := t.record(&op.Clamp{High: 1}, 1, t.input(1))
			return t.record(&op.Mask{}, width, t.input(width), zeroInHalf)
		}))
	}
	for _, typ := range types {
		cases = append(cases, testCase{fmt.Sprint("MatMul/prefill/", typ), false, func(t *trial) error { return prefillProducts(t, typ) }})
	}
	return cases
}

// prefillProducts has patches of 14 by 14 pixels, long rows, a row of zeros, and a gate.
func prefillProducts(t *trial, typ quant.Type) error {
	cols := func(n int) int { return (n + typ.BlockValues() - 1) / typ.BlockValues() * typ.BlockValues() }
	x, long := t.input(cols(588)), t.scaledInput(cols(5200), 300)
	t.output(t.biased(x, typ, 150), t.glu(op.GELU, t.linear(long, typ, 19), t.linear(long, typ, 19)))
	t.output(t.biased(t.scaledInput(cols(12), 0), typ, 3))
	for _, o := range t.segment.Ops {
		if f, ok := o.Func.(*op.MatMul); ok {
			f.Prefill = true
		}
	}
	return t.agree(chained, t.shortBatches()...)
}

func (t *trial) withAxes(f *op.Rope, heads int) *op.Rope {
	for range heads * len(f.Freqs) {
		f.Axes = append(f.Axes, op.ByPosition+op.Index(t.rng.IntN(3)))
	}
	return f
}

func wholeAndCausalSpans(t *trial) error {
	f := sliding(attention(4, 2, 32), 50)
	f.Bidirectional = true
	t.attend(f)
	s := t.sequences(2, 128)
	batches := []*backend.Batch{
		t.batch(s[0].prompt(9), s[1].prompt(20)),
		t.batch(s[1].prompt(70), s[0].prompt(70)),
		t.batch(s[0].prompt(3), s[1].generate(2)),
	}
	for _, b := range batches {
		b.Spans[0].Whole = false
	}
	return t.agree(rounded, batches...)
}

// transientAttention has grouped heads of an odd width, and spans of both kinds that are long, short and of one row.
func transientAttention(t *trial) error {
	f := attention(2, 1, 38)
	if t.device.Check(op.Op{Func: f, In: make([]op.Value, 3)}, backend.Limits{Rows: 1, Spans: 1, Pages: 1}) != nil {
		f = attention(2, 1, 36) // GPUs take multiples of 4
	}
	f.Bidirectional, f.Cache.Transient = true, true
	t.attend(f)
	s := t.sequences(4, 576)
	batches := []*backend.Batch{t.batch(s[0].prompt(5), s[1].prompt(550), s[2].prompt(1)), t.batch(s[3].prompt(520))}
	batches[0].Spans[0].Whole, batches[1].Spans[0].Whole = false, false
	return t.agree(rounded, batches...)
}

// imageEncoder has two layers on one transient cache, heads of 72 as in SigLIP, and clamps around its products.
func imageEncoder(t *trial, typ quant.Type) error {
	const width, heads, headWidth = 256, 2, 72
	attend, rotate := attention(heads, heads, headWidth), t.withAxes(rope(headWidth, headWidth/2, true), 1)
	attend.Bidirectional, attend.Cache.Transient = true, true
	clamp := func(x op.Value) op.Value { return t.record(&op.Clamp{Low: -2, High: 1.5}, x.Width, x) }
	for range 2 {
		h := clamp(t.layerNorm(t.input(width), width))
		project := func() op.Value { return clamp(t.biased(h, typ, heads*headWidth)) }
		q, k, v := project(), project(), project()
		t.output(t.record(attend, q.Width, t.record(rotate, q.Width, q), t.record(rotate, k.Width, k), v))
	}
	return t.agree(chained, t.placedBatches()[0])
}
