package kernel

import (
	"math"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// MaxGroup is the most queries that any set takes at once.
const MaxGroup = 6

// Group returns the most queries that Scores and Mix take at once.
func (s *Set) Group() int {
	if s.floats == nil {
		return MaxGroup
	}
	return len(s.floats.scores)
}

// checkTable panics unless the table names that many pages of the plane, and
// has one more entry, which kernels prefetch.
func checkTable(plane []uint16, pageHalves int, table []int32, pages int) {
	_ = table[pages]
	for _, page := range table[:pages] {
		_ = plane[int(page)*pageHalves:][pageHalves-1]
	}
}

// Scores multiplies queries, layout.HeadStride apart, with the keys of whole
// pages. Each query's scores start layout.Segment after the last one's.
func (s *Set) Scores(scores, q []float32, queries int, keys []uint16, table []int32, pages, width int) {
	checkTable(keys, width*layout.Columns, table, pages)
	if s.floats != nil {
		s.floats.scores[queries-1](first(scores, (queries-1)*layout.Segment+pages*layout.Columns),
			first(q, (queries-1)*layout.HeadStride+width), &keys[0], &table[0], pages, width)
		return
	}
	for i, page := range table[:pages] {
		sums := Rows{scores, layout.Segment}.From(0, i*layout.Columns)
		clearSums(sums, queries)
		weighRows(sums, Rows{q, layout.HeadStride}, queries, keys[int(page)*width*layout.Columns:], width)
	}
}

// Mix sums layout.Columns values of each position, with weights laid out as
// scores. Each query's result starts layout.HeadStride after the last one's.
func (s *Set) Mix(y, weights []float32, queries int, values []uint16, table []int32, positions int) {
	const pageHalves = layout.Columns * layout.Columns
	pages := ceilDiv(positions, layout.Columns)
	checkTable(values, pageHalves, table, pages)
	if s.floats != nil {
		s.floats.mix[queries-1](first(y, (queries-1)*layout.HeadStride+layout.Columns),
			first(weights, (queries-1)*layout.Segment+positions), &values[0], &table[0], positions)
		return
	}
	sums := Rows{y, layout.HeadStride}
	clearSums(sums, queries)
	for i, page := range table[:pages] {
		weighRows(sums, Rows{weights, layout.Segment}.From(0, i*layout.Columns), queries,
			values[int(page)*pageHalves:], min(layout.Columns, positions-i*layout.Columns))
	}
}

func clearSums(sums Rows, queries int) {
	for query := range queries {
		clear(sums.Row(query, layout.Columns))
	}
}

// weighRows adds weights[query][i] * rows[i] to sums[query], for n rows of F16.
func weighRows(sums, weights Rows, queries int, rows []uint16, n int) {
	var row [layout.Columns]float32
	for i := range n {
		for j, half := range rows[i*layout.Columns:][:layout.Columns] {
			row[j] = quant.FromHalf(half)
		}
		for query := range queries {
			weight, sum := weights.Row(query, n)[i], sums.Row(query, layout.Columns)
			for j, v := range &row {
				sum[j] += weight * v
			}
		}
	}
}

// A Tile is a square of layout.Columns signed bytes, followed by an F16 scale for each row or each column.
const (
	TileCodes = layout.Columns * layout.Columns
	TileBytes = TileCodes + 2*layout.Columns
)

var ones = slices.Repeat([]uint16{quant.ToHalf(1)}, layout.Columns)

// ExpandTile scales a tile's codes, by row or by column, and rounds them to F16.
func (s *Set) ExpandTile(y []uint16, tile []byte, byRow bool) {
	rowScales, columnScales := ones, View[uint16](tile[TileCodes:TileBytes])
	if byRow {
		rowScales, columnScales = columnScales, rowScales
	}
	if s.floats != nil {
		s.floats.expandTile(first(y, TileCodes), &tile[0], &rowScales[0], &columnScales[0])
		return
	}
	for i, code := range tile[:TileCodes] {
		y[i] = quant.ToHalf(float32(int8(code)) * quant.FromHalf(rowScales[i/layout.Columns]) * quant.FromHalf(columnScales[i%layout.Columns]))
	}
}

// TransposeTile transposes a square of layout.Columns F16.
func (s *Set) TransposeTile(y, x []uint16) {
	if s.floats != nil {
		s.floats.transposeTile(first(y, TileCodes), first(x, TileCodes))
		return
	}
	for i, half := range x[:TileCodes] {
		y[i%layout.Columns*layout.Columns+i/layout.Columns] = half
	}
}

// Softmax sets x[i] = 2^(x[i]-highest) for whole pages of scores, and returns
// the highest score and the total. Minus infinity becomes zero.
func (s *Set) Softmax(x []float32) (highest, total float32) {
	if s.floats != nil {
		return s.floats.softmax(first(x, roundUp(len(x), layout.Columns)), len(x))
	}
	highest = x[0]
	for _, v := range x {
		highest = max(highest, v)
	}
	for i, v := range x {
		x[i] = Exp2(v - highest)
		total += x[i]
	}
	return highest, total
}

// Exp2 returns 2^x.
func Exp2(x float32) float32 { return float32(math.Exp(float64(x) * math.Ln2)) }
