package plan

import (
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend"
)

// timed returns a GPU that reads prompts twice as fast as the host. Each weight of
// four bytes saves a row half a nanosecond.
func timed(free int64, upload float64) *fake {
	gpu := newGPU(free)
	gpu.info.Measured = backend.Measured{Host: backend.Speed{Decode: 1e9, Prefill: 1e9}, GPU: backend.Speed{Decode: 1e10, Prefill: 2e9}, Upload: upload}
	return gpu
}

func TestWhatIsStreamed(t *testing.T) {
	const plenty = 1 << 30
	half := Placement{Layers: AtMost(3)}
	for _, test := range []struct {
		name      string
		gpu       *fake
		placement Placement
		rows      int // zero for no stream
	}{
		{"the copies pay from 80 rows", timed(plenty, 1.001e8), half, 80},
		{"decoding never streams", timed(plenty, 1e12), half, fewestStreamedRows},
		{"the bus is too slow for any batch", timed(plenty, 1e7), half, 0},
		{"the GPU was not timed", newGPU(plenty), half, 0},
		{"the user declines", timed(plenty, 1e12), Placement{Layers: AtMost(3), NoStreaming: true}, 0},
		{"all is on the GPU", timed(plenty, 1e12), Placement{}, 0},
		{"many layers gain, and one is lost", timed(2*layerBytes, 1e12), Placement{}, fewestStreamedRows},
		{"one layer gains, and one is lost", timed(6*layerBytes+matrixBytes, 1e12), Placement{}, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := Make(testProgram(6), newHost(0), devices(test.gpu), Options{Placement: test.placement})
			if err != nil {
				t.Fatal(err)
			}
			rows := 0
			if p.Stream != nil {
				rows = p.Stream.Rows
			}
			if rows != test.rows || strings.Contains(p.Summary(), "stream") != (rows > 0) {
				t.Errorf("it streams from %d rows, want %d: %s", rows, test.rows, p.Summary())
			}
			if used := p.Shares[1].Bytes.Total(); used > test.gpu.info.Free {
				t.Errorf("the GPU's share takes %d bytes", used)
			}
		})
	}
}

func TestOnlyLargeBatchesAreStreamed(t *testing.T) {
	gpu := timed(1<<30, 1e12)
	run := func(rows int, gpus ...backend.Device) []float32 {
		r, err := Load(t.Context(), testProgram(6), newHost(0), gpus, Options{Rows: 64, Placement: Placement{Layers: AtMost(3)}})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		logits := make([]float32, width)
		b := &backend.Batch{Tokens: make([]int32, rows), Spans: []backend.Span{{Rows: rows, Outputs: 1, Pages: []int32{0, 1}}}}
		if err := r.Run(b, nil, [][]float32{logits}); err != nil {
			t.Fatal(err)
		}
		return logits
	}
	// The host has four blocks, so five runs of ops lie around their attention.
	for rows, want := range map[int]int{fewestStreamedRows - 1: 0, fewestStreamedRows: 5} {
		gpu.streamedRuns = 0
		if !slices.Equal(run(rows, gpu), run(rows)) || gpu.streamedRuns != want || gpu.open != 0 {
			t.Errorf("%d rows: %d segments were streamed, want %d; or the logits differ, or %d executables are open", rows, gpu.streamedRuns, want, gpu.open)
		}
	}
}
