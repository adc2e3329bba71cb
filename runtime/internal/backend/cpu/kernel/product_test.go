package kernel

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// randomProduct makes a product of any number of rows, with its activations in both forms.
func randomProduct(s *Set, t quant.Type, f Format, rows, cols, tokens int) Product {
	rng := rand.New(rand.NewPCG(1, 2))
	p := Product{
		Type: t, Weights: make([]byte, rows*t.RowBytes(cols)), Rows: rows, Cols: cols, Tokens: tokens, Format: f,
		X: Rows{make([]float32, tokens*(cols+16)), cols + 16},
		Y: Rows{make([]float32, tokens*(MaxRows+16)), MaxRows + 16},
	}
	quant.Random(t, rng, p.Weights[:min(rows, MaxRows)*t.RowBytes(cols)], 0.02)
	for done := MaxRows * t.RowBytes(cols); done < len(p.Weights); {
		done += copy(p.Weights[done:], p.Weights[:done])
	}
	for i := range p.X.Data {
		p.X.Data[i] = float32(rng.NormFloat64())
	}
	return withTokens(s, p, tokens)
}

// withTokens keeps the first tokens of a product, and rounds them.
func withTokens(s *Set, p Product, tokens int) Product {
	p.Tokens = tokens
	if f := p.Format; f != Floats {
		p.Records = make([]byte, tokens*f.RowBytes(p.Cols))
		for token := range tokens {
			s.Quantize(f, p.Records, token, tokens, p.X.Row(token, p.Cols))
		}
	}
	return p
}

func multiply(s *Set, p Product) Rows {
	p.Y.Data = make([]float32, len(p.Y.Data))
	s.Multiply(p, make([]byte, ScratchBytes(p.Type, p.Cols)))
	return p.Y
}

// TestMultiply is small enough for an emulated CPU. It names each set that it covers.
func TestMultiply(t *testing.T) {
	for _, s := range Available() {
		t.Run(s.Name, func(t *testing.T) {
			if err := s.SelfTest(); err != nil {
				t.Error(err)
			}
			for _, weights := range quant.Types() {
				if s.HasColumns(weights) {
					checkColumns(t, s, weights)
				}
				for _, f := range s.byteFormats(weights) {
					checkMultiply(t, s, weights, f)
					switch f {
					case GradedSupers:
						checkGraded(t, s, weights)
					case CoarseBlocks:
						checkCoarse(t, s, weights)
					}
				}
			}
		})
	}
}

func checkMultiply(t *testing.T, s *Set, weights quant.Type, f Format) {
	const rows, cols, mostTokens = 37, 512, 7
	all := randomProduct(s, weights, f, rows, cols, mostTokens)
	want, row := multiply(s, all), make([]float32, cols)
	for i := range rows {
		quant.Decode(weights, row, all.Weights[i*weights.RowBytes(cols):])
		// Sums are about 0.5, and rounding activations to 8 bits moves them by about 0.003.
		if got, exact := want.Row(mostTokens-1, rows)[i], dot(row, all.X.Row(mostTokens-1, cols)); !(math.Abs(float64(got-exact)) < 0.02) {
			t.Fatalf("%s row %d: got %g, want %g", weights, i, got, exact)
		}
	}
	for _, tokens := range []int{1, 2, 3, 4, 5} {
		streams := s.Streams(weights, f, cols, tokens)
		p := withTokens(s, all, tokens)
		if got := multiply(s, p); !slices.Equal(got.Row(tokens-1, rows), want.Row(tokens-1, rows)) {
			t.Errorf("%s: %d tokens differ from the first of %d", weights, tokens, mostTokens)
		}
		if streams == 0 {
			continue
		}
		p.Rows, p.Spread = min(2, rows/streams)*streams, rows/streams
		for i, got := range multiply(s, p).Row(tokens-1, p.Rows) {
			if got != want.Row(tokens-1, rows)[i/streams+i%streams*p.Spread] {
				t.Fatalf("%s: result %d of %d spread tokens differs", weights, i, tokens)
			}
		}
	}
}

// checkGraded gives each 32 values whole codes at a scale of their own, which only a graded record keeps.
// The last two tokens and the first row have the largest totals that there can be.
func checkGraded(t *testing.T, s *Set, weights quant.Type) {
	const rows, cols, mostTokens = 37, 512, 7
	all, rng := randomProduct(s, weights, GradedSupers, rows, cols, mostTokens), rand.New(rand.NewPCG(3, 4))
	for token := range mostTokens - 2 {
		for group, x := range slices.Collect(slices.Chunk(all.X.Row(token, cols), 32)) {
			scale := float32(int(1)<<((group+token)%(layout.MaxShift+1))) / 256
			for i := range x {
				x[i] = scale * float32(rng.IntN(2*layout.MaxCode)-layout.MaxCode)
			}
			x[rng.IntN(len(x))] = scale * layout.MaxCode
		}
	}
	for i := range cols {
		all.X.Row(mostTokens-2, cols)[i], all.X.Row(mostTokens-1, cols)[i] = -1, 1
	}
	if weights == quant.Q6_K {
		copy(all.Weights, slices.Concat(bytes.Repeat([]byte{0xff}, 192), bytes.Repeat([]byte{0x80}, 16)))
	}
	want, row := multiply(s, withTokens(s, all, mostTokens)), make([]float32, cols)
	for i := range rows {
		quant.Decode(weights, row, all.Weights[i*weights.RowBytes(cols):])
		for token := range mostTokens {
			if got, exact := want.Row(token, rows)[i], dot(row, all.X.Row(token, cols)); !(math.Abs(float64(got-exact)) < 1e-4) {
				t.Fatalf("graded %s row %d, token %d: got %g, want %g", weights, i, token, got, exact)
			}
		}
	}
	for _, tokens := range []int{1, 2, 3, 4, 5} {
		if got := multiply(s, withTokens(s, all, tokens)); !slices.Equal(got.Row(tokens-1, rows), want.Row(tokens-1, rows)) {
			t.Errorf("graded %s: %d tokens differ from the first of %d", weights, tokens, mostTokens)
		}
	}
}

// checkCoarse gives the largest weights activations of one sign, few or many to a block. A sum that
// overflowed or saturated would be far from the exact product of the same codes.
func checkCoarse(t *testing.T, s *Set, weights quant.Type) {
	const rows, cols, tokens = 2, 256, 33
	p, rng := randomProduct(s, weights, CoarseBlocks, rows, cols, tokens), rand.New(rand.NewPCG(3, 4))
	for i, block := range slices.Collect(slices.Chunk(p.Weights, weights.BlockBytes())) {
		copy(block, append([]byte{0, 0x3c}, bytes.Repeat([]byte{byte(127 + i/(cols/32))}, 32)...))
	}
	for token := range tokens {
		for i := range cols {
			if p.X.Row(token, cols)[i] = 0; rng.IntN(tokens) <= token {
				p.X.Row(token, cols)[i] = float32(1-token%2*2) * (1 + rng.Float32()/8)
			}
		}
	}
	got := multiply(s, withTokens(s, p, tokens))
	for token := range tokens {
		record, sum := make([]byte, CoarseBlocks.RowBytes(cols)), 0.0
		s.Quantize(CoarseBlocks, record, 0, 1, p.X.Row(token, cols))
		for block := range slices.Chunk(record, layout.BlockBytes) {
			for _, code := range block[:layout.BlockValues] {
				sum += float64(int8(code)) * float64(View[float32](block[layout.BlockValues:])[0])
			}
		}
		for i, weight := range []float64{127, -128} {
			if got := float64(got.Row(token, rows)[i]); !(math.Abs(got-weight*sum) < 0.05) {
				t.Fatalf("coarse %s row %d, token %d: got %g, want %g", weights, i, token, got, weight*sum)
			}
		}
	}
}

func TestEveryByteFloatIsExact(t *testing.T) {
	var row [256]byte
	for i := range row {
		row[i] = byte(i)
	}
	var got, want [len(row)]float32
	quant.Decode(quant.F8_E4M3, want[:], row[:])
	for _, s := range Available() {
		s.decode(quant.F8_E4M3, got[:], row[:], nil)
		for i := range row {
			if fmt.Sprint(got[i]) != fmt.Sprint(want[i]) { // as text, which tells -0 from 0 and matches NaN
				t.Errorf("%s: byte %#x is %g, want %g", s.Name, i, got[i], want[i])
			}
		}
	}
}

func TestSelfTestFindsAWrongKernel(t *testing.T) {
	s := Available()[0]
	if s.floats == nil {
		t.Skip("this CPU has only the portable kernels")
	}
	s.quantized[quant.Q5_K].vectors = s.quantized[quant.Q4_K].vectors
	if err := s.SelfTest(); err == nil || !strings.Contains(err.Error(), "Q5_K") {
		t.Errorf("got %v, want a failure on Q5_K", err)
	}
}

func BenchmarkSelfTest(b *testing.B) {
	for b.Loop() {
		if err := Available()[0].SelfTest(); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkMultiply runs one core over weights that stay in the cache, and over some that do not.
func BenchmarkMultiply(b *testing.B) {
	const cols = 2048
	s := Available()[0]
	for _, t := range quant.Types() {
		var f Format
		run := func(name string, rows, tokens, streams int) {
			b.Run(fmt.Sprintf("%s/format%d/%s/%d", t, f, name, tokens), func(b *testing.B) {
				whole, scratch := randomProduct(s, t, f, rows, cols, tokens), make([]byte, ScratchBytes(t, cols))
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
		for _, f = range s.byteFormats(t) {
			run("cache", 128, 1, 0)
			run("cache", 128, 512, 0)
			for _, tokens := range []int{1, 2, 4, 8} {
				run("memory", 1<<18, tokens, s.Streams(t, f, cols, tokens))
			}
		}
	}
}
