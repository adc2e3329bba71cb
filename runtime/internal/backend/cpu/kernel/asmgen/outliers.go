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
