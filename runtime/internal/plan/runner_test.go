package plan

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func batch(outputs int) *backend.Batch {
	return &backend.Batch{Tokens: []int32{3, 1, 4}, Spans: []backend.Span{{Rows: 3, Outputs: outputs, Pages: []int32{0}}}}
}

var small = Options{Rows: 4, Outputs: 3}

func TestAnyPlacementGivesTheSameLogits(t *testing.T) {
	program := testProgram(5)
	rapid.Check(t, func(t *rapid.T) {
		b := batch(rapid.IntRange(0, 3).Draw(t, "outputs"))
		run := func(gpus []backend.Device, placement Placement) []float32 {
			options := small
			options.Placement = placement
			r, err := Load(t.Context(), program, newHost(0), gpus, options)
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			logits := make([]float32, b.Outputs()*width)
			if err := r.Run(b, nil, [][]float32{logits}); err != nil {
				t.Fatal(err)
			}
			return logits
		}
		gpus := make([]backend.Device, rapid.IntRange(1, 3).Draw(t, "GPUs"))
		for i := range gpus {
			gpu := newGPU(rapid.Int64Range(1, 8*layerBytes).Draw(t, "free"))
			gpu.real = rapid.Int64Range(1, 8*layerBytes).Draw(t, "real")
			refused := rapid.SliceOf(rapid.IntRange(0, len(program.Ops))).Draw(t, "refused")
			gpu.refuse = func(o op.Op, _ backend.Limits) error {
				if slices.Contains(refused, o.Out.ID) {
					return errors.New("no")
				}
				return nil
			}
			gpus[i] = gpu
		}
		got := run(gpus, Placement{
			Layers:    AtMost(rapid.IntRange(0, 8).Draw(t, "layers")),
			HostCache: rapid.Bool().Draw(t, "host cache"),
			MainGPU:   rapid.IntRange(0, len(gpus)-1).Draw(t, "main"),
			Split:     rapid.SliceOfN(rapid.Float64Range(0, 5), 0, len(gpus)).Draw(t, "split"),
		})
		if want := run(nil, Placement{}); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for _, gpu := range gpus {
			if open := gpu.(*fake).open; open != 0 {
				t.Fatalf("%d executables were left open", open)
			}
		}
	})
}

func TestAFailedAllocationPlansAgain(t *testing.T) {
	cpu, gpu := newHost(0), newGPU(1<<30)
	gpu.real = 10 * layerBytes
	r, err := Load(t.Context(), testProgram(32), cpu, devices(gpu), small)
	if err != nil {
		t.Fatal(err)
	}
	if n := r.Plan().GPULayers(); n < 5 || n > 10 || gpu.compiles > 5 || cpu.open != 1 {
		t.Errorf("%d layers after %d tries, with %d host executables open", n, gpu.compiles, cpu.open)
	}
	if summary := r.Plan().Summary(); !strings.Contains(summary, "ran out of memory") {
		t.Errorf("the summary is %q", summary)
	}
}

func TestThePoolShrinksBeforeLayersMove(t *testing.T) {
	for _, failing := range []string{"cpu", "cuda"} {
		tight := newGPU(1 << 30)
		tight.real = 10 * layerBytes
		cpu, gpus := newHost(0), devices(tight)
		if failing == "cpu" {
			cpu.real, gpus = tight.real, nil
		}
		r, err := Load(t.Context(), testProgram(2), cpu, gpus, Options{Rows: 4, TrainedContext: 1 << 18})
		if err != nil {
			t.Fatal(err)
		}
		p := r.Plan()
		if p.Context <= baseContext || p.Context >= 1<<18 || p.Backend() != failing || p.GPULayers() != 3*len(gpus) {
			t.Errorf("%s: %s", failing, p.Summary())
		}
	}
}

func TestLoadErrors(t *testing.T) {
	cpu, gpu := newHost(0), newGPU(1<<30)
	gpu.compileErr = errors.New("no kernel image")
	_, err := Load(t.Context(), testProgram(2), cpu, devices(gpu), small)
	if _, ok := errors.AsType[*GPUError](err); !ok || cpu.open != 0 {
		t.Errorf("got %v with %d executables open, want a GPUError and none", err, cpu.open)
	}
	cpu.real = 1
	if _, err = Load(t.Context(), testProgram(2), cpu, nil, small); err == nil || !strings.Contains(err.Error(), "shorter one with Context") {
		t.Errorf("got %v, want advice on the context", err)
	}
}

func TestRunner(t *testing.T) {
	load := func(blocks int) *Runner {
		options := small
		options.HostCache = true
		r, err := Load(t.Context(), testProgram(blocks), newHost(0), devices(newGPU(1<<30)), options)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	r, b, logits := load(20), batch(1), make([]float32, width)
	if allocations := testing.AllocsPerRun(5, func() {
		if err := r.Run(b, nil, [][]float32{logits}); err != nil {
			t.Fatal(err)
		}
	}); allocations != 0 {
		t.Errorf("a step allocates %v times", allocations)
	}
	if deep, shallow := r.Bytes().Scratch, load(3).Bytes().Scratch; deep != shallow {
		t.Errorf("20 blocks take %d bytes of buffers, and 3 take %d", deep, shallow)
	}
	if r.Run(batch(2), nil, [][]float32{logits}) == nil || r.Run(batch(4), nil, [][]float32{make([]float32, 4*width)}) == nil {
		t.Error("a short buffer or a malformed batch was accepted")
	}

	var saved bytes.Buffer
	if err := errors.Join(r.Load(backend.StateRef{}, strings.NewReader("ab")), r.Save(backend.StateRef{}, &saved)); err != nil || saved.String() != "ab" {
		t.Errorf("saved %q, %v; want what was loaded", &saved, err)
	}
	if err := r.Close(); err != nil || !errors.Is(r.Run(b, nil, [][]float32{logits}), errClosed) {
		t.Errorf("Close returned %v, and Run must fail after it", err)
	}
}
