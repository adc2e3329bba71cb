package backendtest

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// familyCases record the ops in the orders that real models give them, so that a
// fusion which overlooks a field or a second reader shows.
func familyCases(types []quant.Type) []testCase {
	var cases []testCase
	for _, family := range []struct {
		name   string
		record func(*trial, quant.Type)
	}{{"hybrid", (*trial).hybridLayer}, {"gemma", (*trial).gemmaLayer}, {"bert", (*trial).bertLayer}} {
		add := func(name string, run func(*trial) error) {
			cases = append(cases, testCase{"Layer/" + family.name + name, false, func(t *trial) error {
				family.record(t, commonType(types))
				return run(t)
			}})
		}
		add("", func(t *trial) error { return t.agree(chained, t.variedBatches()...) })
		add("/every value leaves", func(t *trial) error {
			t.outputEverything()
			return t.agree(chained, t.shortBatches()...)
		})
		add("/an op in each segment", func(t *trial) error { return opPerSegment(t, chained) })
	}
	return cases
}

// hybridLayer is Qwen3.5's: a DeltaNet, and experts beside a gated shared one.
// The router reads the layer's input, so that no rounding can change its choice.
func (t *trial) hybridLayer(typ quant.Type) {
	const width, heads, headWidth = 256, 8, 32
	x := t.input(width)
	h := t.norm(x, width)
	mixed, z := t.linear(h, typ, (2*2+heads)*headWidth), t.linear(h, typ, width)
	gates := t.linear(h, quant.F32, 2*heads)
	beta, alpha := t.slice(gates, heads, op.Slice{Run: heads}), t.slice(gates, heads, op.Slice{Start: heads, Run: heads})
	a := t.glu(op.SiLU, z, t.deltaNet(t.conv(mixed, 4), alpha, beta, 2))
	a, h, x = t.selected(a), t.selected(h), t.selected(x)
	x = t.add(x, t.linear(a, typ, width))

	scores, gate := t.linear(h, quant.F32, 4), t.linear(h, quant.F32, 1)
	h = t.norm(x, width)
	routed := t.routed(t.experts(typ, 4, 2, width, width), h, scores)
	shared := t.linear(t.glu(op.SiLU, t.linear(h, typ, width), t.linear(h, typ, width)), typ, width)
	t.output(t.add(x, t.add(routed, t.glu(op.Sigmoid, gate, shared))))
}

// gemmaLayer has norms on heads and after branches, GELU, scales and a soft cap.
// Its queries grow with position, as Mistral's do, and its keys do not.
func (t *trial) gemmaLayer(typ quant.Type) {
	const width, headWidth = 256, 64
	growing := rope(headWidth, headWidth/2, true)
	growing.Growth, growing.Period = 0.1, 8

	x := t.scale(t.input(width), 1)
	h := t.norm(x, width)
	q, k := t.linear(h, typ, width), t.linear(h, typ, headWidth)
	v := t.norm(k, headWidth)
	q = t.record(growing, width, t.norm(q, headWidth))
	k = t.record(rope(headWidth, headWidth/2, true), headWidth, t.norm(k, headWidth))
	a := t.record(sliding(attention(width/headWidth, 1, headWidth), 12), width, q, k, v)
	x = t.add(x, t.norm(t.linear(a, typ, width), width))
	h = t.norm(x, width)
	h = t.linear(t.glu(op.GELU, t.linear(h, typ, width), t.linear(h, typ, width)), typ, width)
	x = t.scale(t.add(x, t.norm(h, width)), width)
	t.output(t.record(&op.Activate{Activation: op.Tanh, Cap: 3}, vocabulary, t.linear(t.norm(t.selected(x), width), typ, vocabulary)))
}

// bertLayer has one product for queries, keys and values, and centered norms that products read.
func (t *trial) bertLayer(typ quant.Type) {
	const width, headWidth = 256, 32
	attend := attention(width/headWidth, width/headWidth, headWidth)
	attend.Bidirectional = true

	x := t.layerNorm(t.input(width), width)
	all := t.biased(x, typ, 3*width)
	third := func(i int) op.Value { return t.slice(all, width, op.Slice{Start: i * width, Run: width}) }
	a := t.record(attend, width, third(0), third(1), third(2))
	x = t.layerNorm(t.add(x, t.biased(a, typ, width)), width)
	h := t.record(&op.Activate{Activation: op.GELU}, width, t.biased(x, typ, width))
	t.output(t.layerNorm(t.add(x, t.biased(h, typ, width)), width))
}
