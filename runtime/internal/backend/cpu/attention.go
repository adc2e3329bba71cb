package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// Attention cuts a sequence into segments at fixed positions, takes a softmax
// over each alone, and merges the segments in order. Whether one worker does
// them all or each is a task of its own, the arithmetic is the same.

// blockQueries is how many queries pass over a segment while it is in the cache.
const blockQueries = 8 * kernel.MaxGroup

// A queryBlock is consecutive queries of one span for any one cache head. Queries
// are counted row by row, and within a row over the heads that share the cache head.
type queryBlock struct{ first, count int }

// An attentionPlan divides the attention op in progress. All such ops share one.
type attentionPlan struct {
	blocks []queryBlock
	// splits is the number of segments that are tasks of their own, or zero.
	splits int
	// partials has their results, for the mergeStage.
	partials    []float32
	partialRoom int
	// codedWidth is the widest head of a cache with planes that are 8-bit or latent.
	codedWidth int
}

func (p *attentionPlan) reserve(a *arena) { a.reserveFloats(p.partialRoom, &p.partials) }

// An attentionStage computes an attention op whose keys and values are stored.
// A task is a block of queries for one cache head, or one segment of that.
type attentionStage struct {
	e *executable
	*op.Attention
	*attentionPlan
	cache    *cache
	q, y     *kernel.Rows
	selected bool
	// softCap is nil unless scores are capped.
	softCap *layout.Curve
}

func (c *compiler) attend(o op.Op, f *op.Attention) {
	if c.attendTransient(o, f) {
		return
	}
	cache := c.e.caches[f.Cache]
	if o.Stores() {
		store := &storeStage{e: c.e, cache: cache}
		c.open(store)
		store.k = c.read(o.In[1])
		if !cache.Latent {
			store.v = c.read(o.In[2])
		}
	}

	s := &attentionStage{e: c.e, Attention: f, attentionPlan: c.attention, cache: cache, selected: o.Out.Selected}
	if f.Cap != 0 {
		s.softCap = plainCurve(op.Activate{Activation: op.Tanh, Cap: f.Cap * math.Log2E})
	}
	c.open(s)
	s.q, s.y = c.read(o.In[0]), c.define(o.Out)
	c.open(mergeStage{s})

	// Splitting pays only for a few rows; this is room for those at the greatest length.
	const splitRows = 4
	segments := ceilDiv(c.e.limits.Pages*backend.PageTokens, layout.Segment)
	s.partialRoom = max(s.partialRoom, splitRows*f.Heads*segments*s.partialFloats())
	if cache.Keys == op.CacheQ8 || cache.Values == op.CacheQ8 || cache.Latent {
		s.codedWidth = max(s.codedWidth, cache.HeadWidth)
	}
}

// group is the number of query heads that share a cache head.
func (s *attentionStage) group() int { return s.Heads / s.cache.Heads }

func (s *attentionStage) prepare() int {
	s.blocks = s.blocks[:0]
	first, longest := 0, 0
	for i := range s.e.step.batch.Spans {
		span := &s.e.step.batch.Spans[i]
		end := first + span.Rows*s.group()
		if s.selected {
			end = first + span.Outputs*s.group()
		}
		for ; first < end; first += blockQueries {
			s.blocks = append(s.blocks, queryBlock{first, min(blockQueries, end-first)})
		}
		first, longest = end, max(longest, span.End())
	}
	tasks, segments := s.cache.Heads*len(s.blocks), ceilDiv(longest, layout.Segment)
	s.splits = 0
	few := s.e.threads > 1 && tasks < 8*s.e.threads
	if few && segments > 1 && s.e.step.rows(s.selected)*s.Heads*segments*s.partialFloats() <= len(s.partials) {
		s.splits = segments
	}
	return tasks * max(1, s.splits)
}

// A partial is the weighted values of one query over one segment, and then that softmax's highest score and total.
func (s *attentionStage) partialFloats() int { return s.cache.ValueWidth() + 2 }

func (s *attentionStage) partial(head, query, segment int) []float32 {
	queries := s.e.step.rows(s.selected) * s.group()
	return s.partials[((head*queries+query)*s.splits+segment)*s.partialFloats():][:s.partialFloats()]
}

// task sets up a worker for the block and cache head that an index stands for.
func (s *attentionStage) task(index, worker int) attentionTask {
	return attentionTask{s, &s.e.workers[worker].attention, s.blocks[index%len(s.blocks)], index / len(s.blocks)}
}

func (s *attentionStage) Run(task, worker int) {
	if s.splits > 0 {
		t := s.task(task/s.splits, worker)
		t.loadQueries()
		t.attendSegment(task % s.splits)
		return
	}
	t := s.task(task, worker)
	t.loadQueries()
	t.startSums()
	first, _ := t.visible(0)
	_, end := t.visible(t.count - 1)
	for segment := first / layout.Segment; segment*layout.Segment < end; segment++ {
		t.attendSegment(segment)
	}
	t.finishSums()
}

// A mergeStage joins the segments that were tasks of their own.
type mergeStage struct{ *attentionStage }

func (s mergeStage) prepare() int { return min(s.splits, 1) * s.cache.Heads * len(s.blocks) }

func (s mergeStage) Run(task, worker int) {
	t, width := s.task(task, worker), s.cache.ValueWidth()
	t.startSums()
	for i := range t.count {
		first, end := t.visible(i)
		for segment := first / layout.Segment; segment*layout.Segment < end; segment++ {
			partial := s.partial(t.head, t.first+i, segment)
			t.merge(i, partial, kernel.Softmax{Highest: partial[width], Total: partial[width+1]})
		}
	}
	t.finishSums()
}
