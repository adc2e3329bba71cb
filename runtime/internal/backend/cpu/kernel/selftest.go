package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// SelfTest compares the set's products and attention with plain Go, in about
// a millisecond. It guards against a CPU or an emulator that claims instructions
// which it gets wrong.
func (s *Set) SelfTest() error {
	if s.floats == nil {
		return nil
	}
	t := newSelfTest(s)
	for _, weights := range quant.Types() {
		if !t.multiplies(weights) {
			return fmt.Errorf("the %s kernels fail their self-test on %s weights", s.Name, weights)
		}
	}
	if !t.attends() {
		return fmt.Errorf("the %s kernels fail their self-test on attention", s.Name)
	}
	return nil
}

const (
	// testRows is odd, so that the few distinct rows come to lie in every lane of a strip.
	testRows   = 3
	testCols   = layout.SuperValues
	testTokens = layout.TileTokens + 1
)

type selfTest struct {
	*Set
	rng                       *rand.Rand
	x, y                      Rows
	decoded                   []float32
	weights, records, scratch []byte
}

func newSelfTest(s *Set) *selfTest {
	t := &selfTest{
		Set: s, rng: rand.New(rand.NewPCG(1, 1)),
		x: Rows{make([]float32, testTokens*testCols), testCols}, y: Rows{make([]float32, testTokens*RowUnit), RowUnit},
		decoded: make([]float32, testCols), weights: make([]byte, RowUnit*4*testCols),
		records: make([]byte, testTokens*max(HalfBlocks.RowBytes(testCols), GradedSupers.RowBytes(testCols))), scratch: make([]byte, ScratchBytes(quant.F32, testCols)),
	}
	// Small whole numbers, with the largest code and a zero in every block, lose nothing in any format.
	for i := range t.x.Data {
		t.x.Data[i] = float32(t.rng.IntN(41) - 20)
	}
	for block := range slices.Chunk(t.x.Data, layout.HalfBlockValues) {
		pair := 2 * t.rng.IntN(len(block)/2)
		block[pair], block[pair+1] = layout.MaxCode, 0
	}
	return t
}

func (t *selfTest) multiplies(weights quant.Type) bool {
	rowBytes := weights.RowBytes(testCols)
	quant.Random(weights, t.rng, t.weights[:testRows*rowBytes], 1.0/testCols)
	var want [testRows][testTokens]float32
	for row := range RowUnit {
		if row >= testRows {
			copy(t.weights[row*rowBytes:][:rowBytes], t.weights[row%testRows*rowBytes:])
			continue
		}
		quant.Decode(weights, t.decoded, t.weights[row*rowBytes:])
		for token := range testTokens {
			want[row][token] = dot(t.decoded, t.x.Row(token, testCols))
		}
	}
	p := Product{Type: weights, Weights: t.weights, Rows: RowUnit, Cols: testCols, X: t.x, Records: t.records, Y: t.y}
	for _, p.Format = range t.byteFormats(weights) {
		for _, p.Tokens = range []int{1, 2, 3, testTokens} {
			if !t.gives(p, &want) {
				return false
			}
		}
	}
	return true
}

// byteFormats returns the type's usual format, and then any special one.
func (s *Set) byteFormats(t quant.Type) []Format {
	if k := s.quantized[t]; k != nil && k.special != nil {
		return []Format{k.format, k.special.format}
	}
	return []Format{s.FormatFor(t, Floats)}
}

func (t *selfTest) gives(p Product, want *[testRows][testTokens]float32) bool {
	for token := 0; token < p.Tokens && p.Format != Floats; token++ {
		t.Quantize(p.Format, t.records, token, p.Tokens, t.x.Row(token, testCols))
	}
	t.Multiply(p, t.scratch)
	for i, got := range t.y.Data[:p.Tokens*RowUnit] {
		if !near(got, want[i%RowUnit%testRows][i/RowUnit]) {
			return false
		}
	}
	return true
}

// attends takes one query over one page.
func (t *selfTest) attends() bool {
	page, table := make([]uint16, TileCodes), []int32{0, 0}
	for i := range page {
		page[i] = quant.ToHalf(t.x.Data[i] / 1024)
	}
	var results [2][layout.Columns]float32
	for i, s := range []*Set{t.Set, {}} {
		scores := t.decoded[:layout.Columns]
		s.Scores(scores, t.x.Data, 1, page, table, 1, 1)
		s.Softmax(scores)
		s.Mix(results[i][:], scores, 1, page, table, layout.Columns)
	}
	return slices.EqualFunc(results[0][:], results[1][:], near)
}

func near(got, want float32) bool { return math.Abs(float64(got-want)) < 1e-3 }
