//go:build full

package gpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// feedForwards has a segment for each block: a product, and experts whose gate and
// up are stored apart or, in odd blocks, together.
func feedForwards(blocks int) (part backend.Part) {
	const width, hidden, experts = 64, 32, 4
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(rows, cols int) *op.Matrix {
		m := &op.Matrix{Type: quant.Q8_0, Rows: rows, Cols: cols, Data: make([]byte, rows*quant.Q8_0.RowBytes(cols))}
		quant.Random(m.Type, random, m.Data, 0.1)
		return m
	}
	bank := func(rows, cols int) op.Bank {
		return op.Bank{Weights: matrix(experts*rows, cols), Stride: rows, Rows: rows}
	}
	for block := range blocks {
		f := &op.Experts{Count: experts, Used: 2, Gate: bank(hidden, width), Up: bank(hidden, width), Down: bank(width, hidden)}
		if block%2 == 1 {
			f.Gate = op.Bank{Weights: matrix(2*experts*hidden, width), Stride: 2 * hidden, Rows: hidden}
			f.Up = f.Gate
			f.Up.First = hidden
		}
		x, scores := op.Value{ID: 4 * block, Width: width}, op.Value{ID: 4*block + 1, Width: experts}
		routes, y := op.Value{ID: 4*block + 2, Width: 4}, op.Value{ID: 4*block + 3, Width: width}
		part.Segments = append(part.Segments, backend.Segment{In: []op.Value{x}, Out: []op.Value{y}, Ops: []op.Op{
			{Func: &op.MatMul{Weights: matrix(experts, width), Bias: []float32{0, 0.1, 0.2, 0.3}}, In: []op.Value{x}, Out: scores},
			{Func: &op.Route{Used: 2, Normalize: true, Scale: 1}, In: []op.Value{scores}, Out: routes},
			{Func: f, In: []op.Value{x, routes}, Out: y},
		}})
	}
	return part
}

func TestAStreamedPartGivesTheSameBitsInLessMemory(t *testing.T) {
	for _, target := range []string{"gfx1030", "compute_75"} {
		t.Run(target, func(t *testing.T) {
			s := install(t)
			d, ptx := emulated(t, s, target, someTypes)
			dev, part := open(t, d, 0, ptx, Options{}), feedForwards(5)
			streamed := backend.Part{Segments: part.Segments, Streamed: true}
			if more := dev.Size(backend.Part{Segments: feedForwards(50).Segments, Streamed: true}, smallLimits); more.Scratch != dev.Size(streamed, smallLimits).Scratch {
				t.Error("the landings grow with the number of segments")
			}
			resident := must(dev.Compile(t.Context(), part, smallLimits))(t)
			before, _, _ := dev.gpu.Memory()
			e := must(dev.Compile(t.Context(), streamed, smallLimits))(t)
			if during, _, _ := dev.gpu.Memory(); before-during > dev.Size(streamed, smallLimits).Total() {
				t.Errorf("it took %d bytes, more than its Size", before-during)
			}
			streamsAlike(t, resident, e)
			must(0, e.Close())(t)
			if after, _, _ := dev.gpu.Memory(); after != before || count(s, "stream", "") != 2 {
				t.Errorf("%d bytes were not freed, and there were %d streams", before-after, count(s, "stream", ""))
			}
			must(0, resident.Close())(t)
		})
	}
}

func streamsAlike(t *testing.T, resident, streamed backend.Executable) {
	b := batchAt(0, 20)
	in := [][]float32{make([]float32, 20*64)}
	for i := range in[0] {
		in[0][i] = float32(i%23-11) / 8
	}
	// Two prompts, then any order at all.
	for _, segment := range []int{0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 2, 2, 0, 3, 1} {
		got, want := make([]float32, 20*64), make([]float32, 20*64)
		must(0, resident.Run(segment, b, in, [][]float32{want}))(t)
		must(0, streamed.Run(segment, b, in, [][]float32{got}))(t)
		if !slices.Equal(got, want) {
			t.Errorf("segment %d differs", segment)
		}
		if next := segment + 1; next < 5 && streamed.(*executable).streamer.held[next%2] != next {
			t.Errorf("segment %d was not fetched ahead", next)
		}
	}
}
