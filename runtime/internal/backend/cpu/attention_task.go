package cpu

import (
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// An attentionSpace is a worker's memory for one block of queries.
type attentionSpace struct {
	queries, sums kernel.Rows
	softmaxes     [blockQueries]kernel.Softmax
	// scores and mixed are for one group of queries and one segment.
	scores, mixed kernel.Rows
	// expanded has room for a segment of a head's coded or latent planes, as F16.
	expanded []byte
	// halves and block hold layout.Columns values on their way into the cache.
	halves [layout.Columns]uint16
	block  [2 + layout.Columns]byte
}

func (w *attentionSpace) reserve(a *arena, codedWidth int) {
	a.reserve(2*2*codedWidth*layout.Segment, func(memory []byte) { w.expanded = memory })
	reserve := func(r *kernel.Rows, rows, stride int) {
		r.Stride = stride
		a.reserveFloats(rows*stride, &r.Data)
	}
	reserve(&w.queries, blockQueries, layout.HeadStride)
	reserve(&w.sums, blockQueries, layout.HeadStride)
	reserve(&w.scores, kernel.MaxGroup, layout.Segment)
	reserve(&w.mixed, kernel.MaxGroup, layout.HeadStride)
}

// An attentionTask is one block of queries on one cache head. Its methods count queries from the block's first.
type attentionTask struct {
	*attentionStage
	*attentionSpace
	queryBlock
	head int
}

// locate returns the row of the batch and the query head of query i.
func (t *attentionTask) locate(i int) (row, head int) {
	group := t.group()
	return (t.first + i) / group, t.head*group + (t.first+i)%group
}

// slice returns query i's part of a value whose heads are that wide.
func (t *attentionTask) slice(value *kernel.Rows, i, width int) []float32 {
	row, head := t.locate(i)
	return value.From(row, head*width).Row(0, width)
}

func (t *attentionTask) sum(i int) []float32 { return t.sums.Row(i, t.cache.ValueWidth()) }

// visible returns the range of positions that query i sees. Neither end ever moves back as i grows.
func (t *attentionTask) visible(i int) (first, end int) {
	row, _ := t.locate(i)
	at := t.e.step.place(t.selected, row)
	end = at.position + 1
	if t.Window > 0 {
		first = max(0, end-t.Window)
	}
	if t.Bidirectional && t.e.step.batch.Spans[at.span].Whole {
		end = t.e.step.batch.Spans[at.span].End()
	}
	if t.Window > 0 {
		end = min(end, at.position+t.Window)
	}
	return first, end
}

// loadQueries scales the queries so that scores are powers of two.
func (t *attentionTask) loadQueries() {
	for i := range t.count {
		t.e.kernels.Scale(t.queries.Row(i, t.cache.HeadWidth), t.slice(t.q, i, t.cache.HeadWidth), t.Scale*math.Log2E)
	}
}

func (t *attentionTask) startSums() {
	for i := range t.count {
		clear(t.sum(i))
		t.softmaxes[i] = kernel.Softmax{Highest: float32(math.Inf(-1))}
		if t.Sinks != nil {
			_, head := t.locate(i)
			t.softmaxes[i] = kernel.Softmax{Highest: t.Sinks[head] * math.Log2E, Total: 1}
		}
	}
}

// merge adds one segment's weighted values to the sum of query i.
func (t *attentionTask) merge(i int, values []float32, segment kernel.Softmax) {
	mergeSegment(t.e.kernels, t.sum(i), &t.softmaxes[i], values, segment)
}

func mergeSegment(kernels *kernel.Set, sum []float32, s *kernel.Softmax, values []float32, segment kernel.Softmax) {
	old, added := float32(1), float32(1)
	if segment.Highest > s.Highest {
		old, s.Highest = kernel.Exp2(s.Highest-segment.Highest), segment.Highest
	} else {
		added = kernel.Exp2(segment.Highest - s.Highest)
	}
	s.Total = s.Total*old + segment.Total*added
	kernels.Blend(sum, sum, values, old, added)
}

func (t *attentionTask) finishSums() {
	for i := range t.count {
		t.e.kernels.Scale(t.slice(t.y, i, t.cache.ValueWidth()), t.sum(i), 1/t.softmaxes[i].Total)
	}
}

// seen returns the positions of a segment that any of n queries sees, from the start of a page.
func (t *attentionTask) seen(query, n, segment int) (first, end int) {
	first, _ = t.visible(query)
	_, end = t.visible(query + n - 1)
	return max(first-first%backend.PageTokens, segment*layout.Segment), min(end, (segment+1)*layout.Segment)
}

// table returns the block's page table, from a position on.
func (t *attentionTask) table(position int) []int32 {
	row, _ := t.locate(0)
	return t.e.step.table(t.cache.Cache, t.e.step.place(t.selected, row).span)[position/backend.PageTokens:]
}

const segmentPages = layout.Segment / backend.PageTokens

// inOrder is the page table of an expanded segment.
var inOrder = [segmentPages + 1]int32{0, 1, 2, 3, 4, 5, 6, 7}

// expandedPlane returns the room for a segment of plane i of the head.
func (t *attentionTask) expandedPlane(i int) []uint16 {
	rows := 0
	if i > 0 {
		rows = t.cache.HeadWidth + (i-1)*layout.Columns
	}
	return kernel.View[uint16](t.expanded)[rows*layout.Segment:]
}

// expand turns the pages of a segment that the block sees into F16, where they are coded.
func (t *attentionTask) expand(segment int) {
	first, end := t.seen(0, t.count, segment)
	for i, p := range t.cache.head(t.head) {
		for position := first; position < end && p.coded; position += backend.PageTokens {
			page, to := p.page(t.table(position)[0]), t.expandedPlane(i)[position%layout.Segment*p.rows:]
			for tile := range p.rows / layout.Columns {
				t.e.kernels.ExpandTile(to[tile*kernel.TileCodes:], page[tile*kernel.TileBytes:], i > 0)
			}
		}
	}
}

// deriveValues makes the pages of values that the block sees, from a latent cache's keys.
func (t *attentionTask) deriveValues(segment int) {
	first, end := t.seen(0, t.count, segment)
	for position := first; position < end; position += backend.PageTokens {
		keys, table := t.pages(0, position)
		page := keys[int(table[0])*t.cache.HeadWidth*layout.Columns:]
		for i := range t.cache.valuePlanes() {
			t.e.kernels.TransposeTile(t.expandedPlane(1 + i)[position%layout.Segment*layout.Columns:], page[i*kernel.TileCodes:])
		}
	}
}

// pages returns plane i of the head as F16, and its page table from a position on.
func (t *attentionTask) pages(i, position int) ([]uint16, []int32) {
	if planes := t.cache.head(t.head); i < len(planes) && !planes[i].coded {
		return kernel.View[uint16](planes[i].memory), t.table(position)
	}
	return t.expandedPlane(i), inOrder[position%layout.Segment/backend.PageTokens:]
}

func (t *attentionTask) attendSegment(segment int) {
	t.expand(segment)
	if t.cache.Latent {
		t.deriveValues(segment)
	}
	size := t.e.kernels.Group()
	for i := 0; i < t.count; i += size {
		t.attendGroup(i, min(size, t.count-i), segment)
	}
}

// attendGroup takes n queries, from the given one, over the pages of a segment that any of them sees.
func (t *attentionTask) attendGroup(query, n, segment int) {
	first, end := t.seen(query, n, segment)
	if first >= end {
		return
	}
	kernels, width, pages := t.e.kernels, t.cache.ValueWidth(), backend.PagesFor(end-first)
	keys, table := t.pages(0, first)
	kernels.Scores(t.scores.Data, t.queries.From(query, 0).Data, n, keys, table, pages, t.cache.HeadWidth)
	var softmaxes [kernel.MaxGroup]kernel.Softmax
	for i := range n {
		from, to := t.visible(query + i)
		scores := t.scores.Row(i, pages*backend.PageTokens)
		if t.softCap != nil {
			kernels.Gate(scores, scores, scores, t.softCap)
		}
		if t.DistanceBias != nil {
			t.addDistanceBias(scores, query+i, first)
		}
		softmaxes[i] = t.weigh(scores, max(from, first)-first, min(to, end)-first)
	}
	for i := range t.cache.valuePlanes() {
		values, table := t.pages(1+i, first)
		kernels.Mix(t.mixed.Data[i*layout.Columns:], t.scores.Data, n, values, table, end-first)
	}

	for i, s := range softmaxes[:n] {
		switch values := t.mixed.Row(i, width); {
		case s.Total == 0:
		case t.splits == 0:
			t.merge(query+i, values, s)
		default:
			partial := t.partial(t.head, t.first+query+i, segment)
			copy(partial, values)
			partial[width], partial[width+1] = s.Highest, s.Total
		}
	}
}

// addDistanceBias takes query i's scores from a position on.
func (t *attentionTask) addDistanceBias(scores []float32, i, first int) {
	row, head := t.locate(i)
	reach := t.Reach()
	bias, offset := t.DistanceBias[head*(2*reach+1):][:2*reach+1], reach+first-t.e.step.place(t.selected, row).position
	for j := range scores {
		scores[j] += bias[min(max(offset+j, 0), 2*reach)] * math.Log2E
	}
}

// weigh turns scores into weights, which are zero outside scores[from:to].
func (t *attentionTask) weigh(scores []float32, from, to int) (s kernel.Softmax) {
	if from >= to {
		clear(scores)
		return s
	}
	hidden := float32(math.Inf(-1))
	for i := range scores[:from] {
		scores[i] = hidden
	}
	for i := to; i < len(scores); i++ {
		scores[i] = hidden
	}
	s.Highest, s.Total = t.e.kernels.Softmax(scores)
	return s
}
