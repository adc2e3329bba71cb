package cpu

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// The kernels take a page of keys as one tile of columns.
var _ = [1]struct{}{}[backend.PageTokens-layout.Columns]

// A cache keeps keys and values in planes, so that each pass of a kernel over
// consecutive pages reads one stream. A head has a plane of keys, whose pages are
// [width][position], and one for each layout.Columns of its values, whose pages
// are [position][column]. A latent cache has only the first.
type cache struct {
	*op.Cache
	planes []plane // head after head
}

// A plane's pages are rows of layout.Columns F16, or if it is coded, the kernel package's tiles.
type plane struct {
	memory []byte
	rows   int
	coded  bool
}

func (p *plane) pageBytes() int {
	if p.coded {
		return p.rows / layout.Columns * kernel.TileBytes
	}
	return 2 * p.rows * layout.Columns
}

func (p *plane) page(number int32) []byte {
	return p.memory[int(number)*p.pageBytes():][:p.pageBytes()]
}

func newCache(c *op.Cache, pages int, a *arena) *cache {
	result := &cache{Cache: c}
	result.planes = make([]plane, c.Heads*result.headPlanes())
	for i := range result.planes {
		p := &result.planes[i]
		*p = plane{rows: backend.PageTokens, coded: c.Values == op.CacheQ8}
		if i%result.headPlanes() == 0 {
			*p = plane{rows: c.HeadWidth, coded: c.Keys == op.CacheQ8}
		}
		a.reserve(pages*p.pageBytes(), func(memory []byte) { p.memory = memory })
	}
	return result
}

func (c *cache) valuePlanes() int { return ceilDiv(c.ValueWidth(), layout.Columns) }

func (c *cache) headPlanes() int {
	if c.Latent {
		return 1
	}
	return 1 + c.valuePlanes()
}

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
	step, planes, width, valueWidth := &s.e.step, s.cache.head(head), s.cache.HeadWidth, s.cache.ValueWidth()
	for _, c := range step.batch.CopiesOf(s.cache.Cache) {
		for i := range planes {
			copy(planes[i].page(c.To), planes[i].page(c.From))
		}
	}
	w := &s.e.workers[worker].attention
	for row, at := range step.places {
		page, slot := step.table(s.cache.Cache, at.span)[at.position/backend.PageTokens], at.position%backend.PageTokens
		key := s.k.From(row, head*width).Row(0, width)
		for first := 0; first < width; first += layout.Columns {
			s.storeKeys(&planes[0], page, slot, first, key[first:min(first+layout.Columns, width)], w)
		}
		for i := range planes[1:] {
			first := i * layout.Columns
			s.storeValues(&planes[1+i], page, slot, s.v.From(row, head*valueWidth+first).Row(0, min(layout.Columns, valueWidth-first)), w)
		}
	}
}

// storeKeys puts up to layout.Columns values of a key, from the given one, in a column of a page.
func (s *storeStage) storeKeys(p *plane, page int32, slot, first int, x []float32, w *attentionSpace) {
	if p.coded {
		w.encode(p.page(page)[first/layout.Columns*kernel.TileBytes:], slot, slot, layout.Columns, x)
		return
	}
	s.e.kernels.ToHalves(w.halves[:], x)
	column := kernel.View[uint16](p.page(page))[first*layout.Columns+slot:]
	for i, half := range w.halves[:len(x)] {
		column[i*layout.Columns] = half
	}
}

func (s *storeStage) storeValues(p *plane, page int32, slot int, x []float32, w *attentionSpace) {
	if p.coded {
		w.encode(p.page(page), slot, slot*layout.Columns, 1, x)
		return
	}
	s.e.kernels.ToHalves(kernel.View[uint16](p.page(page))[slot*layout.Columns:], x)
}

// encode rounds x as a Q8_0 block, and puts its codes in a tile from first on, stride apart.
func (w *attentionSpace) encode(tile []byte, slot, first, stride int, x []float32) {
	if err := quant.Encode(quant.Q8_0, w.block[:], x); err != nil {
		panic(err) // a valid program's heads are whole blocks
	}
	copy(tile[kernel.TileCodes+2*slot:], w.block[:2])
	for i, code := range w.block[2:] {
		tile[first+i*stride] = code
	}
}
