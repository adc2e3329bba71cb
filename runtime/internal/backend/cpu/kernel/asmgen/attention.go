package main

import (
	"fmt"
	"math"
	"math/bits"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// Both halves of attention add up F16 rows of layout.Columns values, weighted by
// a float for each query. A query's sums never depend on the others in its group.

const halfRowBytes = 2 * layout.Columns

// queries is the size of the largest group: twelve vectors of sums, or 24 on arm64.
func (f *file) queries() int { return max(3, 12*f.lanes()/layout.Columns) }

// weighRows adds count rows to the sums, while it prefetches the same part of the next page.
func (a *asm) weighRows(sums [][]vec, weights gpr, weightStride int, rows, next, count gpr) {
	a.op("SUBQ", rows, next)
	a.loop(count, 1, func() {
		a.op("PREFETCHT0", rows.indexed(0, next, 1))
		a.outerProduct(sums,
			func(query int) vec { return a.broadcast(weights.at(4 * query * weightStride)) },
			func(i int) vec { return a.loadFloats(quant.F16, rows.at(i*a.bytes/2)) })
		a.advance(4, weights)
		a.advance(halfRowBytes, rows)
	})
}

// findPages returns the addresses of a table's current and next page, and steps the table.
func (a *asm) findPages(table gpr, base operand, scale func(gpr)) (current, next gpr) {
	current, next = a.gpr(), a.gpr()
	for i, r := range []gpr{current, next} {
		a.op("MOVLQSX", table.at(4*i), r)
		scale(r)
		a.advance(base, r)
	}
	a.advance(4, table)
	return current, next
}

func (a *asm) storeSums(sums [][]vec, to gpr, stride int) {
	for query, row := range sums {
		for i, v := range row {
			a.store(v, to.at(4*query*stride+i*a.bytes))
		}
	}
}

// scores emits the products of a group of queries with whole pages of keys.
func (f *file) scores(queries int) string {
	const parameters = "scores *float32, q *float32, keys *uint16, table *int32, pages int, width int"
	return f.function(fmt.Sprint("Scores", queries), parameters, "", func(a *asm) {
		scores, table, pageBytes := a.loadArgument("scores"), a.loadArgument("table"), a.loadArgument("width")
		a.op("IMULQ", halfRowBytes, pageBytes)
		a.loop(a.loadArgument("pages"), 1, func() {
			sums := a.zeros(queries, layout.Columns/a.lanes())
			keys, next := a.findPages(table, a.argument("keys"), func(r gpr) { a.op("IMULQ", pageBytes, r) })
			a.weighRows(sums, a.loadArgument("q"), layout.HeadStride, keys, next, a.loadArgument("width"))
			a.storeSums(sums, scores, layout.Segment)
			a.advance(4*layout.Columns, scores)
		})
	})
}

// mix emits the weighted sum of values, for layout.Columns of a head's width.
func (f *file) mix(queries int) string {
	const parameters = "y *float32, weights *float32, values *uint16, table *int32, positions int"
	return f.function(fmt.Sprint("Mix", queries), parameters, "", func(a *asm) {
		weights, table, positions, count := a.loadArgument("weights"), a.loadArgument("table"), a.loadArgument("positions"), a.gpr()
		sums := a.zeros(queries, layout.Columns/a.lanes())
		a.loop(positions, layout.Columns, func() {
			values, next := a.findPages(table, a.argument("values"), func(r gpr) {
				a.op("SHLQ", bits.TrailingZeros(layout.Columns*halfRowBytes), r)
			})
			a.op("MOVQ", layout.Columns, count)
			a.op("CMPQ", positions, count)
			a.op("CMOVQLT", positions, count)
			a.weighRows(sums, weights, layout.Segment, values, next, count)
		})
		a.storeSums(sums, a.loadArgument("y"), layout.HeadStride)
	})
}

// softmax emits x[i] = 2^(x[i]-highest), for whole pages of scores.
func (f *file) softmax() string {
	return f.function("Softmax", "x *float32, n int", "highest float32, total float32", func(a *asm) {
		x, n := a.gpr(), a.gpr()
		// pass gathers a result over the scores, separately for each column until the end.
		pass := func(start float64, combine, result string, value func(at operand) vec) vec {
			var partial []vec
			for range layout.Columns / a.lanes() {
				partial = append(partial, a.load(a.floats(start)))
			}
			a.op("MOVQ", a.argument("x"), x)
			a.op("MOVQ", a.argument("n"), n)
			a.loop(n, layout.Columns, func() {
				for i, p := range partial {
					v := value(x.at(i * a.bytes))
					a.update(combine, v, p)
					a.free(v)
				}
				a.advance(4*layout.Columns, x)
			})
			for _, p := range partial[1:] {
				a.update(combine, p, partial[0])
				a.free(p)
			}
			a.reduce(combine, partial[0])
			a.op("VMOVSS", partial[0].xmm(), a.argument(result))
			return partial[0]
		}
		highest := pass(math.Inf(-1), "VMAXPS", "highest", a.load)
		a.op("VBROADCASTSS", highest.xmm(), highest)
		exp2 := a.exp2()
		pass(0, "VADDPS", "total", func(at operand) vec {
			v := exp2(a.update("VSUBPS", highest, a.load(at)))
			a.op("VMOVDQU", v, at)
			return v
		})
	})
}

// transposeTile emits the transposition of a square of layout.Columns F16, eight by eight at a time.
func (f *file) transposeTile() string {
	return f.function("TransposeTile", "y *uint16, x *uint16", "", func(a *asm) {
		const side = 8
		y, x, bands := a.loadArgument("y"), a.loadArgument("x"), a.gpr()
		a.op("MOVQ", layout.Columns, bands)
		a.loop(bands, side, func() {
			for block := range layout.Columns / side {
				var rows []vec
				for i := range side {
					rows = append(rows, a.vec().xmm())
					a.op("VMOVDQU", x.at(i*halfRowBytes+2*side*block), rows[i])
				}
				for i, row := range a.transposed("WD", rows) {
					a.store(row, y.at((side*block+i)*halfRowBytes))
				}
			}
			a.advance(side*halfRowBytes, x)
			a.advance(2*side, y)
		})
	})
}
