package main

import (
	"unsafe"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// addOutliers emits, for each token, y += the sum of each outlier times its row of a table, whose rows have n floats.
func (f *file) addOutliers() string {
	const parameters = "y *float32, yStride int, table *float32, n int, outliers *layout.Outliers, tokens int"
	return f.function("AddOutliers", parameters, "", func(a *asm) {
		var o layout.Outliers
		first, outliers, rowBytes, y, count := a.loadArgument("y"), a.loadArgument("outliers"), a.loadArgument("n"), a.gpr(), a.gpr()
		table := a.loadArgument("table")
		a.op("SHLQ", 2, rowBytes)
		a.loop(a.loadArgument("tokens"), 1, func() {
			var rows []gpr
			var values []vec
			for i := range layout.MostOutliers {
				rows = append(rows, a.gpr())
				a.op("MOVLQSX", outliers.at(int(unsafe.Offsetof(o.Places))+4*i), rows[i])
				a.op("IMULQ", rowBytes, rows[i])
				a.advance(table, rows[i])
				values = append(values, a.broadcast(outliers.at(int(unsafe.Offsetof(o.Values))+4*i)))
			}
			a.op("MOVQ", first, y)
			a.op("MOVQ", a.argument("n"), count)
			a.loop(count, a.lanes(), func() {
				sum := a.result("VMULPS", rows[0].at(0), values[0])
				for i := 1; i < len(rows); i++ {
					a.op("VFMADD231PS", rows[i].at(0), values[i], sum)
				}
				a.store(a.update("VADDPS", y.at(0), sum), y.at(0))
				a.advance(a.bytes, append(rows, y)...)
			})
			a.advance(a.argument("yStride"), first)
			a.advance(int(unsafe.Sizeof(o)), outliers)
		})
	})
}

// column emits the decoding of one weight of each row, to F16.
func (f *file) column() string {
	return f.function("Column", "y *uint16, w *byte, stride int, c *layout.Column, rows int", "", func(a *asm) {
		var c layout.Column
		s := strip{a, a.rowSet(a.lanes(), "stride")}
		y, w, described, place := a.loadArgument("y"), a.loadArgument("w"), a.loadArgument("c"), a.gpr()
		field := func(offset uintptr) operand { return described.at(int(offset)) }
		pointAt := func(offset uintptr) {
			a.op("MOVLQSX", field(offset), place)
			a.advance(w, place)
			a.point(s.rows, place)
		}
		with := func(name string, offset uintptr, v vec) vec {
			value := a.broadcast(field(offset))
			defer a.free(value)
			return a.update(name, value, v)
		}
		factor := func(offset uintptr) vec {
			total, done := a.broadcast(field(offset+unsafe.Offsetof(c.Code.Start))), a.label()
			for i, run := range c.Code.Runs {
				at := offset + unsafe.Offsetof(c.Code.Runs) + uintptr(i)*unsafe.Sizeof(run)
				a.op("MOVLQSX", field(at+unsafe.Offsetof(run.Mask)), place)
				a.op("CMPQ", place, 0)
				a.op("JEQ", done)
				pointAt(at + unsafe.Offsetof(run.Place))
				v := s.shorts(s.column(0))
				a.op("VPMOVZXWD", v.half(), v)
				a.op("VPSRLD", 16, with("VPSLLVD", at+unsafe.Offsetof(run.Left), v), v)
				a.addToTotal(total, with("VPXOR", at+unsafe.Offsetof(run.Flip), with("VPAND", at+unsafe.Offsetof(run.Mask), v)))
			}
			a.mark(done)
			a.op("VCVTDQ2PS", total, total)
			return total
		}
		a.loop(a.loadArgument("rows"), a.lanes(), func() {
			pointAt(unsafe.Offsetof(c.Scale))
			weights := s.halves(0)
			a.update("VMULPS", factor(unsafe.Offsetof(c.SubScale)), weights)
			a.update("VMULPS", factor(unsafe.Offsetof(c.Code)), weights)
			done := a.label()
			a.op("MOVLQSX", field(unsafe.Offsetof(c.Minimum)), place)
			a.op("CMPQ", place, 0)
			a.op("JEQ", done)
			pointAt(unsafe.Offsetof(c.Minimum))
			minimums := with("VMULPS", unsafe.Offsetof(c.MinimumSign), s.halves(0))
			a.op("VFMADD231PS", factor(unsafe.Offsetof(c.SubMinimum)), minimums, weights)
			a.mark(done)
			a.op("VCVTPS2PH", toNearestEven, weights, y.at(0))
			a.advance(a.bytes/2, y)
			a.op("MOVQ", a.argument("stride"), place)
			a.op("IMULQ", a.lanes(), place)
			a.advance(place, w)
		})
	})
}
