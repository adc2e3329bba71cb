package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"mkbundle/runtime/internal/engine"
)

// A benchReport is the output of --json. Speeds are tokens a second, and are
// zero for a test that was skipped.
type benchReport struct {
	Model       string `json:"model"`
	Backend     string `json:"backend"`
	Placement   string `json:"placement"`
	Threads     int    `json:"threads"`
	Prompt      int    `json:"n_prompt"`
	Generate    int    `json:"n_gen"`
	Depth       int    `json:"n_depth"`
	Repetitions int    `json:"repetitions"`

	Prefill          float64 `json:"prefill_tps"`
	PrefillDeviation float64 `json:"prefill_stddev"`
	Decode           float64 `json:"decode_tps"`
	DecodeDeviation  float64 `json:"decode_stddev"`
	// Profiles has the lines of --profile, by test.
	Profiles map[string][]profileLine `json:"profile,omitempty"`

	Context      int   `json:"n_ctx"`
	CacheBytes   int64 `json:"cache_bytes"`
	ScratchBytes int64 `json:"scratch_bytes"`
}

// bench measures as llama-bench does: prefill and decode apart, each from the
// same depth, on random tokens, after one run that is not counted.
func (a *app) bench(ctx context.Context) error {
	o := &a.options.Bench
	times := profile{}
	if o.Profiled {
		a.options.CPU.Observer = times.add
	}
	s, err := a.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	p, bytes := s.Runner.Plan(), s.Runner.Bytes()
	r := benchReport{
		Model: a.Name, Backend: p.Backend(), Placement: p.Summary(), Threads: s.devices.CPU.Workers(),
		Prompt: o.Prompt, Generate: o.Generate, Depth: o.Depth, Repetitions: o.Repetitions,
		Context: p.Context, CacheBytes: bytes.State, ScratchBytes: bytes.Scratch, Profiles: map[string][]profileLine{},
	}
	if !a.options.JSON {
		a.notef("%s: %s", a.Name, r.Placement)
	}
	for _, test := range []struct {
		name            string
		trial           engine.Trial
		mean, deviation *float64
	}{
		{"prefill", engine.Trial{Depth: o.Depth, Prompt: o.Prompt}, &r.Prefill, &r.PrefillDeviation},
		{"decode", engine.Trial{Depth: o.Depth, Generate: o.Generate}, &r.Decode, &r.DecodeDeviation},
	} {
		if test.trial.Prompt+test.trial.Generate == 0 {
			continue
		}
		if *test.mean, *test.deviation, err = a.measure(ctx, s, test.name, test.trial); err == nil && o.Profiled {
			r.Profiles[test.name], err = a.profile(ctx, s, times, test.trial)
		}
		if err != nil {
			return err
		}
	}
	if a.options.JSON {
		return json.NewEncoder(a.Stdout).Encode(r)
	}
	return nil
}

// measure repeats a trial, and prints its line of the table unless JSON is wanted.
func (a *app) measure(ctx context.Context, s *session, name string, trial engine.Trial) (mean, deviation float64, err error) {
	tokens := trial.Prompt + trial.Generate
	if _, err := s.Engine.Bench(ctx, engine.Trial{Prompt: trial.Prompt, Generate: min(trial.Generate, 1)}); err != nil {
		return 0, 0, err
	}
	var speeds statistics
	for range a.options.Bench.Repetitions {
		elapsed, err := s.Engine.Bench(ctx, trial)
		if err != nil {
			return 0, 0, err
		}
		// A coarse clock can read zero for a tiny model.
		speeds.add(float64(tokens) / math.Max(elapsed.Seconds(), 1e-9))
	}
	if !a.options.JSON {
		test := fmt.Sprintf("%s %d", name, tokens)
		if trial.Depth > 0 {
			test += fmt.Sprintf(" at depth %d", trial.Depth)
		}
		err = a.printf("%-28s %10.2f ± %.2f tokens/s\n", test, speeds.mean, speeds.deviation())
	}
	return speeds.mean, speeds.deviation(), err
}
