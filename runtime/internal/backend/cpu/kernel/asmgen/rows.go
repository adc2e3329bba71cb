package main

import (
	"math"
	"unsafe"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// The kernels in this file take whole vectors; Go code does any remainder.

// exp2 loads constants and returns an emitter of 2^x, for x up to 126. It
// consumes x. The result is zero from -63.5 down, which makes a mask of minus
// infinity exact and keeps slow subnormal numbers out of later products.
func (a *asm) exp2() func(x vec) vec {
	const floor, degree = 64, 6
	lowest := a.load(a.floats(-floor))
	// Taylor's series for the fraction. The power of two below is built with an
	// exponent bias of floor, so the series makes up the rest of the usual 127.
	coefficients := []float64{math.Exp2(127 - floor)}
	for k := 1; k <= degree; k++ {
		coefficients = append(coefficients, coefficients[k-1]*math.Ln2/float64(k))
	}
	return func(x vec) vec {
		a.op("VMAXPS", x, lowest, x) // in this order, NaN stays
		whole := a.result("VCVTPS2DQ", x)
		y := a.result("VCVTDQ2PS", whole)
		a.update("VSUBPS", y, x)
		a.op("VMOVDQU", a.floats(coefficients[degree]), y)
		for k := degree - 1; k >= 0; k-- {
			a.op("VFMADD213PS", a.floats(coefficients[k]), x, y)
		}
		a.update("VPADDD", a.int32s(floor), whole)
		a.op("VPSLLD", 23, whole, whole)
		defer a.free(x, whole)
		return a.update("VMULPS", whole, y)
	}
}

// eachVector loops over the argument n, a count of floats. The body gets the current vector of each named array.
func (a *asm) eachVector(arrays []string, body func(at map[string]operand)) {
	at := make(map[string]operand)
	var pointers []gpr
	for _, name := range arrays {
		p := a.loadArgument(name)
		at[name], pointers = p.at(0), append(pointers, p)
	}
	a.loop(a.loadArgument("n"), a.lanes(), func() {
		body(at)
		a.advance(a.bytes, pointers...)
	})
}

func (a *asm) broadcastArgument(name string) vec { return a.result("VBROADCASTSS", a.argument(name)) }

func (f *file) sumSquares() string {
	return f.function("SumSquares", "x *float32, n int", "total float32", func(a *asm) {
		total := a.zero()
		a.eachVector([]string{"x"}, func(at map[string]operand) {
			x := a.load(at["x"])
			a.addProduct(total, x, x)
		})
		a.reduce("VADDPS", total)
		a.op("VMOVSS", total.xmm(), a.argument("total"))
	})
}

// subtractMean emits y = x - share * the sum of x.
func (f *file) subtractMean() string {
	return f.function("SubtractMean", "y *float32, x *float32, n int, share float32", "", func(a *asm) {
		mean := a.zero()
		a.eachVector([]string{"x"}, func(at map[string]operand) { a.update("VADDPS", at["x"], mean) })
		a.reduce("VADDPS", mean)
		a.op("VBROADCASTSS", mean.xmm(), mean)
		a.update("VMULPS", a.broadcastArgument("share"), mean)
		a.eachVector([]string{"y", "x"}, func(at map[string]operand) {
			a.store(a.update("VSUBPS", mean, a.load(at["x"])), at["y"])
		})
	})
}

// addBias emits y = y*scale + bias, for each token.
func (f *file) addBias() string {
	return f.function("AddBias", "y *float32, yStride int, bias *float32, n int, tokens int, scale float32", "", func(a *asm) {
		first, y, bias, count, scale := a.loadArgument("y"), a.gpr(), a.gpr(), a.gpr(), a.broadcastArgument("scale")
		a.loop(a.loadArgument("tokens"), 1, func() {
			a.op("MOVQ", first, y)
			a.op("MOVQ", a.argument("bias"), bias)
			a.op("MOVQ", a.argument("n"), count)
			a.loop(count, a.lanes(), func() {
				a.store(a.update("VADDPS", bias.at(0), a.result("VMULPS", y.at(0), scale)), y.at(0))
				a.advance(a.bytes, y, bias)
			})
			a.advance(a.argument("yStride"), first)
		})
	})
}

// transposeFours emits y[col][row] = x[row][col], for four rows and a multiple of four columns.
func (f *file) transposeFours() string {
	return f.function("TransposeFours", "y *float32, yStride int, x *float32, xStride int, cols int", "", func(a *asm) {
		y, x := a.rowSet(4, "yStride"), a.rowSet(4, "xStride")
		a.point(y, a.argument("y"))
		a.point(x, a.argument("x"))
		a.loop(a.loadArgument("cols"), 4, func() {
			var rows []vec
			for i := range 4 {
				rows = append(rows, a.vec().xmm())
				a.op("VMOVDQU", x.at(i, 0), rows[i])
			}
			for i, row := range a.transposed("DQ", rows) {
				a.store(row, y.at(i, 0))
			}
			a.advance(4*4, x.bases...)
			for _, base := range y.bases {
				a.op("LEAQ", base.indexed(0, y.stride, 4), base)
			}
		})
	})
}

// scaleBy emits y = x * factor * gain.
func (f *file) scaleBy() string {
	return f.function("ScaleBy", "y *float32, x *float32, gain *float32, n int, factor float32", "", func(a *asm) {
		factor := a.broadcastArgument("factor")
		a.eachVector([]string{"y", "x", "gain"}, func(at map[string]operand) {
			a.store(a.update("VMULPS", at["gain"], a.result("VMULPS", at["x"], factor)), at["y"])
		})
	})
}

// blend emits y = u*uFactor + v*vFactor.
func (f *file) blend() string {
	return f.function("Blend", "y *float32, u *float32, v *float32, n int, uFactor float32, vFactor float32", "", func(a *asm) {
		uFactor, vFactor := a.broadcastArgument("uFactor"), a.broadcastArgument("vFactor")
		a.eachVector([]string{"y", "u", "v"}, func(at map[string]operand) {
			y := a.result("VMULPS", at["u"], uFactor)
			a.op("VFMADD231PS", at["v"], vFactor, y)
			a.store(y, at["y"])
		})
	})
}

// addProducts emits y += u * v.
func (f *file) addProducts() string {
	return f.function("AddProducts", "y *float32, u *float32, v *float32, n int", "", func(a *asm) {
		a.eachVector([]string{"y", "u", "v"}, func(at map[string]operand) {
			v := a.load(at["v"])
			a.addProduct(at["y"], a.load(at["u"]), v)
			a.free(v)
		})
	})
}

// gate emits the function that a layout.Curve describes, with or without its higher
// terms. Where a limit meets a NaN, the NaN stays.
func (f *file) gate(name string, higher bool) string {
	return f.function(name, "y *float32, x *float32, up *float32, n int, curve *layout.Curve", "", func(a *asm) {
		exp2, curve := a.exp2(), a.loadArgument("curve")
		var c layout.Curve
		field := func(offset uintptr) vec { return a.result("VBROADCASTSS", curve.at(int(offset))) }
		input, limit := field(unsafe.Offsetof(c.Input)), field(unsafe.Offsetof(c.Limit))
		linear, cubic := field(unsafe.Offsetof(c.Linear)), field(unsafe.Offsetof(c.Cubic))
		slope, height, base := field(unsafe.Offsetof(c.Slope)), field(unsafe.Offsetof(c.Height)), field(unsafe.Offsetof(c.Base))
		lowest, highest, lift := field(unsafe.Offsetof(c.UpLowest)), field(unsafe.Offsetof(c.UpHighest)), field(unsafe.Offsetof(c.UpLift))
		a.eachVector([]string{"y", "x", "up"}, func(at map[string]operand) {
			g := a.result("VMULPS", at["x"], input)
			a.op("VMINPS", g, limit, g)
			var exponent vec
			if higher {
				term := func(i uintptr) vec { return field(unsafe.Offsetof(c.Higher) + 4*i) }
				square := a.result("VMULPS", g, g)
				exponent = term(2)
				for _, i := range []uintptr{1, 0} {
					next := term(i)
					a.op("VFMADD213PS", next, square, exponent)
					a.free(next)
				}
				a.op("VFMADD213PS", cubic, square, exponent)
				a.update("VMULPS", g, exponent)
				a.free(square)
			} else {
				exponent = a.result("VMULPS", g, cubic)
			}
			a.op("VFMADD213PS", linear, g, exponent)
			a.update("VMINPS", a.floats(100), a.update("VMULPS", g, exponent))
			a.op("VFMADD213PS", height, slope, g)
			divisor := a.update("VADDPS", a.floats(1), exp2(exponent))
			a.update("VADDPS", base, a.update("VDIVPS", divisor, g))
			a.free(divisor)
			up := a.result("VMINPS", at["up"], highest)
			a.op("VMAXPS", up, lowest, up)
			a.store(a.update("VMULPS", a.update("VADDPS", lift, up), g), at["y"])
		})
	})
}

// xielu emits the function that Set.XIELU describes. NaN stays, through the slope.
func (f *file) xielu() string {
	return f.function("XIELU", "y *float32, x *float32, n int, slope float32, positive float32, negative float32", "", func(a *asm) {
		exp2, zero := a.exp2(), a.zero()
		slope, positive, negative := a.broadcastArgument("slope"), a.broadcastArgument("positive"), a.broadcastArgument("negative")
		a.eachVector([]string{"y", "x"}, func(at map[string]operand) {
			p, n := a.result("VMAXPS", at["x"], zero), a.result("VMINPS", at["x"], zero)
			y := exp2(a.result("VMULPS", a.floats(math.Log2E), n))
			a.update("VMULPS", negative, a.update("VSUBPS", n, a.update("VSUBPS", a.floats(1), y)))
			a.op("VFMADD231PS", a.update("VMULPS", p, p), positive, y)
			a.op("VFMADD231PS", at["x"], slope, y)
			a.store(y, at["y"])
		})
	})
}

// rotateAdjacent emits y = x*cos + swap(x)*sin, where the tables have an entry,
// with its sign, for each value.
func (f *file) rotateAdjacent() string {
	return f.function("RotateAdjacent", "y *float32, x *float32, cos *float32, sin *float32, n int", "", func(a *asm) {
		a.eachVector([]string{"y", "x", "cos", "sin"}, func(at map[string]operand) {
			x := a.load(at["x"])
			a.rotate(x, a.result("VPSHUFD", swapNeighbours, x), at)
		})
	})
}

// rotateHalves is rotateAdjacent with the partners in an array of their own.
func (f *file) rotateHalves() string {
	return f.function("RotateHalves", "y *float32, x *float32, partner *float32, cos *float32, sin *float32, n int", "", func(a *asm) {
		a.eachVector([]string{"y", "x", "partner", "cos", "sin"}, func(at map[string]operand) {
			a.rotate(a.load(at["x"]), a.load(at["partner"]), at)
		})
	})
}

func (a *asm) rotate(x, partner vec, at map[string]operand) {
	a.op("VFMADD231PS", at["sin"], partner, a.update("VMULPS", at["cos"], x))
	a.store(x, at["y"])
}

const toNearestEven = 0

func (f *file) toHalves() string {
	return f.function("ToHalves", "y *uint16, x *float32, n int", "", func(a *asm) {
		y := a.loadArgument("y")
		a.eachVector([]string{"x"}, func(at map[string]operand) {
			a.op("VCVTPS2PH", toNearestEven, a.load(at["x"]), y.at(0))
			a.advance(a.bytes/2, y)
		})
	})
}
