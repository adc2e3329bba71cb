package backendtest

import (
	"fmt"
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// vocabulary is the number of rows in every embedding table.
const vocabulary = 45

func (t *trial) value(width int, selected bool) op.Value {
	t.values++
	return op.Value{ID: t.values - 1, Width: width, Selected: selected}
}

// input declares a value that the test fills with random rows.
func (t *trial) input(width int) op.Value {
	v := t.value(width, false)
	t.segment.In = append(t.segment.In, v)
	return v
}

// scaledInput is input with another standard deviation than one.
func (t *trial) scaledInput(width int, deviation float64) op.Value {
	v := t.input(width)
	if t.deviations == nil {
		t.deviations = make(map[op.Value]float64)
	}
	t.deviations[v] = deviation
	return v
}

// output declares values that the test compares.
func (t *trial) output(values ...op.Value) { t.segment.Out = append(t.segment.Out, values...) }

func (t *trial) record(f op.Func, width int, in ...op.Value) op.Value {
	_, selects := f.(*op.Select)
	out := t.value(width, selects || len(in) > 0 && in[0].Selected)
	t.segment.Ops = append(t.segment.Ops, op.Op{Name: fmt.Sprint(f.Kind(), out.ID), Func: f, In: in, Out: out})
	return out
}

func (t *trial) floats(n int, mean, deviation float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(mean + deviation*t.rng.NormFloat64())
	}
	return values
}

// matrix makes weights that keep the size of the values they multiply.
func (t *trial) matrix(typ quant.Type, rows, cols int) *op.Matrix {
	m := &op.Matrix{Name: fmt.Sprint("weight", t.values), Type: typ, Rows: rows, Cols: cols, Data: make([]byte, rows*typ.RowBytes(cols))}
	quant.Random(typ, t.rng, m.Data, float32(1/math.Sqrt(float64(cols))))
	return m
}

func (t *trial) linear(x op.Value, typ quant.Type, width int) op.Value {
	return t.record(&op.MatMul{Weights: t.matrix(typ, width, x.Width)}, width, x)
}

func (t *trial) biased(x op.Value, typ quant.Type, width int) op.Value {
	return t.record(&op.MatMul{Weights: t.matrix(typ, width, x.Width), Bias: t.floats(width, 0, 0.5)}, width, x)
}

func (t *trial) norm(x op.Value, group int) op.Value {
	return t.record(&op.Norm{Gain: t.floats(group, 1, 0.2), Epsilon: 1e-5}, x.Width, x)
}

func (t *trial) add(x, y op.Value) op.Value { return t.record(&op.Add{}, x.Width, x, y) }

func (t *trial) layerNorm(x op.Value, group int) op.Value {
	return t.record(&op.Norm{Gain: t.floats(group, 1, 0.2), Bias: t.floats(group, 0, 0.5), Center: true, Epsilon: 1e-12}, x.Width, x)
}

func (t *trial) glu(a op.Activation, gate, up op.Value) op.Value {
	return t.record(&op.GLU{Activation: a}, up.Width, gate, up)
}

func (t *trial) scale(x op.Value, factors int) op.Value {
	return t.record(&op.Scale{Factors: t.floats(factors, 1, 0.3)}, x.Width, x)
}

func (t *trial) slice(x op.Value, width int, f op.Slice) op.Value { return t.record(&f, width, x) }

func (t *trial) selected(x op.Value) op.Value { return t.record(&op.Select{}, x.Width, x) }

func rope(headWidth, pairs int, halves bool) *op.Rope {
	f := &op.Rope{HeadWidth: headWidth, Scale: 1.125, Halves: halves}
	for i := range pairs {
		f.Freqs = append(f.Freqs, float32(math.Pow(10000, -float64(i)/float64(pairs))))
	}
	return f
}

func attention(heads, cacheHeads, headWidth int) *op.Attention {
	return &op.Attention{
		Cache: &op.Cache{Name: "kv", Heads: cacheHeads, HeadWidth: headWidth},
		Heads: heads,
		Scale: float32(1 / math.Sqrt(float64(headWidth))),
	}
}

func sliding(f *op.Attention, window int) *op.Attention {
	f.Window, f.Cache.Window = window, window
	return f
}

func narrow(f *op.Attention, values int) *op.Attention {
	f.Cache.NarrowValues = values
	return f
}

func latent(f *op.Attention, values int) *op.Attention {
	f.Cache.Latent = true
	return narrow(f, values)
}

func cached(f *op.Attention, keys, values op.CacheType) *op.Attention {
	f.Cache.Keys, f.Cache.Values = keys, values
	return f
}

// attend records attention over random inputs. Its queries are large, so that a
// few positions dominate each row and a wrong one shows.
func (t *trial) attend(f *op.Attention) {
	widths := f.InputWidths()
	in := []op.Value{t.scaledInput(widths[0], 2)}
	for _, width := range widths[1:] {
		in = append(in, t.input(width))
	}
	t.output(t.record(f, f.Heads*f.Cache.ValueWidth(), in...))
}
