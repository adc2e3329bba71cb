package cpu

import (
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/cpu/kernel"
)

func open(t testing.TB, o Options) backend.Device {
	d, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// TestConformance covers each instruction set that this CPU has, and names it.
// With -short it is small enough for an emulated CPU.
func TestConformance(t *testing.T) {
	for _, set := range kernel.Available() {
		t.Run(set.Name, func(t *testing.T) {
			backendtest.Run(t, open(t, Options{Threads: 3, Kernels: set.Name}), backendtest.Options{Invariant: true, Outliers: true, Quick: testing.Short()})
		})
	}
}

func TestUnknownKernels(t *testing.T) {
	if _, err := New(Options{Kernels: "mmx"}); err == nil || !strings.Contains(err.Error(), "portable") {
		t.Errorf("got %v, want an error that lists this CPU's kernels", err)
	}
}
