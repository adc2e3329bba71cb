package gpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// This file lists what stays on the device from one run to the next.

// A stack is count matrices that are cut from one, stride rows apart: a bank of
// experts, or a whole dense matrix. On the device each has whole tiles.
type stack struct {
	matrix                     *op.Matrix
	first, stride, rows, count int
}

func whole(m *op.Matrix) stack { return stack{matrix: m, rows: m.Rows, count: 1} }

func (s stack) member(i int) op.Matrix { return s.matrix.Range(s.first+i*s.stride, s.rows) }

// joined returns the stack as one matrix, if that has the same tiles.
func (s stack) joined() stack {
	if s.stride == s.rows && s.rows%tileRows == 0 {
		s.rows, s.count = s.count*s.rows, 1
	}
	return s
}

func (s stack) memberBytes() int64 { return int64(divideUp(s.rows, tileRows)) * tileBytes(s.matrix) }

func (p *program) tiles(s stack) *buffer {
	if p.part.Streamed {
		return p.fetch(s)
	}
	if p.stacks[s] == nil {
		p.stacks[s] = newBuffer(&p.weights, int64(s.count)*s.memberBytes())
		p.stackList = append(p.stackList, s)
	}
	return p.stacks[s]
}

// Constants are rows of floats, which the device pads like those of a value.
type constants struct {
	*buffer
	floats []float32
	width  int
}

// Ops that share a slice share its copy on the device.
type constantsKey struct {
	first         *float32
	length, width int
}

// vector returns the buffer of one row of constants, or nil if it is empty.
func (p *program) vector(floats []float32) *buffer { return p.constantRows(floats, len(floats)) }

func (p *program) constantRows(floats []float32, width int) *buffer {
	if len(floats) == 0 {
		return nil
	}
	key := constantsKey{&floats[0], len(floats), width}
	if p.constants[key] == nil {
		p.constants[key] = newBuffer(&p.weights, sizeOf[float32](len(floats)/width*strideOf(width)))
		p.constantsList = append(p.constantsList, constants{p.constants[key], floats, width})
	}
	return p.constants[key]
}

// A store is the pages of a cache, or the slots of a recurrent state.
type store struct {
	*buffer
	name      string
	group     backend.Group
	pageBytes int64
}

func (s *store) page(number int32) address { return s.at() + address(int64(number)*s.pageBytes) }

func (p *program) newStore(name string, group backend.Group, pages int, pageBytes int64) *store {
	s := &store{newBuffer(&p.state, int64(max(pages, 1))*pageBytes), name, group, pageBytes}
	p.stores = append(p.stores, s)
	return s
}

func (p *program) cache(c *op.Cache) *store {
	if p.caches[c] == nil {
		p.caches[c] = p.newStore(c.Name, backend.GroupOf(c), p.limits.PagesOf(c), pageBytes(c))
	}
	return p.caches[c]
}

func (p *program) slots(s *op.State) *store {
	return p.newStore(s.Name, backend.Recurrent, p.limits.Slots, sizeOf[float32](s.Floats))
}
