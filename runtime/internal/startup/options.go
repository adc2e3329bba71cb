package startup

import (
	"time"

	"mkbundle/runtime/internal/plan"
)

// Options are the user's wishes for GPUs. The zero value asks for none.
type Options struct {
	GPU Choice
	UMA Switch
	plan.Placement

	CacheDir             string
	Recompile, NoCompile bool
	// CompileTimeout bounds a compiler, and ProbeTimeout a driver's first calls.
	CompileTimeout, ProbeTimeout time.Duration
}

// Defaults returns the options of a user who has no wishes.
func Defaults() Options {
	return Options{GPU: Any, UMA: Auto, CompileTimeout: 5 * time.Minute, ProbeTimeout: time.Minute}
}

// Insists reports whether running without a GPU is an error.
func (o *Options) Insists() bool { return o.GPU != Any && !o.declines() }

// wants reports whether the user would be surprised to get no GPU.
func (o *Options) wants() bool { return !o.declines() && (o.Layers.Wanted() || o.UMA == On) }

func (o *Options) declines() bool { return o.GPU == None || o.GPU == "" || o.Layers.None() }

// A Choice says which API's GPUs to use.
type Choice string

// The choices.
const (
	Any    Choice = "auto"
	NVIDIA Choice = "nvidia"
	AMD    Choice = "amd"
	Vulkan Choice = "vulkan"
	None   Choice = "disable"
)

// A Switch turns something on or off, or leaves it to us.
type Switch string

// The positions of a switch.
const (
	Auto Switch = "auto"
	On   Switch = "on"
	Off  Switch = "off"
)
