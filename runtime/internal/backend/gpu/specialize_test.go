package gpu

import (
	"strings"
	"testing"
	"time"
	"unsafe"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// A ledger is a driver that only notes what is asked of it.
type ledger struct {
	driver.Device
	specs        map[driver.Spec]bool
	longestBlock float64
}

func (l *ledger) Kernel(spec driver.Spec) (driver.Kernel, error) {
	l.specs[spec] = true
	return 1, nil
}

func (l *ledger) Launch(launch driver.Launch, _ unsafe.Pointer, _ int) error {
	l.longestBlock = max(l.longestBlock, launch.BlockSeconds)
	return nil
}

// likeVega has Vulkan's traits, and seven processors that are not yet timed.
func likeVega() (*device, *ledger) {
	d, l := unopened(quant.Types()...), &ledger{specs: map[driver.Spec]bool{}}
	d.gpu, d.processors = l, 7
	d.traits = driver.Traits{Specialized: true, WidestPanel: 64, LargestAllocation: 1 << 30, Submission: 50 * time.Millisecond}
	d.pace = d.paceOf(backend.Measured{})
	d.Use(nil)
	return d, l
}

// spanAt is a batch of one sequence whose pages are in order.
func spanAt(start, rows int) *backend.Batch {
	span := backend.Span{Start: start, Rows: rows, Outputs: 1}
	for page := range backend.PagesFor(span.End()) {
		span.Pages = append(span.Pages, int32(page))
	}
	return &backend.Batch{Tokens: make([]int32, rows), Spans: []backend.Span{span}}
}

func pretendToRun(t *testing.T, p *program, b *backend.Batch) {
	_, shape := p.tables.write(make([]byte, p.tables.buffer.bytes), b, p.limits)
	shape.depth = p.depthOf(b)
	must(0, p.record(p.segments[0], shape, nil))(t)
}

func TestNoBatchNeedsAPipelineThatCompileDidNotMake(t *testing.T) {
	for _, name := range testmodel.Architectures() {
		d, l := likeVega()
		d.processors = 40
		limits := backend.Limits{Rows: 300, Outputs: 20, Spans: 2, Pages: 16, Slots: 2}
		p := d.lower(wholeModel(t, testmodel.Options{Architecture: name, Layers: 4, Type: quant.Q8_0}), limits)
		must(0, p.specialize())(t)
		made := l.specs
		l.specs = map[driver.Spec]bool{}
		for rows := 1; rows < limits.Rows; rows += 1 + rows/8 {
			for _, outputs := range []int{1, min(rows, 3), min(rows, limits.Outputs)} {
				b := spanAt(0, rows)
				b.Spans[0].Outputs = outputs
				pretendToRun(t, p, b)
			}
		}
		for spec := range l.specs {
			if !made[spec] {
				t.Errorf("%s: %+v was made late", name, spec)
			}
		}
	}
}

func attentionOf(cache *op.Cache, heads int) backend.Part {
	f := &op.Attention{Cache: cache, Heads: heads, Scale: 1}
	o := op.Op{Func: f, Out: op.Value{Width: heads * cache.ValueWidth()}}
	for i, width := range f.InputWidths() {
		o.In = append(o.In, op.Value{ID: i + 1, Width: width})
	}
	return backend.Part{Segments: []backend.Segment{{Ops: []op.Op{o}, In: o.In, Out: []op.Value{o.Out}}}}
}

// A driver can cut a launch only between blocks.
func TestNoBlockOfAttentionOutlastsASubmission(t *testing.T) {
	const positions = 1 << 20
	for _, cache := range []*op.Cache{{Heads: 8, HeadWidth: 128}, {Heads: 1, HeadWidth: 576, NarrowValues: 512, Latent: true}} {
		for _, speed := range []backend.Speed{{}, {Prefill: 400e9, Decode: 40e9}} {
			d, l := likeVega()
			d.pace = d.paceOf(backend.Measured{GPU: speed, Host: speed})
			p := d.lower(attentionOf(cache, 32), backend.Limits{Rows: 512, Outputs: 1, Spans: 1, Pages: backend.PagesFor(positions)})
			for _, rows := range []int{1, 4, 512} {
				l.longestBlock = 0
				pretendToRun(t, p, spanAt(positions-rows, rows))
				if budget := d.traits.Submission.Seconds(); !(l.longestBlock > budget/100 && l.longestBlock < 1.1*budget) {
					t.Errorf("heads of %d, %d rows at %+v: a block takes %.3f s", cache.HeadWidth, rows, speed, l.longestBlock)
				}
			}
		}
	}
}

func TestCheckKeepsToTheLargestAllocation(t *testing.T) {
	d, _ := likeVega()
	product := func(rows int) op.Op {
		weights := &op.Matrix{Type: quant.F16, Rows: rows, Cols: 4096}
		return op.Op{Func: &op.MatMul{Weights: weights}, In: []op.Value{{Width: 4096}}, Out: op.Value{ID: 1, Width: rows}}
	}
	attention := attentionOf(&op.Cache{Heads: 8, HeadWidth: 128}, 32).Segments[0].Ops[0]
	for i, c := range []struct {
		op          op.Op
		rows, pages int
		fits        bool
	}{
		{product(131072), 1, 1, true}, {product(131080), 1, 1, false}, {product(131072), 4096, 1, false},
		{attention, 1, 8192, true}, {attention, 1, 8193, false},
	} {
		err := d.Check(c.op, backend.Limits{Rows: c.rows, Outputs: 1, Spans: 1, Pages: c.pages})
		if (err == nil) != c.fits || err != nil && !strings.Contains(err.Error(), "in one piece, and the driver allows 1.0 GiB") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestAStreamedSegmentOverTheLargestAllocationFitsNowhere(t *testing.T) {
	d, _ := likeVega()
	for rows, fits := range map[int]bool{61440: true, 69632: false} {
		x, untouched := op.Value{Width: 4096}, make([]byte, 2*rows*4096)
		y, z := op.Value{ID: 1, Width: rows}, op.Value{ID: 2, Width: 4096}
		segment := backend.Segment{In: []op.Value{x}, Out: []op.Value{z}, Ops: []op.Op{
			{Func: &op.MatMul{Weights: &op.Matrix{Type: quant.F16, Rows: rows, Cols: 4096, Data: untouched}}, In: []op.Value{x}, Out: y},
			{Func: &op.MatMul{Weights: &op.Matrix{Type: quant.F16, Rows: 4096, Cols: rows, Data: untouched}}, In: []op.Value{y}, Out: z},
		}}
		size := d.Size(backend.Part{Segments: []backend.Segment{segment}, Streamed: true}, backend.Limits{Rows: 1, Outputs: 1, Spans: 1, Pages: 1})
		if got := size.Scratch < 4<<30; got != fits {
			t.Errorf("two matrices of %d rows need %d bytes", rows, size.Scratch)
		}
	}
}
