package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A task rounds all of a head's keys and values for itself, so it takes as many queries as leave every thread some tasks.
const (
	leastTransientQueries = 8 * kernel.ShortQueries
	mostTransientQueries  = 44 * kernel.ShortQueries
)

// A transientStage computes an encoder's attention in 16-bit integers. No later op reads
// its cache, so it stores nothing. A task is a block of one span's rows, for one query head.
type transientStage struct {
	e *executable
	*op.Attention
	q, k, v, y *kernel.Rows
	blocks     []queryBlock
}

// A transientSpace is a worker's memory for one task.
type transientSpace struct {
	kernel.ShortAttention
	queries   []byte
	sums      []float32
	softmaxes [mostTransientQueries]kernel.Softmax
	seen      [kernel.ShortQueries]int
}

func (w *transientSpace) reserve(a *arena, kernels *kernel.Set, width int) {
	w.Reserve(kernels, width, a.reserve)
	a.reserve(mostTransientQueries*kernel.Shorts.RowBytes(width), func(memory []byte) { w.queries = memory })
	a.reserveFloats(mostTransientQueries*width, &w.sums)
}

// attendTransient compiles the op, and reports true, if a transientStage can compute it.
func (c *compiler) attendTransient(o op.Op, f *op.Attention) bool {
	plain := f.Window == 0 && f.Cap == 0 && f.DistanceBias == nil && f.Sinks == nil && f.Cache.ValueWidth() == f.Cache.HeadWidth && !f.Cache.Latent
	if !f.Cache.Transient || !f.Bidirectional || !plain || !c.e.kernels.HasShorts() {
		return false
	}
	s := &transientStage{e: c.e, Attention: f}
	c.open(s)
	s.q, s.k, s.v, s.y = c.read(o.In[0]), c.read(o.In[1]), c.read(o.In[2]), c.define(o.Out)
	c.transientWidth = max(c.transientWidth, f.Cache.HeadWidth)
	return true
}

func (s *transientStage) prepare() int {
	const tasksPerThread = 4
	size := min(max(s.e.step.rows(false)*s.Heads/(tasksPerThread*s.e.threads), leastTransientQueries), mostTransientQueries)
	s.blocks = s.blocks[:0]
	for i, first := range s.e.step.firstRows {
		rows := s.e.step.batch.Spans[i].Rows
		even := ceilDiv(rows, ceilDiv(rows, size))
		for at := 0; at < rows; at += even {
			s.blocks = append(s.blocks, queryBlock{first + at, min(even, rows-at)})
		}
	}
	return s.Heads * len(s.blocks)
}

func (s *transientStage) Run(task, worker int) {
	w, kernels, width := s.e.workers[worker].transient, s.e.kernels, s.Cache.HeadWidth
	block, head := s.blocks[task%len(s.blocks)], task/len(s.blocks)
	q, y, sums := s.q.From(block.first, head*width), s.y.From(block.first, head*width), kernel.Rows{Data: w.sums, Stride: width}
	for i := range block.count {
		sum := sums.Row(i, width)
		kernels.Scale(sum, q.Row(i, width), s.Scale*math.Log2E)
		kernels.Quantize(kernel.Shorts, w.queries, i, block.count, sum)
		clear(sum)
		w.softmaxes[i] = kernel.Softmax{Highest: float32(math.Inf(-1))}
	}

	index := s.e.step.places[block.first].span
	span, firstRow, column := &s.e.step.batch.Spans[index], s.e.step.firstRows[index], head/(s.Heads/s.Cache.Heads)*width
	end := firstRow + span.Rows
	for segment := firstRow; segment < end; segment += kernel.ShortKeys {
		w.Load(s.k.From(segment, column), s.v.From(segment, column), min(kernel.ShortKeys, end-segment), width)
		for query := 0; query < block.count; query += kernel.ShortQueries {
			seen := w.seen[:min(kernel.ShortQueries, block.count-query)]
			for i := range seen {
				seen[i] = block.first + query + i + 1 - segment
				if span.Whole {
					seen[i] = end - segment
				}
			}
			w.Attend(w.queries[query*kernel.Shorts.RowBytes(width):], seen)
			for i, softmax := range w.Softmaxes[:len(seen)] {
				if softmax.Total != 0 {
					mergeSegment(kernels, sums.Row(query+i, width), &w.softmaxes[query+i], w.Mixed.Row(i, width), softmax)
				}
			}
		}
	}
	for i := range block.count {
		kernels.Scale(y.Row(i, width), sums.Row(i, width), 1/w.softmaxes[i].Total)
	}
}
