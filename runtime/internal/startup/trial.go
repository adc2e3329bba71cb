package startup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/timing"
)

// Timing starts nothing new after timingBudget, and is abandoned at timingLimit. A driver
// that compiles kernels for the model's shapes meanwhile gets some times as long.
const (
	timingBudget    = 4 * time.Second
	timingLimit     = 5 * time.Second
	compilingFactor = 3
)

// Findings are what a child has learned of a GPU that passed its self-test.
type Findings struct {
	// Launching is how its driver takes kernels.
	Launching string `json:"launch_mode,omitempty"`
	// Arithmetic is how its kernels multiply, where the driver decides that.
	Arithmetic string         `json:"arithmetic,omitempty"`
	Timings    timing.Timings `json:"timings,omitzero"`
	// Overdue is set if even that longer time did not do for the first speeds.
	Overdue bool `json:"timing_overdue,omitempty"`
	// Variants replace the defaults: they were faster, and passed the self-test.
	// Rejected ones were faster, but failed it.
	Variants gpu.Variants `json:"chosen_variants,omitempty"`
	Rejected gpu.Variants `json:"rejected_variants,omitempty"`
}

// A trial is the child's work on one route: the self-test, the timing, and the
// self-test of what was fastest. It closes nothing, as the process is about to end.
type trial struct {
	probeRequest
	reply  *probeReply
	send   func()
	device gpu.Device
	cases  backendtest.Options
}

func (t *trial) run(newDevice Backend) *failure {
	device, o, err := t.Route.open(newDevice, func() {
		t.reply.Libraries = vendorLibraries()
		t.send()
	})
	if err != nil {
		return explain(t.Route.API, err)
	}
	t.device, t.cases = device, backendtest.Options{Types: t.Route.Types, Quick: true, Outliers: o.Traits().Refines}
	if f := t.selfTest(nil); f != nil {
		return f
	}
	found := &t.reply.Findings
	found.Launching, found.Arithmetic = gpu.Launching(device), o.arithmetic
	if o.keep != nil {
		defer o.keep() //nolint:errcheck // Without it the next start only takes longer.
	}

	injected := false
	if o.Traits().Emulated {
		found.Timings, injected = injectedTimings()
	}
	if !injected && t.Shapes != nil {
		patience, start := time.Duration(1), time.Now()
		if o.Traits().Specialized {
			patience = compilingFactor
		}
		finished, err := t.measure(patience)
		found.Overdue = !found.Timings.Known() && time.Since(start) >= compilingFactor*timingBudget
		if err != nil && !t.reply.Passed {
			return &failure{faulty, fmt.Sprintf("it failed on matrices of this model's size (%v); %s", err, t.Route.API.api().faultAdvice())}
		}
		if err != nil || !finished {
			return nil
		}
	}
	t.reply.Passed = true
	t.send()
	found.Variants, found.Rejected = sift(found.Timings.Fastest(), func(v gpu.Variants) bool { return t.selfTest(v) == nil })
	return nil
}

// measure reports whether the timing ended by itself, and so left the device free.
func (t *trial) measure(patience time.Duration) (finished bool, err error) {
	host, err := cpu.New(cpu.Options{})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience*timingBudget)
	defer cancel()
	reports, done := make(chan timing.Timings), make(chan error, 1)
	go func() {
		done <- timing.Measure(ctx, host, t.device, t.Shapes, func(news timing.Timings) { reports <- news })
	}()
	for limit := time.After(patience * timingLimit); ; t.send() {
		select {
		case t.reply.Findings.Timings = <-reports:
			// The default kernels have run at full size. A variant that crashes costs only itself.
			t.reply.Passed = true
		case err := <-done:
			return true, err
		case <-limit:
			return false, nil
		}
	}
}

// sift returns as many of the variants as pass together, and the others.
func sift(wanted gpu.Variants, passes func(gpu.Variants) bool) (kept, rejected gpu.Variants) {
	if len(wanted) == 0 || passes(wanted) {
		return wanted, nil
	}
	kept, rejected = gpu.Variants{}, gpu.Variants{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		kept[name] = wanted[name]
		if len(kept) == len(wanted) || !passes(kept) {
			rejected[name] = wanted[name]
			delete(kept, name)
		}
	}
	return kept, rejected
}

// selfTest compares every op on the GPU with the reference backend.
func (t *trial) selfTest(v gpu.Variants) *failure {
	t.device.Use(v)
	return judge(t.Route.API, backendtest.Check(context.Background(), t.device, t.cases))
}

func judge(choice Choice, results []backendtest.Result) *failure {
	passed := 0
	for _, result := range results {
		switch {
		case result.Err == nil:
			passed++
		case result.Refused:
			// The planner will keep such ops on the host.
		case errors.Is(result.Err, backend.ErrOutOfMemory), explain(choice, result.Err).Kind == unloadable:
			return explain(choice, result.Err)
		default:
			return &failure{faulty, fmt.Sprintf("it failed the self-test against the CPU (%s: %v); %s", result.Name, result.Err, choice.api().faultAdvice())}
		}
	}
	if passed == 0 {
		return &failure{transient, "it refused every op of the self-test"}
	}
	return nil
}
