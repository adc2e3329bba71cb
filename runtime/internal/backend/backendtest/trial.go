package backendtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

// The largest squared error of a row, relative to the row's own square.
const (
	exact   = 0
	precise = 1e-7 // float32 arithmetic
	rounded = 5e-4 // inputs may be rounded to 8 bits or F16
)

// A trial is one case's run: a program under construction, and what it has compiled.
type trial struct {
	ctx    context.Context
	device backend.Device
	rng    *rand.Rand

	segment backend.Segment
	values  int
	limits  backend.Limits
	opened  []backend.Executable
	// deviations overrides the size of an input's random values.
	deviations map[op.Value]float64
}

func (t *trial) close() error {
	var err error
	for _, e := range t.opened {
		err = errors.Join(err, e.Close())
	}
	return err
}

// compile compiles segments for a device, under limits that just fit the batches.
func (t *trial) compile(device backend.Device, batches []*backend.Batch, segments ...backend.Segment) (backend.Executable, error) {
	t.limits = t.limitsFor(batches)
	for _, s := range segments {
		for _, o := range s.Ops {
			if err := o.Validate(); err != nil {
				return nil, fmt.Errorf("the case is invalid: %w", err)
			}
			if err := device.Check(o, t.limits); err != nil {
				return nil, refusal{fmt.Errorf("refused %s: %w", o.Name, err)}
			}
		}
	}
	e, err := device.Compile(t.ctx, backend.Part{Segments: segments}, t.limits)
	if err != nil {
		return nil, fmt.Errorf("the device must compile what Check accepted: %w", err)
	}
	t.opened = append(t.opened, e)
	return e, nil
}

// program returns the ops recorded so far.
func (t *trial) program() *op.Program { return &op.Program{Ops: t.segment.Ops} }

func (t *trial) limitsFor(batches []*backend.Batch) backend.Limits {
	l := backend.Limits{Outputs: 1, Window: t.program().Window()}
	for _, b := range batches {
		l.Rows, l.Outputs = max(l.Rows, len(b.Tokens)), max(l.Outputs, b.Outputs())
		l.Spans = max(l.Spans, len(b.Spans), len(b.Copies))
		for _, s := range b.Spans {
			l.Pages = max(l.Pages, int(slices.Max(s.Pages))+1)
			if l.Window > 0 {
				l.WindowPages = max(l.WindowPages, int(slices.Max(s.WindowPages[s.FirstWindowPage(l.Window):]))+1)
			}
			if t.program().IsRecurrent() {
				l.Slots = max(l.Slots, int(max(s.From, s.To))+1)
			}
		}
	}
	return l
}

// inputs makes random rows for each input of the segment.
func (t *trial) inputs(s backend.Segment, b *backend.Batch) [][]float32 {
	var in [][]float32
	for _, v := range s.In {
		deviation, ok := t.deviations[v]
		if !ok {
			deviation = 1
		}
		in = append(in, t.floats(b.RowsOf(v)*v.Width, 0, deviation))
		for _, o := range s.Ops {
			if f, ok := o.Func.(*op.Experts); ok && o.In[1] == v {
				t.chooseExperts(in[len(in)-1], f)
			}
		}
	}
	return in
}

// chooseExperts makes random rows valid routes.
func (t *trial) chooseExperts(routes []float32, f *op.Experts) {
	for row := range slices.Chunk(routes, 2*f.Used) {
		for i, expert := range t.rng.Perm(f.Count)[:f.Used] {
			row[2*i] = float32(expert)
		}
	}
}

// outputs makes buffers full of NaN, so that a value left unwritten fails.
func outputs(s backend.Segment, b *backend.Batch) [][]float32 {
	var out [][]float32
	for _, v := range s.Out {
		out = append(out, slices.Repeat([]float32{float32(math.NaN())}, b.RowsOf(v)*v.Width))
	}
	return out
}

func run(e backend.Executable, index int, s backend.Segment, b *backend.Batch, in [][]float32) ([][]float32, error) {
	given := make([][]float32, len(in))
	for i := range in {
		given[i] = slices.Clone(in[i])
	}
	out := outputs(s, b)
	if err := e.Run(index, b, given, out); err != nil {
		return nil, fmt.Errorf("a valid batch must run: %w", err)
	}
	if !slices.EqualFunc(given, in, sameBits) {
		return nil, errors.New("a run must leave its inputs unchanged")
	}
	return out, nil
}

func sameBits(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// A pair is the same segments on the device and on ref.
type pair struct {
	segments    []backend.Segment
	device, ref backend.Executable
}

func (t *trial) compilePair(batches []*backend.Batch, segments ...backend.Segment) (p pair, err error) {
	p.segments = segments
	if p.device, err = t.compile(t.device, batches, segments...); err == nil {
		p.ref, err = t.compile(ref.New(), batches, segments...)
	}
	return p, err
}

// agree runs one segment on both sides and compares every output.
func (p pair) agree(index int, b *backend.Batch, in [][]float32, tolerance float64) error {
	s := p.segments[index]
	got, err := run(p.device, index, s, b, in)
	if err != nil {
		return err
	}
	want, err := run(p.ref, index, s, b, in)
	if err != nil {
		return err
	}
	for i, v := range s.Out {
		if err := compare(got[i], want[i], v.Width, tolerance); err != nil {
			return fmt.Errorf("value %d must match ref in %s: %w", v.ID, describe(b), err)
		}
	}
	return nil
}

// agree runs the batches, in order and on random inputs, through the recorded ops.
func (t *trial) agree(tolerance float64, batches ...*backend.Batch) error {
	p, err := t.compilePair(batches, t.segment)
	if err != nil {
		return err
	}
	for _, b := range batches {
		if err := p.agree(0, b, t.inputs(t.segment, b), tolerance); err != nil {
			return err
		}
	}
	return nil
}

// agreeAfterNaN is agree on a device that has first run a batch full of NaN.
func (t *trial) agreeAfterNaN(tolerance float64, poison *backend.Batch, batches ...*backend.Batch) error {
	p, err := t.compilePair(append(batches, poison), t.segment)
	if err != nil {
		return err
	}
	in := t.inputs(t.segment, poison)
	for _, rows := range in {
		for i := range rows {
			rows[i] = float32(math.NaN())
		}
	}
	if _, err := run(p.device, 0, t.segment, poison, in); err != nil {
		return err
	}
	for _, b := range batches {
		if err := p.agree(0, b, t.inputs(t.segment, b), tolerance); err != nil {
			return fmt.Errorf("what an earlier sequence has left behind must have no effect: %w", err)
		}
	}
	return nil
}

// compare judges each row alone, so that many right rows cannot hide a wrong one.
func compare(got, want []float32, width int, tolerance float64) error {
	for row := range len(want) / width {
		var squaredError, square float64
		for i := row * width; i < (row+1)*width; i++ {
			difference := float64(got[i]) - float64(want[i])
			squaredError += difference * difference
			square += float64(want[i]) * float64(want[i])
		}
		if within := squaredError <= tolerance*square; !within { // NaN is never within
			return fmt.Errorf("row %d has a relative squared error of %.2g, over %g", row, squaredError/square, tolerance)
		}
	}
	return nil
}
