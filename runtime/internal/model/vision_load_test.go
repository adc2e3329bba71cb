package model_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/vision"
)

// counting is a device that counts what it compiles, and the batches that it runs.
type counting struct {
	backend.Device
	compiled, runs atomic.Int32
}

type counted struct {
	backend.Executable
	device *counting
}

func (d *counting) Compile(ctx context.Context, part backend.Part, l backend.Limits) (backend.Executable, error) {
	d.compiled.Add(1)
	e, err := d.Device.Compile(ctx, part, l)
	return counted{e, d}, err
}

func (e counted) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	e.device.runs.Add(1)
	return e.Executable.Run(segment, b, in, out)
}

// serve starts an engine for four requests at once. The device that it returns is the encoder's.
func (s *sight) serve(t *testing.T) (*engine.Engine, *vision.Encoder, *counting) {
	m, p := s.load(s.MaxTokens)
	device := &counting{Device: newCPU(t)}
	encoder := s.encoder(m, p, device)
	runner := must(plan.Load(t.Context(), m.Program, device.Device, nil, plan.Options{Context: s.Context, Rows: batchRows, Spans: 4, Outputs: 16}))
	e := must(engine.New(runner, wordless(m.Vocab), engine.Options{Logits: m.Width, Fed: m.Fed, Speculate: true}))
	t.Cleanup(func() {
		e.Close()
		must(0, errors.Join(encoder.Close(), runner.Close()))
	})
	return e, encoder, device
}

// ask returns a seeded request about a picture of that width, if any.
func ask(encoder *vision.Encoder, opening int32, width int, question int32) engine.Request {
	r := engine.Request{Prompt: []int32{opening, 2}, MaxTokens: 12, Sampling: sample.Defaults()}
	if width > 0 {
		encoder.Append(&r, patterned(width, 30))
	}
	r.Prompt, r.Sampling.Seed = append(r.Prompt, question, 4), 7
	return r
}

func TestAPictureIsEncodedOnce(t *testing.T) {
	e, encoder, device := readSight("gemma3").serve(t)
	if must(e.Generate(t.Context(), ask(encoder, 1, 0, 3), nil)); device.compiled.Load() > 0 {
		t.Error("the projector was compiled for text")
	}
	var group sync.WaitGroup
	for i := range int32(6) { // Another opening leaves nothing in the prefix cache to reuse.
		group.Go(func() { must(e.Generate(t.Context(), ask(encoder, i%3, 40, i), nil)) })
	}
	group.Wait()
	if runs := device.runs.Load(); runs != 2 {
		t.Errorf("the projector ran %d batches, want one of its tower and one of its head", runs)
	}
	if other := must(e.Generate(t.Context(), ask(encoder, 1, 41, 1), nil)); other.Timings.Cached > 2 || device.runs.Load() != 4 {
		t.Errorf("another picture reused %d tokens, and the projector has run %d batches", other.Timings.Cached, device.runs.Load())
	}
}

func TestASeededReplyAboutAPictureRepeatsUnderLoad(t *testing.T) {
	for _, name := range []string{"idefics3", "qwen35", "gemma3"} {
		const requests = 9
		var alone [requests][]int32
		e, encoder, _ := readSight(name).serve(t)
		for i := range alone {
			r := ask(encoder, 1, i%3*25, int32(i))
			r.NoCache = true
			alone[i] = must(e.Generate(t.Context(), r, nil)).Tokens
		}
		e, encoder, _ = readSight(name).serve(t)
		var group sync.WaitGroup
		for i, want := range alone {
			group.Go(func() {
				if got := must(e.Generate(t.Context(), ask(encoder, 1, i%3*25, int32(i)), nil)).Tokens; !slices.Equal(got, want) {
					t.Errorf("%s: request %d got %v under load, and %v alone", name, i, got, want)
				}
			})
		}
		group.Wait()
	}
}

func TestACancelledEncodingIsNotKept(t *testing.T) {
	s := readSight("idefics3")
	rows := func(ctx context.Context, encoder *vision.Encoder, progress func(float64)) ([]float32, error) {
		return ask(encoder, 1, 40, 1).Pieces[0].Source.Rows(ctx, progress)
	}
	_, encoder, _ := s.serve(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := rows(ctx, encoder, func(done float64) {
		if done > 0.95 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	var shares []float64
	got := must(rows(t.Context(), encoder, func(done float64) { shares = append(shares, done) }))
	_, fresh, _ := s.serve(t)
	if want := must(rows(t.Context(), fresh, func(float64) {})); !slices.Equal(got, want) {
		t.Error("the rows differ after a cancelled encoding")
	}
	if !slices.IsSorted(shares) || shares[0] != 0 || shares[len(shares)-1] != 1 {
		t.Errorf("the progress was %v, want it to rise from 0 to 1", shares)
	}
}
