package convert

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"mkbundle/internal/quant"
)

func inMemory(t *testing.T, kind quant.Type, values []float32) origin {
	data := make([]byte, kind.RowBytes(len(values)))
	if err := quant.Encode(kind, data, values); err != nil {
		t.Fatal(err)
	}
	return origin{kind: kind, view: bytes.NewReader(data)}
}

func counting(length int) []float32 {
	values := make([]float32, length)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

// checkView reads the whole in pieces of random lengths.
func checkView(t *testing.T, o origin, length int, want func(index int) float32) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 2))
	for first := 0; first < length; {
		values := make([]float32, min(1+rng.IntN(length/7), length-first))
		if err := o.readValues(values, first); err != nil {
			t.Fatal(err)
		}
		for i, value := range values {
			if value != want(first+i) {
				t.Fatalf("value %d is %g, want %g", first+i, value, want(first+i))
			}
		}
		first += len(values)
	}
}

func TestTransposingMatricesLargerThanABand(t *testing.T) {
	const count, rows, period, columns = 2, 1000, 1003, bandBytes/4/1000 + 50
	checkView(t, inMemory(t, quant.F32, counting(count*period*columns)).transposed(rows, columns, period), count*rows*columns, func(i int) float32 {
		return float32((i/(rows*columns)*period+i%rows)*columns + i/rows%columns)
	})
}

func TestAStackReadsAcrossItsParts(t *testing.T) {
	s := stack{partBytes: 2 * 5}
	for part := range slices.Chunk(counting(500), 5) {
		s.parts = append(s.parts, inMemory(t, quant.F16, part))
	}
	checkView(t, origin{kind: quant.F16, view: s}, 500, func(i int) float32 { return float32(i) })
}

func TestEachFP8ValueGetsItsScale(t *testing.T) {
	const count, rows, columns = 2, 20, 12
	// The sizes of blocks for one scale, one for each row, and blocks with short ones at the edges.
	for _, block := range [][2]int{{rows, columns}, {1, columns}, {8, 4}, {4, 8}} {
		down, across := (rows+block[0]-1)/block[0], (columns+block[1]-1)/block[1]
		view := scaledBytes{
			bytes:  inMemory(t, quant.F8_E4M3, slices.Repeat([]float32{-1.5}, count*rows*columns)),
			scales: inMemory(t, quant.F32, counting(count*down*across)),
		}
		view.rows, _ = newAxis(rows, down)
		view.columns, _ = newAxis(columns, across)
		checkView(t, origin{kind: quant.F32, view: view}, count*rows*columns, func(i int) float32 {
			return -1.5 * float32((i/(rows*columns)*down+i/columns%rows/block[0])*across+i%columns/block[1])
		})
	}
}
