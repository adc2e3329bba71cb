package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/gpu"
)

func conformance(ctx context.Context, o *options, s *session) error {
	options := backendtest.Options{Types: gpu.Types(s.gpu), Quick: o.small}
	results := backendtest.Check(ctx, s.gpu, options)
	for _, variants := range gpu.Alternatives(s.gpu.Choices())[1:] {
		if o.small {
			break
		}
		s.gpu.Use(variants)
		for _, r := range backendtest.Check(ctx, s.gpu, options) {
			r.Name += fmt.Sprint(" with ", variants)
			results = append(results, r)
		}
	}
	failed, refused := 0, 0
	for _, r := range results {
		if r.Refused {
			refused++
		} else if r.Err != nil {
			failed++
			fmt.Printf("FAIL %s: %v\n", r.Name, r.Err)
		}
	}
	fmt.Printf("%d cases passed, %d failed and %d were left to the CPU, using %s\n", len(results)-failed-refused, failed, refused, gpu.Launching(s.gpu))
	if failed > 0 {
		return errors.New("the GPU does not conform")
	}
	return nil
}

func shapeOf(o *options, layers int) testmodel.Options {
	if o.small {
		return testmodel.Options{TypeOf: testmodel.Q4KM, Layers: 2}
	}
	shape := testmodel.Llama8B()
	shape.Layers = layers
	return shape
}

// compare runs matrices of real size, which the conformance suite does not. Only
// then do blocks and kernels run side by side, so it also repeats each step: a
// race would change some bits.
func compare(ctx context.Context, o *options, s *session) error {
	// Both sides round activations to 8 bits, at different places.
	const tolerance = 0.05
	steps, repeats := []int{300, 1, 1, 2, 4, 8, 16, 40, 1}, 20
	if o.small {
		steps, repeats = []int{33, 1, 2}, 1
	}
	shape := shapeOf(o, 2)
	shape.Vocab = min(shape.Vocab, 32000)
	weights := testmodel.Bytes(shape)
	onGPU, err := s.load(ctx, weights, 512, s.gpu)
	if err != nil {
		return err
	}
	defer onGPU.Close()
	onCPU, err := s.load(ctx, weights, 512)
	if err != nil {
		return err
	}
	defer onCPU.Close()

	var failure error
	position := 0
	for _, rows := range steps {
		if err := errors.Join(onGPU.feed(position, rows), onCPU.feed(position, rows)); err != nil {
			return err
		}
		first, changed := slices.Clone(onGPU.logits), 0
		for range repeats {
			if err := onGPU.feed(position, rows); err != nil {
				return err
			}
			if !slices.Equal(first, onGPU.logits) {
				changed++
			}
		}
		difference := relativeError(first, onCPU.logits)
		fmt.Printf("%3d rows at %3d: logits %.2f%% from the CPU's; %d of %d repeats differ\n", rows, position, 100*difference, changed, repeats)
		if within := difference <= tolerance; !within || changed > 0 {
			failure = errors.New("the GPU does not agree with the CPU or with itself; if -serial cures that, overlapping is at fault")
		}
		position += rows
	}
	return failure
}

func relativeError(got, want []float32) float64 {
	var squaredError, square float64
	for i := range want {
		squaredError += float64(got[i]-want[i]) * float64(got[i]-want[i])
		square += float64(want[i]) * float64(want[i])
	}
	return math.Sqrt(squaredError / square)
}
