package backendtest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

// A few types show that the cases are valid. The other backends' tests run them all.
func TestRefConforms(t *testing.T) {
	Run(t, ref.New(), Options{Invariant: true, Types: []quant.Type{quant.F32, quant.Q8_0, quant.Q4_K}})
}

type runFunc func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error

// faulty is ref with a planted bug in Run.
type faulty struct {
	backend.Device
	run runFunc
}

type faultyExecutable struct {
	backend.Executable
	run runFunc
}

func (d faulty) Compile(ctx context.Context, p backend.Part, l backend.Limits) (backend.Executable, error) {
	e, err := d.Device.Compile(ctx, p, l)
	return faultyExecutable{e, d.run}, err
}

func (e faultyExecutable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	return e.run(e.Executable, segment, b, in, out)
}

func afterRun(bug func(b *backend.Batch, in, out [][]float32)) runFunc {
	return func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error {
		err := e.Run(segment, b, in, out)
		bug(b, in, out)
		return err
	}
}

func TestPlantedBugsAreNamed(t *testing.T) {
	for _, c := range []struct {
		only, rule string
		run        runFunc
	}{
		{"Norm/37", "error of NaN", afterRun(func(_ *backend.Batch, _, out [][]float32) { out[0][0] = float32(math.NaN()) })},
		{"MatMul/Q8_0/150", "row 130", afterRun(func(_ *backend.Batch, _, out [][]float32) { out[0][len(out[0])-1]++ })},
		{"Add/37", "inputs unchanged", afterRun(func(_ *backend.Batch, in, _ [][]float32) { in[0][0]++ })},
		{"Invariant/long", "rest of its batch", afterRun(func(b *backend.Batch, _, out [][]float32) {
			out[0][len(out[0])-1] *= 1 + 1e-6*float32(len(b.Spans))
		})},
		{"shared pages", "must match ref", func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error {
			return e.Run(segment, &backend.Batch{Tokens: b.Tokens, Spans: b.Spans}, in, out)
		}},
		{"sliding/shared pages", "must match ref", func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error {
			return e.Run(segment, &backend.Batch{Tokens: b.Tokens, Spans: b.Spans, Copies: b.Copies}, in, out)
		}},
		{"DeltaNet/checkpoints", "must match ref", func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error {
			inPlace := &backend.Batch{Tokens: b.Tokens, Spans: slices.Clone(b.Spans)}
			for i := range inPlace.Spans {
				inPlace.Spans[i].From = inPlace.Spans[i].To
			}
			return e.Run(segment, inPlace, in, out)
		}},
		{"bad batches", "must be an error", func(e backend.Executable, segment int, b *backend.Batch, in, out [][]float32) error {
			_ = e.Run(segment, b, in, out)
			return nil
		}},
	} {
		results := Check(t.Context(), faulty{ref.New(), c.run}, Options{Invariant: true, Only: c.only})
		if !slices.ContainsFunc(results, func(r Result) bool { return r.Err != nil && !r.Refused && strings.Contains(r.Err.Error(), c.rule) }) {
			t.Errorf("%s: got %v, want an error with %q", c.only, results, c.rule)
		}
	}
}

type refusing struct{ backend.Device }

func (refusing) Check(op.Op, backend.Limits) error { return errors.New("not today") }

func TestRefusalsAreMarked(t *testing.T) {
	for _, r := range Check(t.Context(), refusing{ref.New()}, Options{}) {
		if !r.Refused {
			t.Errorf("%s: got %v, want a refusal", r.Name, r.Err)
		}
	}
}
