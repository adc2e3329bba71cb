// Package setting lets a message give advice about a setting without knowing how
// the user sets it: by a flag, or by a field in a Go program.
package setting

import "cmp"

// A Setting is something that the user chooses. Its value is its plain name.
type Setting string

// The settings that messages refer to.
const (
	Context     Setting = "Context"
	Embedding   Setting = "Embedding"
	Pooling     Setting = "Pooling"
	GPU         Setting = "GPU"
	GPULayers   Setting = "GPULayers"
	MainGPU     Setting = "MainGPU"
	Split       Setting = "Split"
	HostCache   Setting = "HostCache"
	HostExperts Setting = "HostExperts"
	UMA         Setting = "UMA"
	GPUTimeout  Setting = "GPUTimeout"
	// Generate is the number of tokens that a benchmark generates.
	Generate Setting = "Generate"
)

// Names has a front end's own names for settings. It may be nil.
type Names map[Setting]string

// Of returns what to call a setting in a message.
func (n Names) Of(s Setting) string { return cmp.Or(n[s], string(s)) }
