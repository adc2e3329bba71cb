package main

import (
	"fmt"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// Products of 16-bit integers. A panel has two vectors of weight rows, one row to a
// 32-bit lane: for each two columns their codes, and at the end their scales. A token
// has its codes, and then its scale. Both are scaled to a Euclidean length below
// 2^15, so by Cauchy-Schwarz no sum over any columns reaches 2^31.

// shortKernels exist where VPMADDWD has been timed to beat multiply-adds of floats.
func (f *file) shortKernels() string {
	if f.name != "avx2" {
		return "nil"
	}
	return fmt.Sprintf("&shortKernels{\nround: %s,\ntiles: []shortTileFunc%s,\n}",
		f.roundShorts(), variants(layout.ShortTokens, f.shortTile))
}

// roundShorts emits y = round(x * factor). Packing shuffles the columns, those of weights and of tokens alike.
func (f *file) roundShorts() string {
	return f.function("RoundShorts", "y *byte, x *float32, n int, factor float32", "", func(a *asm) {
		y, x, factor := a.loadArgument("y"), a.loadArgument("x"), a.broadcastArgument("factor")
		a.loop(a.loadArgument("n"), 2*a.lanes(), func() {
			var halves [2]vec
			for i := range halves {
				halves[i] = a.result("VMULPS", x.at(i*a.bytes), factor)
				a.op("VCVTPS2DQ", halves[i], halves[i])
			}
			a.store(a.update("VPACKSSDW", halves[1], halves[0]), y.at(0))
			a.advance(a.bytes, y)
			a.advance(2*a.bytes, x)
		})
	})
}

func (f *file) shortTile(tokens int) string {
	const parameters, steps = "y *float32, yStride int, panel *byte, x *byte, xStride int, cols int", 4
	return f.function(fmt.Sprint("ShortTile", tokens), parameters, "", func(a *asm) {
		panel, x, sums := a.loadArgument("panel"), a.rowSet(tokens, "xStride"), a.zeros(tokens, 2)
		a.point(x, a.argument("x"))
		a.loop(a.loadArgument("cols"), 2*steps, func() {
			for step := range steps {
				left, right := a.load(panel.at(2*step*a.bytes)), a.load(panel.at((2*step+1)*a.bytes))
				for token, pair := range sums {
					codes := a.broadcast(x.at(token, 4*step))
					products := a.result("VPMADDWD", left, codes)
					a.update("VPMADDWD", right, codes)
					a.update("VPADDD", products, pair[0])
					a.update("VPADDD", codes, pair[1])
					a.free(codes, products)
				}
				a.free(left, right)
			}
			a.advance(2*steps*a.bytes, panel)
			a.advance(4*steps, x.bases...)
		})
		y := a.loadArgument("y")
		for token, pair := range sums {
			scale := a.broadcast(x.at(token, 0))
			for i, sum := range pair {
				a.op("VCVTDQ2PS", sum, sum)
				a.store(a.update("VMULPS", scale, a.update("VMULPS", panel.at(i*a.bytes), sum)), y.at(i*a.bytes))
			}
			a.free(scale)
			a.advance(a.argument("yStride"), y)
		}
	})
}
