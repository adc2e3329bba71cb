package main

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// The kernels in this file turn signed bytes and their scales into floats.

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
