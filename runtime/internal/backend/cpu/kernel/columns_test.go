package kernel

import (
	"math/rand/v2"
	"testing"

	"mkbundle/internal/quant"
)

// checkColumns is part of TestMultiply, which emulated CPUs run too.
func checkColumns(t *testing.T, s *Set, kind quant.Type) {
	const rows = 17
	cols := 2 * kind.BlockValues()
	data, want, got := make([]byte, rows*kind.RowBytes(cols)), make([]float32, rows*cols), make([]uint16, rows)
	quant.Random(kind, rand.New(rand.NewPCG(1, 2)), data, 1)
	quant.Decode(kind, want, data)
	for column := cols/2 - 1; column < cols; column++ {
		s.DecodeColumn(kind, got, data, cols, column, new(ColumnScratch))
		for row, half := range got {
			if weight, want := quant.FromHalf(half), quant.FromHalf(quant.ToHalf(want[row*cols+column])); weight != want {
				t.Fatalf("%s: row %d, column %d is %g, want %g", kind, row, column, weight, want)
			}
		}
	}
}
