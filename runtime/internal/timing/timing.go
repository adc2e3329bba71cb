// Package timing measures a GPU against the CPU, and its kernels' variants against
// each other, on random weights in a model's own shapes.
package timing

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
)

// Timings are what was measured. Whatever there was no time for is zero or missing.
type Timings struct {
	backend.Measured
	Choices []Choice `json:"choices,omitempty"`
}

// A Choice is the variants of one gpu.Choice, the default first.
type Choice struct {
	Name     string    `json:"name"`
	Variants []Variant `json:"variants"`
}

// A Variant is the time that one takes for the sample.
type Variant struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Fastest returns the variants that beat their defaults by more than noise.
func (t *Timings) Fastest() gpu.Variants {
	const margin = 0.97
	fastest := gpu.Variants{}
	for _, c := range t.Choices {
		var toBeat float64
		for i, v := range c.Variants {
			if i == 0 {
				toBeat = margin * v.Seconds
			} else if v.Seconds > 0 && v.Seconds < toBeat {
				fastest[c.Name], toBeat = v.Name, v.Seconds
			}
		}
	}
	return fastest
}

// Slowdown returns the GPU's time for a typical turn of the work as a multiple of
// the CPU's, or zero if that is unknown.
func (t *Timings) Slowdown(w backend.Work) float64 {
	if !t.Known() || w.Read == 0 {
		return 0
	}
	return t.GPU.Turn(w) / t.Host.Turn(w)
}
