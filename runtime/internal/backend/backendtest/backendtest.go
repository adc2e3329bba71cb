// Package backendtest checks a device against the backend contract, and its
// results against the ref backend. Inputs are seeded, so a failure repeats.
package backendtest

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
)

// Options choose the cases. The zero value asks for all but Invariant's and Outliers'.
type Options struct {
	// Types limits the weight types; nil means all that package quant supports.
	Types []quant.Type
	// Quick keeps to a few small cases that still reach every op, in decode and
	// in prefill: enough for a self-test.
	Quick bool
	// Invariant adds the CPU's promise: a row's result is the same to the bit
	// whatever else is in the batch, and however a prompt is cut into batches.
	Invariant bool
	// Outliers adds another of the CPU's: a few large values in a norm's result do not coarsen the rest.
	Outliers bool
	// Only keeps the cases whose names contain this text.
	Only string
}

// A Result is the outcome of one case.
type Result struct {
	Name string
	// Err names the rule that the device broke, or is nil.
	Err error
	// Refused means that Err came from Device.Check, which the contract allows.
	Refused bool
}

// A refusal is an error from Device.Check.
type refusal struct{ error }

type testCase struct {
	name  string
	quick bool
	run   func(*trial) error
}

func (o Options) cases() []testCase {
	if o.Types == nil {
		o.Types = quant.Types()
	}
	cases := slices.Concat(rowCases(), sizeCases(o.Types), activationCases(), ropeCases(), weightCases(o.Types), expertCases(o.Types),
		attentionCases(), recurrentCases(), layerCases(o.Types), familyCases(o.Types), shapeCases(o.Types),
		pictureCases(o.Types), contractCases())
	if o.Outliers {
		cases = append(cases, outlierCases(o.Types)...)
	}
	if o.Invariant {
		cases = append(cases, invarianceCases(o.Types)...)
	}
	return slices.DeleteFunc(cases, func(c testCase) bool {
		return o.Quick && !c.quick || !strings.Contains(c.name, o.Only)
	})
}

func (c testCase) check(ctx context.Context, device backend.Device) Result {
	seed := fnv.New64a()
	seed.Write([]byte(c.name))
	t := &trial{ctx: ctx, device: device, rng: rand.New(rand.NewPCG(seed.Sum64(), 0))}
	err := errors.Join(c.run(t), t.close())
	return Result{Name: c.name, Err: err, Refused: errors.As(err, &refusal{})}
}

// Check runs the cases outside a test, and returns a result for each.
func Check(ctx context.Context, device backend.Device, o Options) []Result {
	var results []Result
	for _, c := range o.cases() {
		results = append(results, c.check(ctx, device))
	}
	return results
}

// Run runs each case as a subtest. A refusal fails too: it is for devices that
// mean to run everything.
func Run(t *testing.T, device backend.Device, o Options) {
	for _, c := range o.cases() {
		t.Run(c.name, func(t *testing.T) {
			if err := c.check(t.Context(), device).Err; err != nil {
				t.Error(err)
			}
		})
	}
}
