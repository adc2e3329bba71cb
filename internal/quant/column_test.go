package quant

import (
	"math/rand/v2"
	"testing"
)

func TestColumnsAreWhatRowsDecodeTo(t *testing.T) {
	const rows, cols = 5, 512
	for kind := range singleWeights {
		data, want, got := make([]byte, rows*kind.RowBytes(cols)), make([]float32, rows*cols), make([]float32, rows)
		Random(kind, rand.New(rand.NewPCG(1, 2)), data, 1)
		Decode(kind, want, data)
		for column := range cols {
			DecodeColumn(kind, got, data, cols, column)
			for row, weight := range got {
				if weight != want[row*cols+column] {
					t.Fatalf("%s: row %d, column %d is %g, want %g", kind, row, column, weight, want[row*cols+column])
				}
			}
		}
	}
}
