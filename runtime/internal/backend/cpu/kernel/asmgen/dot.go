package main

import (
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// dotTokens leaves, of 16 registers, one for weights after the sums and the tokens.
const dotTokens = 3

// floatDots emits the products with float weights. These need no panel: a sum for
// each row and token runs along the row in all lanes, and is folded at the end,
// in the same order for any number of tokens.
func (f *file) floatDots() []string {
	var entries []string
	for _, t := range []quant.Type{quant.F32, quant.F16, quant.BF16, quant.F8_E4M3} {
		most := dotTokens
		if t == quant.F8_E4M3 { // widening it takes a second register
			most--
		}
		entries = append(entries, fmt.Sprintf("quant.%s: %s", t, variants(most, func(tokens int) string { return f.dot(t, tokens) })))
	}
	return entries
}

func (f *file) dot(t quant.Type, tokens int) string {
	const parameters = "y *float32, yStride int, w *byte, stride int, skip int, x *float32, xStride int, cols int, strips int"
	return f.function(fmt.Sprintf("Dot%sx%d", weightType{Type: t}.label(), tokens), parameters, "", func(a *asm) {
		w, x := a.rowSet(layout.FloatRows, "stride"), a.rowSet(tokens, "xStride")
		y, out, cols := a.loadArgument("y"), a.gpr(), a.gpr()
		a.point(w, a.argument("w"))
		a.loop(a.argument("strips"), 1, func() {
			sums := a.zeros(tokens, layout.FloatRows)
			a.point(x, a.argument("x"))
			a.op("MOVQ", a.argument("cols"), cols)
			a.loop(cols, a.lanes(), func() {
				for row := 0; row < layout.FloatRows && tokens < dotTokens && !a.arm(); row++ { // the others are busy enough without
					a.op("PREFETCHT0", w.at(row, 2*lead))
				}
				a.outerProduct(sums,
					func(token int) vec { return a.load(x.at(token, 0)) },
					func(row int) vec { return a.loadFloats(t, w.at(row, 0)) })
				a.advance(t.RowBytes(a.lanes()), w.bases...)
				a.advance(a.bytes, x.bases...)
			})
			a.op("MOVQ", y, out)
			for _, rows := range sums {
				a.op("VMOVUPS", a.foldFour(rows), out.at(0))
				a.advance(a.argument("yStride"), out)
			}
			a.advance(4*layout.FloatRows, y)
			a.advance(a.argument("skip"), w.bases...)
		})
	})
}

func (a *asm) zeros(rows, cols int) [][]vec {
	sums := make([][]vec, rows)
	for i := range sums {
		for range cols {
			sums[i] = append(sums[i], a.zero())
		}
	}
	return sums
}

// outerProduct adds left(i) * right(j) to every sums[i][j].
func (a *asm) outerProduct(sums [][]vec, left, right func(int) vec) {
	var lefts []vec
	for i := range sums {
		lefts = append(lefts, left(i))
	}
	for j := range sums[0] {
		r := right(j)
		for i, l := range lefts {
			a.op("VFMADD231PS", r, l, sums[i][j])
		}
		a.free(r)
	}
	for _, l := range lefts {
		a.free(l)
	}
}

func (a *asm) loadFloats(t quant.Type, from operand) vec {
	switch t {
	case quant.F16:
		return a.result("VCVTPH2PS", from)
	case quant.F8_E4M3:
		return a.loadByteFloats(from)
	case quant.BF16:
		v := a.result("VPMOVZXWD", from)
		a.op("VPSLLD", 16, v, v)
		return v
	}
	return a.load(from)
}

// foldFour returns the totals of four vectors in one 128-bit register.
func (a *asm) foldFour(v []vec) vec {
	t := a.vec()
	defer a.free(t)
	if a.wide() {
		for _, v := range v {
			a.op("VEXTRACTF64X4", 1, v, t.ymm())
			a.update("VADDPS", t.ymm(), v.ymm())
		}
	}
	a.update("VHADDPS", v[1].ymm(), v[0].ymm())
	a.update("VHADDPS", v[3].ymm(), v[2].ymm())
	a.update("VHADDPS", v[2].ymm(), v[0].ymm())
	if a.bytes == 16 {
		return v[0]
	}
	a.op("VEXTRACTF128", 1, v[0].ymm(), t.xmm())
	return a.update("VADDPS", t.xmm(), v[0].xmm())
}
