package cpu

import (
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
)

const cacheLine = 64

// An arena is memory outside the Go heap, which costs nothing until it is
// touched. Pieces are reserved first, so that the size is known without taking any.
type arena struct {
	size   int64
	pieces []piece
	memory []byte
}

type piece struct {
	offset, size int64
	bind         func([]byte)
}

// A density says whether most of an arena will be touched, so that huge pages waste nothing.
type density int

const (
	dense density = iota
	patchy
	// sparse memory is also committed only on use.
	sparse
)

// reserve promises bind that many bytes, aligned to a cache line, once the arena is allocated.
func (a *arena) reserve(size int, bind func([]byte)) {
	a.pieces = append(a.pieces, piece{a.size, int64(size), bind})
	a.size += int64(roundUp(size, cacheLine))
}

func (a *arena) reserveFloats(n int, floats *[]float32) {
	a.reserve(4*n, func(memory []byte) { *floats = kernel.View[float32](memory) })
}

// reserveRows pads each row to the unit that products write, and by a cache
// line more: rows a power of two apart would crowd a few cache sets.
func (a *arena) reserveRows(rows, width int, r *kernel.Rows) {
	r.Stride = roundUp(width, kernel.RowUnit) + cacheLine/4
	a.reserveFloats(rows*r.Stride, &r.Data)
}

func (a *arena) allocate(d density) (err error) {
	if a.size > 0 {
		if a.memory, err = mapMemory(int(a.size), d); err != nil {
			return fmt.Errorf("%w: cannot reserve %d MiB on the CPU: %w", backend.ErrOutOfMemory, a.size>>20, err)
		}
	}
	for _, p := range a.pieces {
		p.bind(a.memory[p.offset:][:p.size:p.size])
	}
	return nil
}

func (a *arena) release() error {
	memory := a.memory
	if a.memory = nil; memory == nil {
		return nil
	}
	return unmapMemory(memory)
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }
func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
