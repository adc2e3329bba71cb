package main

import "fmt"

// Products of 16-bit integers. A panel has two vectors of weight rows, one row to a
// 32-bit lane: for each two columns their codes, and at the end their scales. A token
// has its codes, and then its scale. Both are scaled to a Euclidean length below
// 2^15, so by Cauchy-Schwarz no sum over any columns reaches 2^31.

// shortKernels exist where such products have been timed to beat multiply-adds of floats.
func (f *file) shortKernels() []string {
	tokens := 6
	if f.wide() {
		tokens = 8
	}
	return []string{
		fmt.Sprint("lanes: ", f.lanes()),
		"round: " + f.roundShorts(),
		"transpose: " + f.transposeWords(),
		"tiles: []shortTileFunc" + variants(tokens, f.shortTile),
	}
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

func (f *file) transposeWords() string {
	return f.function("TransposeWords", "y *byte, yStride int, x *byte, xStride int, words int", "", func(a *asm) {
		y, yStride, x := a.loadArgument("y"), a.loadArgument("yStride"), a.rowSet(a.lanes(), "xStride")
		a.point(x, a.argument("x"))
		a.loop(a.loadArgument("words"), 4, func() {
			for _, column := range (strip{a, x}).words(0) {
				a.store(column, y.at(0))
				a.advance(yStride, y)
			}
			a.advance(4*4, x.bases...)
		})
	})
}

// addShortProducts adds the products of each vector of weights and the codes, which it consumes, to its sum.
func (a *asm) addShortProducts(sums []vec, left, right, codes vec) {
	defer a.free(codes)
	if a.dots {
		a.op("VPDPWSSD", left, codes, sums[0])
		a.op("VPDPWSSD", right, codes, sums[1])
		return
	}
	products := a.result("VPMADDWD", left, codes)
	a.update("VPMADDWD", right, codes)
	a.update("VPADDD", products, sums[0])
	a.update("VPADDD", codes, sums[1])
	a.free(products)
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
					a.addShortProducts(pair, left, right, a.broadcast(x.at(token, 4*step)))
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
