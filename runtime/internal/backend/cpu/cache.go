package cpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// The kernels take a page of keys as one tile of columns.
var _ = [1]struct{}{}[backend.PageTokens-layout.Columns]

// A cache keeps F16 keys and values in planes, so that each pass of a kernel over
// consecutive pages reads one stream. A head has a plane of keys, whose pages are
// [width][position], and one for each layout.Columns of its values, whose pages
// are [position][column].
type cache struct {
	*op.Cache
	planes []plane // head after head
}

type plane struct {
	memory    []byte
	pageBytes int
}

func (p *plane) page(number int32) []byte { return p.memory[int(number)*p.pageBytes:][:p.pageBytes] }

func newCache(c *op.Cache, pages int, a *arena) *cache {
	result := &cache{Cache: c}
	result.planes = make([]plane, c.Heads*result.headPlanes())
	size := 0
	for i := range result.planes {
		width := layout.Columns
		if i%result.headPlanes() == 0 {
			width = c.HeadWidth
		}
		result.planes[i].pageBytes = 2 * width * backend.PageTokens
		size += pages * result.planes[i].pageBytes
	}
	a.reserve(size, func(memory []byte) {
		for i := range result.planes {
			p := &result.planes[i]
			p.memory, memory = memory[:pages*p.pageBytes], memory[pages*p.pageBytes:]
		}
	})
	return result
}

func (c *cache) headPlanes() int { return 1 + ceilDiv(c.HeadWidth, layout.Columns) }

// head returns the plane of a head's keys, followed by those of its values.
func (c *cache) head(h int) []plane { return c.planes[h*c.headPlanes():][:c.headPlanes()] }

// A storeStage applies a batch's page copies and stores its keys and values. A task is one head.
type storeStage struct {
	e     *executable
	cache *cache
	k, v  *kernel.Rows
}

func (s *storeStage) prepare() int { return s.cache.Heads }

func (s *storeStage) Run(head, worker int) {
	step, planes, width := &s.e.step, s.cache.head(head), s.cache.HeadWidth
	for _, c := range step.batch.Copies {
		for i := range planes {
			copy(planes[i].page(c.To), planes[i].page(c.From))
		}
	}
	halves := s.e.workers[worker].attention.halves[:width]
	for row, at := range step.places {
		page, slot := step.tables[at.span][at.position/backend.PageTokens], at.position%backend.PageTokens

		s.e.kernels.ToHalves(halves, s.k.From(row, head*width).Row(0, width))
		keys := kernel.View[uint16](planes[0].page(page))[slot:]
		for i, half := range halves {
			keys[i*backend.PageTokens] = half
		}

		values := s.v.From(row, head*width).Row(0, width)
		for i := range planes[1:] {
			columns := values[i*layout.Columns : min((i+1)*layout.Columns, width)]
			s.e.kernels.ToHalves(kernel.View[uint16](planes[1+i].page(page))[slot*layout.Columns:], columns)
		}
	}
}
