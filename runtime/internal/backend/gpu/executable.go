package gpu

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"mkbundle/runtime/internal/backend"
)

type executable struct {
	*program
	allocations []address
	// pinned holds the batch's tables, then a segment's inputs and outputs; or a page.
	pinned   []byte
	captured map[graphKey]*capturedGraph
	runs     int64
	// latest is what ran last, for Profile.
	latest graphKey
	// streamer is nil unless the part is streamed.
	streamer *streamer
}

func (d *device) Compile(ctx context.Context, part backend.Part, l backend.Limits) (backend.Executable, error) {
	if err := cmp.Or(ctx.Err(), d.Lost()); err != nil {
		return nil, err
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	e := &executable{program: d.lower(part, l), captured: map[graphKey]*capturedGraph{}}
	if err := e.prepare(ctx); err != nil {
		_ = e.free() // the first failure says more
		return nil, err
	}
	return e, nil
}

// prepare allocates before it uploads, so that a plan which does not fit fails quickly.
func (e *executable) prepare(ctx context.Context) (err error) {
	// With managed memory, what comes last lands there: the cache, of which most is seldom read.
	for _, buffers := range [][]*buffer{e.scratch, e.weights, e.state} {
		if err := e.place(buffers); err != nil {
			return err
		}
	}
	if e.traits.Specialized {
		if err := e.specialize(); err != nil {
			return err
		}
	}
	if err := e.upload(ctx); err != nil {
		return err
	}
	if e.fetched != nil {
		if e.streamer, err = e.newStreamer(); err != nil {
			return err
		}
	}
	e.pinned, err = e.allocatePinned(e.pinnedBytes())
	return err
}

func (p *program) tableBytes() int64 { return roundUp(p.tables.buffer.bytes, bufferAlignment) }

func (p *program) pinnedBytes() (most int64) {
	for _, s := range p.segments {
		bytes := p.tableBytes()
		for _, values := range [][]*value{s.in, s.out} {
			for _, v := range values {
				bytes += v.floats.bytes
			}
		}
		most = max(most, bytes)
	}
	for _, s := range p.stores {
		most = max(most, s.pageBytes)
	}
	return max(most, p.tableBytes())
}

func (e *executable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := cmp.Or(e.part.CheckRun(e.limits, segment, b, in, out), e.Lost()); err != nil {
		return err
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	s := e.segments[segment]
	if e.streamer != nil {
		if err := e.streamer.advance(segment); err != nil {
			return e.failed(fmt.Errorf("streaming weights: %w", err))
		}
	}
	// Even after a failure, nothing may stay queued that uses pinned memory.
	if err := cmp.Or(e.queueRun(s, b, in), e.gpu.Synchronize()); err != nil {
		return e.failed(err)
	}
	staging := e.outputStaging(s)
	for i, v := range s.out {
		copyRows(out[i], v.Width, view[float32](staging), strideOf(v.Width), b.RowsOf(v.Value), v.Width)
		staging = staging[v.floats.bytes:]
	}
	return nil
}

func (e *executable) outputStaging(s *segment) []byte {
	staging := e.pinned[e.tableBytes():]
	for _, v := range s.in {
		staging = staging[v.floats.bytes:]
	}
	return staging
}

func (e *executable) queueRun(s *segment, b *backend.Batch, in [][]float32) error {
	tables, shape := e.tables.write(e.pinned[:e.tables.buffer.bytes], b, e.limits)
	if s.attends {
		shape.depth = e.depthOf(b)
	}
	if err := cmp.Or(e.gpu.Upload(e.tables.buffer.at(), tables), e.copyPages(s, b)); err != nil {
		return err
	}
	usedBytes := func(v *value) int64 { return sizeOf[float32](b.RowsOf(v.Value) * strideOf(v.Width)) }
	staging := e.pinned[e.tableBytes():]
	for i, v := range s.in {
		copyRows(view[float32](staging), strideOf(v.Width), in[i], v.Width, b.RowsOf(v.Value), v.Width)
		if err := e.gpu.Upload(v.floats.at(), staging[:usedBytes(v)]); err != nil {
			return err
		}
		staging = staging[v.floats.bytes:]
	}
	if err := e.queue(s, shape); err != nil {
		return err
	}
	for _, v := range s.out {
		if err := e.gpu.Download(staging[:usedBytes(v)], v.floats.at()); err != nil {
			return err
		}
		staging = staging[v.floats.bytes:]
	}
	return nil
}

func copyRows(to []float32, toStride int, from []float32, fromStride, rows, width int) {
	for row := range rows {
		copy(to[row*toStride:][:width], from[row*fromStride:])
	}
}

// copyPages stays outside the graph, since few batches have any copies.
func (e *executable) copyPages(s *segment, b *backend.Batch) error {
	for _, cache := range s.caches {
		pages := e.caches[cache]
		for _, c := range b.CopiesOf(cache) {
			if c.From == c.To {
				continue
			}
			if err := e.gpu.Copy(pages.page(c.To), pages.page(c.From), pages.pageBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executable) Save(ref backend.StateRef, w io.Writer) error {
	return e.eachPage(ref, func(page address, staging []byte) error {
		if err := cmp.Or(e.gpu.Download(staging, page), e.gpu.Synchronize()); err != nil {
			return err
		}
		_, err := w.Write(staging)
		return err
	})
}

func (e *executable) Load(ref backend.StateRef, r io.Reader) error {
	return e.eachPage(ref, func(page address, staging []byte) error {
		if _, err := io.ReadFull(r, staging); err != nil {
			return err
		}
		return cmp.Or(e.gpu.Upload(page, staging), e.gpu.Synchronize())
	})
}

func (e *executable) eachPage(ref backend.StateRef, move func(page address, staging []byte) error) error {
	if err := e.limits.CheckRef(ref); err != nil {
		return err
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, s := range e.stores {
		if s.group != ref.Group {
			continue
		}
		if err := move(s.page(ref.Page), e.pinned[:s.pageBytes]); err != nil {
			return e.failed(fmt.Errorf("page %d of %s: %w", ref.Page, s.name, err))
		}
	}
	return nil
}

func (e *executable) Close() error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.free()
}

func (e *executable) free() error {
	err := e.freeGraphs()
	if e.streamer != nil {
		err = cmp.Or(err, e.streamer.close())
	}
	for _, a := range e.allocations {
		err = cmp.Or(err, e.gpu.Free(a))
	}
	if e.pinned != nil {
		err = cmp.Or(err, e.gpu.FreePinned(e.pinned))
	}
	e.allocations, e.pinned, e.streamer = nil, nil, nil
	return err
}
