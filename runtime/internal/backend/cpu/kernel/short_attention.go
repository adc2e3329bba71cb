package kernel

import (
	"math"
	"unsafe"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

const (
	// ShortKeys is the most positions that a ShortAttention holds. A weight under
	// 1/(2*shortLength) of the greatest rounds to zero, so more would lose too much.
	ShortKeys = 512
	// ShortQueries is the most queries that it takes at once: whole tiles of every set.
	ShortQueries = 24
	// shortStride keeps rows of ShortKeys floats out of one another's cache sets.
	shortStride = ShortKeys + 16
)

// A Softmax is the state of one query's weights: each is 2^(score-Highest), and they add up to Total.
type Softmax struct{ Highest, Total float32 }

// A ShortAttention holds a segment of one head's keys and values as 16-bit integers.
// A key has one scale, and so has each column of the values. It needs Set.HasShorts.
type ShortAttention struct {
	set              *Set
	width, positions int
	keys, values     []byte // panels
	staging, weights []byte // rows from roundShorts
	// rows has a few values on their way to columns, which has all.
	rows, columns, scores Rows

	// Mixed and Softmaxes are the results of Attend, by query.
	Mixed     Rows
	Softmaxes [ShortQueries]Softmax
}

// Reserve prepares it for heads up to a width. reserve provides memory, aligned to a cache line.
func (a *ShortAttention) Reserve(s *Set, width int, reserve func(bytes int, bind func([]byte))) {
	a.set, width = s, roundUp(width, shortUnit)
	bytes := func(b *[]byte, n int) { reserve(n, func(memory []byte) { *b = memory }) }
	floats := func(r *Rows, rows, stride int) {
		reserve(4*rows*stride, func(memory []byte) { *r = Rows{View[float32](memory), stride} })
	}
	bytes(&a.keys, ShortKeys*packedRowBytes(width))
	bytes(&a.values, width*packedRowBytes(ShortKeys))
	bytes(&a.staging, shortUnit*shortRowBytes(max(width, ShortKeys)))
	bytes(&a.weights, ShortQueries*shortRowBytes(ShortKeys))
	floats(&a.rows, shortUnit, width)
	floats(&a.columns, width, shortStride)
	floats(&a.scores, ShortQueries, shortStride)
	floats(&a.Mixed, ShortQueries, width)
}

// Load rounds the keys and values of up to ShortKeys positions.
func (a *ShortAttention) Load(keys, values Rows, positions, width int) {
	s, lanes := a.set, a.set.shorts.lanes
	a.width, a.positions = width, positions
	s.packShorts(a.keys, a.staging, positions, width, func(i int) []float32 { return keys.Row(i, width) })
	for top := 0; top < positions; top += lanes {
		for i := range min(lanes, positions-top) {
			copy(a.rows.Row(i, width), values.Row(top+i, width))
		}
		words := roundUp(width, 4)
		to, from := a.columns.From(0, top).first(words, lanes), a.rows.first(lanes, words)
		s.shorts.transpose((*byte)(unsafe.Pointer(to)), 4*a.columns.Stride, (*byte)(unsafe.Pointer(from)), 4*a.rows.Stride, words)
	}
	s.packShorts(a.values, a.staging, width, positions, func(i int) []float32 { return a.columns.Row(i, positions) })
}

// Attend takes queries in the format Shorts, scaled so that scores are powers of two.
// Query i sees the first seen[i] positions. If that is none, its Total is zero.
func (a *ShortAttention) Attend(queries []byte, seen []int) {
	s, hidden := a.set, float32(math.Inf(-1))
	s.multiplyPacked(a.scores, a.keys, a.positions, a.width, queries, len(seen))
	for i, n := range seen {
		if n <= 0 {
			a.Softmaxes[i] = Softmax{}
			continue
		}
		scores := a.scores.Row(i, roundUp(a.positions, layout.Columns))
		for j := min(n, a.positions); j < len(scores); j++ {
			scores[j] = hidden
		}
		highest, total := s.Softmax(scores)
		a.Softmaxes[i] = Softmax{highest, total}
		// No weight is over 1, so their total bounds the sum of their squares.
		s.roundWithin(a.weights[i*shortRowBytes(a.positions):], scores, float64(total))
	}
	s.multiplyPacked(a.Mixed, a.values, a.width, a.positions, a.weights, len(seen))
}
