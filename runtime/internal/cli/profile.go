package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"mkbundle/runtime/internal/engine"
)

// A profile is the time that the CPU has spent in each kind of stage.
type profile map[string]time.Duration

func (p profile) add(stage string, elapsed time.Duration) { p[stage] += elapsed }

// A profileLine is the time of some ops, summed over all layers.
type profileLine struct {
	Ops          string  `json:"ops"`
	Milliseconds float64 `json:"ms_per_token"`
	Percent      float64 `json:"percent"`
}

// lines divides the time of a test among its ops, the slowest first.
func (p profile) lines(total time.Duration, tokens int) []profileLine {
	var lines []profileLine
	add := func(ops string, d time.Duration) {
		lines = append(lines, profileLine{ops, 1000 * d.Seconds() / float64(tokens), 100 * float64(d) / float64(max(total, 1))})
	}
	rest := total
	for _, ops := range slices.SortedFunc(maps.Keys(p), func(a, b string) int { return cmp.Compare(p[b], p[a]) }) {
		add(ops, p[ops])
		rest -= p[ops]
	}
	add("the engine, and any GPU", max(rest, 0))
	return lines
}

// profile runs a trial whose depth is cached, and prints its ops unless JSON is wanted.
func (a *app) profile(ctx context.Context, s *session, p profile, trial engine.Trial) ([]profileLine, error) {
	clear(p)
	elapsed, err := s.Engine.Bench(ctx, trial)
	lines := p.lines(elapsed, trial.Prompt+trial.Generate)
	for _, line := range lines {
		if err == nil && !a.options.JSON {
			err = a.printf("  %5.1f%% %9.4f ms/token  %s\n", line.Percent, line.Milliseconds, line.Ops)
		}
	}
	return lines, err
}
