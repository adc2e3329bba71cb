package gpu

import (
	"errors"
	"fmt"
	"iter"

	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
)

// A buffer is a piece of device memory. It has an address once its part is compiled.
type buffer struct {
	bytes   int64
	address address
}

// at returns the address, which is null for a nil buffer.
func (b *buffer) at() address {
	if b == nil {
		return 0
	}
	return b.address
}

func newBuffer(list *[]*buffer, bytes int64) *buffer {
	b := &buffer{bytes: bytes}
	*list = append(*list, b)
	return b
}

const bufferAlignment = 256

// packs divides buffers among allocations, and yields the size of each. Drivers
// round every allocation up to large pages, so one for each matrix would waste
// about 4% of a model.
func (d *device) packs(buffers []*buffer) iter.Seq2[[]*buffer, int64] {
	return func(yield func([]*buffer, int64) bool) {
		first, bytes := 0, int64(0)
		for i, b := range buffers {
			bytes = roundUp(bytes, bufferAlignment) + b.bytes
			if i+1 < len(buffers) && bytes+buffers[i+1].bytes <= d.packBytes {
				continue
			}
			if !yield(buffers[first:i+1], bytes) {
				return
			}
			first, bytes = i+1, 0
		}
	}
}

// allocated returns how much memory a driver takes for an allocation.
func allocated(bytes int64) int64 {
	if bytes > 1<<20 {
		return roundUp(bytes, 2<<20)
	}
	return roundUp(bytes, 4096)
}

func (d *device) footprint(buffers []*buffer) (total int64) {
	for _, bytes := range d.packs(buffers) {
		total += allocated(bytes)
	}
	return total
}

func (d *device) allocatePinned(bytes int64) ([]byte, error) {
	pinned, err := d.gpu.AllocatePinned(bytes)
	return pinned, d.explainAllocation(err, bytes)
}

func (d *device) explainAllocation(err error, bytes int64) error {
	if failure, ok := errors.AsType[*driver.Error](err); ok && failure.OutOfMemory() {
		return fmt.Errorf("%s: allocating %.1f MiB: %w", d.info.Name, float64(bytes)/(1<<20), backend.ErrOutOfMemory)
	}
	return err
}

// place gives the buffers their addresses.
func (e *executable) place(buffers []*buffer) error {
	for pack, bytes := range e.packs(buffers) {
		start, err := e.allocate(bytes)
		if err != nil {
			return err
		}
		e.allocations = append(e.allocations, start)
		offset := int64(0)
		for _, b := range pack {
			b.address = start + address(offset)
			offset = roundUp(offset+b.bytes, bufferAlignment)
		}
	}
	return nil
}

// A temporary is scratch memory that a segment needs from one step to another.
// Those of one size whose lives do not overlap share a buffer.
type temporary struct {
	*buffer
	wanted      int64
	first, last int
}

// share finds buffers for a segment's temporaries, which are in order of first use.
func (p *program) share(temporaries []*temporary) {
	busyUntil := map[*buffer]int{}
	for _, t := range temporaries {
		for _, b := range p.shared[t.wanted] {
			if until, busy := busyUntil[b]; !busy || until < t.first {
				t.buffer = b
				break
			}
		}
		if t.buffer == nil {
			t.buffer = newBuffer(&p.scratch, t.wanted)
			p.shared[t.wanted] = append(p.shared[t.wanted], t.buffer)
		}
		busyUntil[t.buffer] = t.last
	}
}
