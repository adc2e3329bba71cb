package backendtest

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// chained is the tolerance after the several roundings of a whole layer.
const chained = 4 * rounded

// layer records a whole model of one layer, in the order that invites a
// backend's fusions. Successive matrices take successive types.
func (t *trial) layer(types ...quant.Type) {
	const width, headWidth = 256, 64
	matrices := 0
	next := func() quant.Type {
		matrices++
		return types[matrices%len(types)]
	}
	attend, rotate := attention(width/headWidth, 1, headWidth), rope(headWidth, headWidth/2, false)

	x := t.input(width)
	h := t.norm(x, width)
	q, k, v := t.linear(h, next(), width), t.biased(h, next(), headWidth), t.linear(h, next(), headWidth)
	a := t.record(attend, width, t.record(rotate, width, q), t.record(rotate, headWidth, k), v)
	a, x = t.selected(a), t.selected(x)
	x = t.add(x, t.linear(a, next(), width))
	t.output(t.linear(t.norm(t.feedForward(x, next), width), next(), vocabulary))
}

func (t *trial) feedForward(x op.Value, next func() quant.Type) op.Value {
	h := t.norm(x, x.Width)
	gate, up := t.linear(h, next(), x.Width), t.linear(h, next(), x.Width)
	return t.add(x, t.biased(t.record(&op.GLU{}, x.Width, gate, up), next(), x.Width))
}

func layerCases(types []quant.Type) []testCase {
	if len(types) == 0 {
		return nil
	}
	cases := []testCase{
		{"Layer/mixed types", true, func(t *trial) error {
			t.layer(types...)
			return t.agree(chained, t.briefBatches()...)
		}},
		{"Layer/varied batches", false, func(t *trial) error {
			t.layer(commonType(types))
			return t.agree(chained, t.variedBatches()...)
		}},
		{"Layer/fusion keeps the values that leave a segment", false, func(t *trial) error {
			t.layer(commonType(types))
			t.outputEverything()
			return t.agree(chained, t.briefBatches()...)
		}},
		{"Layer/fusion keeps the values that are read twice", false, func(t *trial) error {
			typ, x := commonType(types), t.input(256)
			h := t.norm(x, 256)
			gate, up := t.linear(h, typ, 256), t.linear(h, typ, 256)
			down := t.linear(t.record(&op.GLU{}, 256, gate, up), typ, 256)
			t.output(t.add(t.add(t.add(down, x), t.add(down, down)), t.add(gate, h)))
			return t.agree(chained, t.briefBatches()...)
		}},
		{"Layer/an op in each segment", false, func(t *trial) error {
			t.layer(types...)
			return opPerSegment(t, rounded)
		}},
	}
	for _, typ := range types {
		cases = append(cases, testCase{fmt.Sprint("Layer/feed-forward/", typ), false, func(t *trial) error {
			t.output(t.feedForward(t.input(256), func() quant.Type { return typ }))
			return t.agree(chained, t.shortBatches()...)
		}})
	}
	return cases
}

func (t *trial) outputEverything() {
	t.segment.Out = nil
	for _, o := range t.segment.Ops {
		t.output(o.Out)
	}
}

// opPerSegment cuts the recorded ops as finely as a planner ever could.
func opPerSegment(t *trial, tolerance float64) error {
	var segments []backend.Segment
	for _, o := range t.segment.Ops {
		segments = append(segments, backend.Segment{Ops: []op.Op{o}, In: o.In, Out: []op.Value{o.Out}})
	}
	s := t.sequences(1, 32)[0]
	batches := []*backend.Batch{t.batch(withOutputs(s.prompt(9), 0)), t.batch(s.generate(1)), t.batch(s.generate(1))}
	p, err := t.compilePair(batches, segments...)
	if err != nil {
		return err
	}
	for _, b := range batches {
		for i, segment := range segments {
			if err := p.agree(i, b, t.inputs(segment, b), tolerance); err != nil {
				return fmt.Errorf("%s: %w", segment.Ops[0].Name, err)
			}
		}
	}
	return nil
}
