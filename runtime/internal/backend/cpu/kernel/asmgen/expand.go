package main

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// The kernels in this file turn small floats, or signed bytes and their scales, into floats.

func (f *file) widenFloats(t quant.Type) string {
	return f.function("Widen"+weightType{Type: t}.label(), "y *float32, x *byte, n int", "", func(a *asm) {
		x := a.loadArgument("x")
		a.eachVector([]string{"y"}, func(at map[string]operand) {
			a.store(a.loadFloats(t, x.at(0)), at["y"])
			a.advance(t.RowBytes(a.lanes()), x)
		})
	})
}

// loadByteFloats reads E4M3 numbers by way of F16, in which their exponent's bias is 8 too large.
func (a *asm) loadByteFloats(from operand) vec {
	v, top := a.vec(), a.vec()
	defer a.free(top)
	a.op("VPMOVSXBW", from, v.half())
	a.op("VPSLLW", 7, v.half(), v.half())
	// The exponent's top bit, now a copy of the sign, must be set in a NaN alone: only there does adding one carry into it.
	a.op("VPADDW", a.int16s(1<<7), v.half(), top.half())
	a.update("VPXOR", a.update("VPAND", a.int16s(1<<14), top.half()), v.half())
	a.op("VCVTPH2PS", v.half(), v)
	return a.update("VMULPS", a.floats(256), v)
}

func (a *asm) loadCodes(from operand) vec {
	v := a.result("VPMOVSXBD", from)
	a.op("VCVTDQ2PS", v, v)
	return v
}

// expand emits y[i] = codes[i] * scales[i/quant.GroupValues].
func (f *file) expand() string {
	return f.function("Expand", "y *float32, codes *int8, scales *float32, n int", "", func(a *asm) {
		y, codes, scales := a.loadArgument("y"), a.loadArgument("codes"), a.loadArgument("scales")
		a.loop(a.loadArgument("n"), quant.GroupValues, func() {
			scale := a.broadcast(scales.at(0))
			for i := 0; i < quant.GroupValues; i += a.lanes() {
				a.store(a.update("VMULPS", scale, a.loadCodes(codes.at(i))), y.at(4*i))
			}
			a.advance(4*quant.GroupValues, y)
			a.advance(quant.GroupValues, codes)
			a.advance(4, scales)
		})
	})
}

// expandTile emits y[r][c] = codes[r][c] * rowScales[r] * columnScales[c], in F16, for a square of layout.Columns.
func (f *file) expandTile() string {
	return f.function("ExpandTile", "y *uint16, codes *byte, rowScales *uint16, columnScales *uint16", "", func(a *asm) {
		y, codes, rowScales, columnScales := a.loadArgument("y"), a.loadArgument("codes"), a.loadArgument("rowScales"), a.loadArgument("columnScales")
		var columns []vec
		for i := 0; i < layout.Columns; i += a.lanes() {
			columns = append(columns, a.loadFloats(quant.F16, columnScales.at(2*i)))
		}
		rows := a.gpr()
		a.op("MOVQ", layout.Columns, rows)
		a.loop(rows, 1, func() {
			row := a.vec()
			a.op("VPBROADCASTW", rowScales.at(0), row.half())
			a.op("VCVTPH2PS", row.half(), row)
			for i, column := range columns {
				v := a.update("VMULPS", column, a.update("VMULPS", row, a.loadCodes(codes.at(i*a.lanes()))))
				a.op("VCVTPS2PH", toNearestEven, v, y.at(i*a.bytes/2))
				a.free(v)
			}
			a.advance(halfRowBytes, y)
			a.advance(layout.Columns, codes)
			a.advance(2, rowScales)
		})
	})
}
