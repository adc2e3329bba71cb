package timing

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
)

const (
	// A batch is repeated for this long, and its shortest time counts. That also
	// lets the clocks of an idle device come up.
	repeatFor = 40 * time.Millisecond
	// A larger batch is not tried after one that took longer than this.
	longBatch = 100 * time.Millisecond
	// attentionDepth is the position at which attention is timed.
	attentionDepth = 4096
)

// Measure times the two devices and the bus, and then the GPU's variants, until ctx
// ends or memory runs out. It calls report whenever it has learned more. It leaves
// the GPU with its default variants.
func Measure(ctx context.Context, host backend.Device, device gpu.Device, s *Shapes, report func(Timings)) error {
	m := measurement{ctx: ctx, device: device, report: report}
	defer device.Use(nil)
	products := s.products()
	err := m.speeds(host, products)
	for _, c := range device.Choices() {
		switch {
		case err != nil:
		case c.Attention:
			err = m.variants(c, s.attention(), attentionDepth)
		default:
			err = m.variants(c, only(products, c.Experts), 0)
		}
	}
	if ctx.Err() != nil || errors.Is(err, backend.ErrOutOfMemory) || errors.Is(err, errRefused) {
		return nil
	}
	return err
}

var errRefused = errors.New("the device refuses an op")

type measurement struct {
	Timings
	ctx    context.Context
	device gpu.Device
	report func(Timings)
}

func (m *measurement) speeds(host backend.Device, products backend.Part) (err error) {
	if products.Work().Stored == 0 {
		return nil
	}
	if m.Host, err = m.speed(host, products); err != nil {
		return err
	}
	if m.GPU, err = m.speed(m.device, products); err != nil {
		return err
	}
	m.report(m.Timings)

	// The first run of a streamed part fetches all its weights.
	products.Streamed = true
	return m.with(m.device, products, 1, func(e backend.Executable) error {
		took, err := run(e, products, 0, 1)
		if err == nil {
			m.Upload = float64(products.Work().Stored) / took.Seconds()
			m.report(m.Timings)
		}
		return err
	})
}

func (m *measurement) speed(device backend.Device, products backend.Part) (s backend.Speed, err error) {
	work := products.Work()
	err = m.with(device, products, backend.TurnPrompt, func(e backend.Executable) error {
		took, err := m.shortest(device, e, products, 0, 1)
		s.Decode = float64(work.Read) / took.Seconds()
		for rows := 32; rows <= backend.TurnPrompt && err == nil; rows *= 4 {
			took, err = m.shortest(device, e, products, 0, rows)
			s.Prefill = float64(rows) * float64(work.MultiplyAdds) / took.Seconds()
			if took > longBatch {
				break
			}
		}
		return err
	})
	return s, err
}

func (m *measurement) variants(c gpu.Choice, part backend.Part, depth int) error {
	if len(part.Segments[0].Ops) == 0 {
		return nil
	}
	timed := Choice{Name: c.Name}
	for _, name := range c.Variants {
		m.device.Use(gpu.Variants{c.Name: name})
		err := m.with(m.device, part, depth+c.Rows, func(e backend.Executable) error {
			took, err := m.shortest(m.device, e, part, depth, c.Rows)
			timed.Variants = append(timed.Variants, Variant{name, took.Seconds()})
			return err
		})
		if err != nil {
			return err
		}
	}
	m.Choices = append(m.Choices, timed)
	m.report(m.Timings)
	return nil
}

// with compiles a sample for a sequence of that many positions.
func (m *measurement) with(device backend.Device, part backend.Part, positions int, use func(backend.Executable) error) error {
	limits := backend.Limits{Rows: min(positions, backend.TurnPrompt), Outputs: 1, Spans: 1, Pages: backend.PagesFor(positions)}
	for _, o := range part.Segments[0].Ops {
		if device.Check(o, limits) != nil {
			return errRefused
		}
	}
	e, err := device.Compile(m.ctx, part, limits)
	if err != nil {
		return err
	}
	return cmp.Or(use(e), e.Close())
}

// shortest returns the best time of a batch. A GPU's leaves out the copies of the
// inputs, which a model's blocks do not have.
func (m *measurement) shortest(device backend.Device, e backend.Executable, part backend.Part, depth, rows int) (time.Duration, error) {
	best := time.Duration(math.MaxInt64)
	_, err := run(e, part, depth, rows)
	for start := time.Now(); err == nil && (best == math.MaxInt64 || time.Since(start) < repeatFor); {
		var took time.Duration
		if device == m.device {
			took, err = gpu.Repeat(e)
		} else {
			took, err = run(e, part, depth, rows)
		}
		best, err = min(best, max(took, 1)), cmp.Or(err, m.ctx.Err())
	}
	return best, err
}

// run times one batch of random rows.
func run(e backend.Executable, part backend.Part, depth, rows int) (time.Duration, error) {
	span := backend.Span{Start: depth, Rows: rows}
	for page := range backend.PagesFor(span.End()) {
		span.Pages = append(span.Pages, int32(page))
	}
	random := rand.New(rand.NewPCG(0, 0))
	var in [][]float32
	for _, v := range part.Segments[0].In {
		values := make([]float32, rows*v.Width)
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		in = append(in, values)
	}
	start := time.Now()
	err := e.Run(0, &backend.Batch{Tokens: make([]int32, rows), Spans: []backend.Span{span}}, in, nil)
	return max(time.Since(start), 1), err
}
