package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"mkbundle/internal/quant"
)

// randomProduct makes a product of any number of rows, with its activations in both forms.
func randomProduct(s *Set, t quant.Type, rows, cols, tokens int) Product {
	rng := rand.New(rand.NewPCG(1, 2))
	p := Product{
		Type: t, Weights: make([]byte, rows*t.RowBytes(cols)), Rows: rows, Cols: cols, Tokens: tokens,
		X: Rows{make([]float32, tokens*(cols+16)), cols + 16},
		Y: Rows{make([]float32, tokens*(MaxRows+16)), MaxRows + 16},
	}
	quant.Random(t, rng, p.Weights[:MaxRows*t.RowBytes(cols)], 0.02)
	for done := MaxRows * t.RowBytes(cols); done < len(p.Weights); {
		done += copy(p.Weights[done:], p.Weights[:done])
	}
	for i := range p.X.Data {
		p.X.Data[i] = float32(rng.NormFloat64())
	}
	if f := s.FormatFor(t); f != Floats {
		p.Records = make([]byte, tokens*f.RowBytes(cols))
		for token := range tokens {
			s.Quantize(f, p.Records, token, tokens, p.X.Row(token, cols))
		}
	}
	return p
}

// BenchmarkMultiply runs one core over weights that stay in the cache, and over some that do not.
func BenchmarkMultiply(b *testing.B) {
	const cols = 2048
	s := Available()[0]
	for _, t := range quant.Types() {
		run := func(name string, rows, tokens, streams int) {
			b.Run(fmt.Sprintf("%s/%s/%d", t, name, tokens), func(b *testing.B) {
				whole, scratch := randomProduct(s, t, rows, cols, tokens), make([]byte, ScratchBytes(t, cols))
				step, end := MaxRows, rows
				if streams > 0 {
					whole.Spread = rows/streams - 1
					step, end = MaxRows/streams, whole.Spread
				}
				b.SetBytes(int64(MaxRows * t.RowBytes(cols)))
				for row := 0; b.Loop(); row = (row + step) % (end - end%step) {
					p := whole
					p.Weights, p.Rows = p.Weights[row*t.RowBytes(cols):], MaxRows
					s.Multiply(p, scratch)
				}
				b.ReportMetric(float64(b.N)*MaxRows*cols*float64(tokens)/b.Elapsed().Seconds()/1e9, "GMAC/s")
			})
		}
		run("cache", 128, 1, 0)
		run("cache", 128, 512, 0)
		for _, tokens := range []int{1, 2, 4, 8} {
			run("memory", 1<<18, tokens, s.Streams(t, cols))
		}
	}
}
