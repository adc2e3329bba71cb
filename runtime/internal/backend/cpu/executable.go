package cpu

import (
	"errors"
	"io"

	"mkbundle/runtime/internal/backend"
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
	segments [][]stage

	state, scratch arena
	caches         map[*op.Cache]*cache
	// records holds the quantized input of the current product.
	records []byte
	workers []workspace
	step    step
}

// newExecutable lays out the stages and their memory, but takes none.
func newExecutable(d *device, part backend.Part, limits backend.Limits) *executable {
	e := &executable{device: d, part: part, limits: limits, caches: make(map[*op.Cache]*cache)}
	for _, c := range part.Caches() {
		e.caches[c] = newCache(c, limits.Pages, &e.state)
	}
	c := newCompiler(e)
	for _, segment := range part.Segments {
		e.segments = append(e.segments, c.compile(segment))
	}
	c.reserveShared()
	return e
}

func (e *executable) allocate() error {
	if err := e.state.allocate(sparse); err != nil {
		return err
	}
	if err := e.scratch.allocate(dense); err != nil {
		return errors.Join(err, e.Close())
	}
	return nil
}

func (e *executable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := e.part.CheckRun(e.limits, segment, b, in, out); err != nil {
		return err
	}
	e.step.start(b, in, out)
	defer e.step.end()
	e.run(e.segments[segment])
	return nil
}

func (e *executable) Save(ref backend.StateRef, w io.Writer) error {
	return e.eachPiece(ref, func(piece []byte) (int, error) { return w.Write(piece) })
}

func (e *executable) Load(ref backend.StateRef, r io.Reader) error {
	return e.eachPiece(ref, func(piece []byte) (int, error) { return io.ReadFull(r, piece) })
}

func (e *executable) eachPiece(ref backend.StateRef, transfer func([]byte) (int, error)) error {
	if err := e.limits.CheckPage(ref.Page); err != nil {
		return err
	}
	for _, c := range e.part.Caches() {
		for _, p := range e.caches[c].planes {
			if _, err := transfer(p.page(ref.Page)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executable) Close() error { return errors.Join(e.state.release(), e.scratch.release()) }
