package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/plan"
)

type benchOptions struct {
	prompt, generate, depth, repetitions int
	profiled                             bool
	profile                              profile
}

func (o *benchOptions) define(g *flagGroup) {
	g.integer(&o.prompt, "-p --n-prompt", 512, 0, maxContext, "time a prompt of `N` tokens; 0 skips the test")
	g.integer(&o.generate, "-n --n-gen", 128, 0, maxContext, "time the generation of `N` tokens; 0 skips the test")
	g.integer(&o.depth, "-d --n-depth", 0, 0, maxContext, "start each test with `N` tokens in the cache")
	g.integer(&o.repetitions, "-r --repetitions", 5, 1, unbounded, "repeat each test `N` times")
	g.BoolVar(&o.profiled, g.spelled("--profile"), false, "run each test once more, and show the time of each op on the CPU")
}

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
	o := &a.options.bench
	if o.profiled {
		o.profile = profile{}
	}
	s, err := a.open(ctx, plan.Options{Context: max(a.options.context, o.depth+max(o.prompt, o.generate))})
	if err != nil {
		return err
	}
	defer s.close()
	p, bytes := s.runner.Plan(), s.runner.Bytes()
	r := benchReport{
		Model: a.Name, Backend: p.Backend(), Placement: p.Summary(), Threads: s.threads,
		Prompt: o.prompt, Generate: o.generate, Depth: o.depth, Repetitions: o.repetitions,
		Context: p.Context, CacheBytes: bytes.State, ScratchBytes: bytes.Scratch, Profiles: map[string][]profileLine{},
	}
	if !a.options.json {
		a.notef("%s: %s", a.Name, r.Placement)
	}
	for _, test := range []struct {
		name            string
		trial           engine.Trial
		mean, deviation *float64
	}{
		{"prefill", engine.Trial{Depth: o.depth, Prompt: o.prompt}, &r.Prefill, &r.PrefillDeviation},
		{"decode", engine.Trial{Depth: o.depth, Generate: o.generate}, &r.Decode, &r.DecodeDeviation},
	} {
		if test.trial.Prompt+test.trial.Generate == 0 {
			continue
		}
		if *test.mean, *test.deviation, err = a.measure(ctx, s, test.name, test.trial); err == nil && o.profiled {
			r.Profiles[test.name], err = a.profile(ctx, s, test.trial)
		}
		if err != nil {
			return err
		}
	}
	if a.options.json {
		return json.NewEncoder(a.Stdout).Encode(r)
	}
	return nil
}

// measure repeats a trial, and prints its line of the table unless JSON is wanted.
func (a *app) measure(ctx context.Context, s *session, name string, trial engine.Trial) (mean, deviation float64, err error) {
	tokens := trial.Prompt + trial.Generate
	if _, err := s.engine.Bench(ctx, engine.Trial{Prompt: trial.Prompt, Generate: min(trial.Generate, 1)}); err != nil {
		return 0, 0, err
	}
	var speeds statistics
	for range a.options.bench.repetitions {
		elapsed, err := s.engine.Bench(ctx, trial)
		if err != nil {
			return 0, 0, err
		}
		// A coarse clock can read zero for a tiny model.
		speeds.add(float64(tokens) / math.Max(elapsed.Seconds(), 1e-9))
	}
	if !a.options.json {
		test := fmt.Sprintf("%s %d", name, tokens)
		if trial.Depth > 0 {
			test += fmt.Sprintf(" at depth %d", trial.Depth)
		}
		err = a.printf("%-28s %10.2f ± %.2f tokens/s\n", test, speeds.mean, speeds.deviation())
	}
	return speeds.mean, speeds.deviation(), err
}
