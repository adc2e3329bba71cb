package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// A slotted state is divided into parts that evolve apart. A task takes one part through the rows of one span.
type slotted struct {
	e                 *executable
	memory            []byte
	parts, partFloats int
	// advance runs rows first to end of the batch on a part.
	advance func(part int, state []float32, first, end int, w *workspace)
}

func (c *compiler) slotted(state *op.State, parts, partFloats int) *slotted {
	s := &slotted{e: c.e, parts: parts, partFloats: partFloats}
	c.e.state.reserve(c.e.limits.Slots*s.slotBytes(), func(memory []byte) { s.memory = memory })
	c.e.states[state] = s
	c.open(s)
	return s
}

func (s *slotted) slotBytes() int { return 4 * s.parts * s.partFloats }

func (s *slotted) slot(number int32) []byte {
	return s.memory[int(number)*s.slotBytes():][:s.slotBytes()]
}

func (s *slotted) prepare() int { return len(s.e.step.batch.Spans) * s.parts }

func (s *slotted) Run(task, worker int) {
	spans := s.e.step.batch.Spans
	// Spans vary fastest, so that a long one is shared among the workers from the start.
	span, first, part := &spans[task%len(spans)], s.e.step.firstRows[task%len(spans)], task/len(spans)
	state, w := s.resume(span, part), &s.e.workers[worker]
	for i, slot := range span.Snapshots {
		s.advance(part, state, first+i, first+i+1, w)
		copy(s.part(slot, part), state)
	}
	if rest := first + len(span.Snapshots); rest < first+span.Rows {
		s.advance(part, state, rest, first+span.Rows, w)
	}
}

func (s *slotted) part(slot int32, part int) []float32 {
	return kernel.View[float32](s.slot(slot))[part*s.partFloats:][:s.partFloats]
}

// resume returns the part of the span's last slot, holding the state that it starts from.
func (s *slotted) resume(span *backend.Span, part int) []float32 {
	state := s.part(span.To, part)
	if span.Start == 0 {
		clear(state)
	} else if span.From != span.To {
		copy(state, s.part(span.From, part))
	}
	return state
}

// convChannels is the width of a part of a Conv.
const convChannels = 8 * kernel.RowUnit

func (c *compiler) conv(o op.Op, f *op.Conv) {
	kernels, width, past := c.e.kernels, o.Out.Width, f.Taps-1
	s := c.slotted(f.State, ceilDiv(width, convChannels), past*convChannels)
	x, y, curve := c.read(o.In[0]), c.define(o.Out), plainCurve(op.Activate{Activation: f.Activation})
	s.advance = func(part int, state []float32, first, end int, _ *workspace) {
		at := part * convChannels
		n := min(convChannels, width-at)
		input := func(row int) []float32 {
			if row < first {
				return state[(row-first+past)*convChannels:][:n]
			}
			return x.From(row, at).Row(0, n)
		}
		for row := first; row < end; row++ {
			sum := y.From(row, at).Row(0, n)
			kernels.Times(sum, input(row-past), f.Weights[at:], 1)
			for tap := 1; tap <= past; tap++ {
				kernels.AddProducts(sum, input(row-past+tap), f.Weights[tap*width+at:])
			}
			if f.Bias != nil {
				kernels.Add(sum, sum, f.Bias[at:])
			}
			if f.Activation != op.Identity {
				kernels.Gate(sum, sum, sum, curve)
			}
		}
		for i := range past {
			copy(state[i*convChannels:], input(end-past+i))
		}
	}
}

// deltaNet makes a part of each layout.Columns columns of a head's matrix, which stay in the nearest cache.
func (c *compiler) deltaNet(o op.Op, f *op.DeltaNet) {
	kernels, width := c.e.kernels, f.HeadWidth
	keys, values := f.KeyHeads*width, 2*f.KeyHeads*width
	shape := bufferShape{width: values + 2*f.Heads}
	rows := c.rowStage(false)
	x, alpha, beta, ready := c.buffers[o.In[0]], c.read(o.In[1]), c.read(o.In[2]), c.take(shape)
	rows.add(func(row int) {
		y := ready.Row(row, shape.width)
		normalizeHeads(kernels, f, y[:values], x.Row(row, values))
		findGates(f, y[values:], alpha.Row(row, f.Heads), beta.Row(row, f.Heads))
	})

	strips := ceilDiv(width, layout.Columns)
	s := c.slotted(f.State, f.Heads*strips, width*layout.Columns)
	c.read(o.In[0])
	c.giveBack(shape, ready)
	y := c.define(o.Out)
	s.advance = func(part int, state []float32, first, end int, w *workspace) {
		head, column := part/strips, part%strips*layout.Columns
		at, n, pair := head*width+column, min(layout.Columns, width-column), f.KeyHead(head)*width
		for row := first; row < end; row++ {
			r := ready.Row(row, shape.width)
			clear(w.columns[copy(w.columns[:], x.From(row, values+at).Row(0, n)):])
			kernels.Delta(&w.columns, state, r[pair:], r[keys+pair:][:width], r[values+2*head], r[values+2*head+1])
			copy(y.From(row, at).Row(0, n), w.columns[:])
		}
	}
}

// normalizeHeads scales a row's query heads and key heads.
func normalizeHeads(kernels *kernel.Set, f *op.DeltaNet, y, x []float32) {
	for head := range 2 * f.KeyHeads {
		in := x[head*f.HeadWidth:][:f.HeadWidth]
		squares := kernels.SumSquares(in) + float64(f.Epsilon)
		if head < f.KeyHeads {
			squares *= float64(f.HeadWidth)
		}
		kernels.Scale(y[head*f.HeadWidth:][:f.HeadWidth], in, float32(1/math.Sqrt(squares)))
	}
}

// findGates writes the decay and the rate of each head.
func findGates(f *op.DeltaNet, gates, alpha, beta []float32) {
	for head := range f.Heads {
		_, decay := stepAndDecay(alpha[head]+f.DecayBias[head], f.Decay[head])
		gates[2*head], gates[2*head+1] = decay, float32(1/(1+math.Exp(-float64(beta[head]))))
	}
}

// stepAndDecay returns the softplus of x, and exp(rate * that).
func stepAndDecay(x, rate float32) (step, decay float32) {
	softplus := max(float64(x), 0) + math.Log1p(math.Exp(-math.Abs(float64(x))))
	decay = float32(math.Exp(float64(rate) * softplus))
	if decay < 1e-20 { // would lead to subnormal numbers, which are slow
		decay = 0
	}
	return float32(softplus), decay
}

// scan has parts as deltaNet has.
func (c *compiler) scan(o op.Op, f *op.Scan) {
	kernels, width := c.e.kernels, f.HeadWidth
	shape := bufferShape{width: 2 * f.Heads}
	rows := c.rowStage(false)
	dt, gates := c.read(o.In[1]), c.take(shape)
	rows.add(func(row int) {
		y := gates.Row(row, shape.width)
		for head, x := range dt.Row(row, f.Heads) {
			y[2*head], y[2*head+1] = stepAndDecay(x+f.StepBias[head], f.Decay[head])
		}
	})

	strips := ceilDiv(width, layout.Columns)
	s := c.slotted(f.State, f.Heads*strips, f.StateSize*layout.Columns)
	x, y := c.read(o.In[0]), c.define(o.Out)
	c.giveBack(shape, gates)
	s.advance = func(part int, state []float32, first, end int, w *workspace) {
		head, column := part/strips, part%strips*layout.Columns
		at, n := head*width+column, min(layout.Columns, width-column)
		bAt, cAt := f.Vectors(head)
		for row := first; row < end; row++ {
			in, gate := x.Row(row, o.In[0].Width), gates.Row(row, shape.width)[2*head:]
			clear(w.columns[copy(w.columns[:], in[at:at+n]):])
			kernels.Scan(&w.columns, state, in[bAt:][:f.StateSize], in[cAt:], gate[0], gate[1], f.Skip[head])
			copy(y.From(row, at).Row(0, n), w.columns[:])
		}
	}
}
