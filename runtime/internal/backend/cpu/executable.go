package cpu

import (
	"cmp"
	"errors"
	"io"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/pool"
	"mkbundle/runtime/internal/op"
)

// A stage is one job for the pool.
type stage interface {
	pool.Job
	// prepare is called for each batch, before any task, and returns the number of tasks.
	prepare() int
}

type executable struct {
	*device
	part     backend.Part
	limits   backend.Limits
	segments [][]namedStage

	// columns is the outliers' memory, of which a model may touch little.
	state, scratch, columns arena
	caches                  map[*op.Cache]*cache
	states                  map[*op.State]*slotted
	committed               [backend.Recurrent + 1]int32 // pages and slots of state, by group
	// products are those of the stage in progress, and records their rounded inputs.
	products []product
	records  [kernel.Formats][]byte
	outliers outlierSpace
	workers  []workspace
	step     step

	// trial times the segment with the most stages.
	trial   widthTrial
	longest int

	stopPreload func()
}

// newExecutable lays out the stages and their memory, but takes none.
func newExecutable(d *device, part backend.Part, limits backend.Limits) *executable {
	e := &executable{device: d, part: part, limits: limits, caches: make(map[*op.Cache]*cache), states: make(map[*op.State]*slotted)}
	for _, c := range part.Caches() {
		e.caches[c] = newCache(c, limits.PagesOf(c), &e.state)
	}
	c := newCompiler(e)
	for i, segment := range part.Segments {
		e.segments = append(e.segments, c.compile(segment))
		if len(e.segments[i]) > len(e.segments[e.longest]) {
			e.longest = i
		}
	}
	c.reserveShared()
	return e
}

func (e *executable) allocate() error {
	if err := cmp.Or(e.state.allocate(sparse), e.scratch.allocate(dense), e.columns.allocate(patchy)); err != nil {
		return errors.Join(err, e.release())
	}
	return nil
}

func (e *executable) release() error {
	return errors.Join(e.state.release(), e.scratch.release(), e.columns.release())
}

func (e *executable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := e.part.CheckRun(e.limits, segment, b, in, out); err != nil {
		return err
	}
	if err := e.commitBatch(b); err != nil {
		return err
	}
	e.step.start(b, in, out)
	defer e.step.end()
	width, start := e.threads, time.Now()
	if len(b.Tokens) == 1 {
		width = e.widths[e.trial.chosen]
	}
	e.run(e.segments[segment], b, width)
	if len(b.Tokens) == 1 && segment == e.longest {
		e.trial.observe(time.Since(start), len(e.widths))
	}
	return nil
}

func (e *executable) Save(ref backend.StateRef, w io.Writer) error {
	return e.eachPiece(ref, func(piece []byte) (int, error) { return w.Write(piece) })
}

func (e *executable) Load(ref backend.StateRef, r io.Reader) error {
	return e.eachPiece(ref, func(piece []byte) (int, error) { return io.ReadFull(r, piece) })
}

func (e *executable) eachPiece(ref backend.StateRef, transfer func([]byte) (int, error)) error {
	if err := e.limits.CheckRef(ref); err != nil {
		return err
	}
	if err := e.commit(ref); err != nil {
		return err
	}
	for _, piece := range e.pieces(ref) {
		if _, err := transfer(piece); err != nil {
			return err
		}
	}
	return nil
}

// pieces returns the memory of a page or a slot.
func (e *executable) pieces(ref backend.StateRef) (pieces [][]byte) {
	for _, c := range e.part.Caches() {
		if backend.GroupOf(c) == ref.Group {
			for _, p := range e.caches[c].planes {
				pieces = append(pieces, p.page(ref.Page))
			}
		}
	}
	if ref.Group == backend.Recurrent {
		for _, s := range e.part.States() {
			pieces = append(pieces, e.states[s].slot(ref.Page))
		}
	}
	return pieces
}

func (e *executable) Close() error {
	e.stopPreload()
	return e.release()
}
