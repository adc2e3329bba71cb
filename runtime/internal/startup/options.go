package startup

import (
	"errors"
	"strings"
	"time"

	"mkbundle/internal/gpu/detect"
	"mkbundle/runtime/internal/plan"
)

// Options are the values of the GPU flags.
type Options struct {
	GPU Choice
	UMA Switch
	plan.Placement

	CacheDir             string
	Recompile, NoCompile bool
	// CompileTimeout bounds a compiler, and ProbeTimeout a driver's first calls.
	CompileTimeout, ProbeTimeout time.Duration
}

// Defaults returns the options of an empty command line.
func Defaults() Options {
	return Options{GPU: Any, UMA: Auto, CompileTimeout: 5 * time.Minute, ProbeTimeout: time.Minute}
}

// Insists reports whether running without a GPU is an error.
func (o *Options) Insists() bool { return o.GPU != Any && !o.declines() }

// wants reports whether the user would be surprised to get no GPU.
func (o *Options) wants() bool { return !o.declines() && (o.Layers.Wanted() || o.UMA == On) }

func (o *Options) declines() bool { return o.GPU == None || o.Layers.None() }

// A Choice is the value of --gpu.
type Choice string

// The choices.
const (
	Any    Choice = "auto"
	NVIDIA Choice = "nvidia"
	AMD    Choice = "amd"
	None   Choice = "disable"
)

// Set implements pflag.Value. It takes llamafile's spellings too.
func (c *Choice) Set(text string) error {
	switch strings.ToLower(text) {
	case "auto":
		*c = Any
	case "nvidia", "cuda", "cublas":
		*c = NVIDIA
	case "amd", "hip", "rocm", "rocblas":
		*c = AMD
	case "disable", "disabled":
		*c = None
	case "apple", "metal", "vulkan", "vk":
		return errors.New("there is no Metal or Vulkan backend; want auto, nvidia, amd or disable")
	default:
		return errors.New("want auto, nvidia, amd or disable")
	}
	return nil
}

func (c *Choice) String() string { return string(*c) }

// Type implements pflag.Value.
func (*Choice) Type() string { return "VENDOR" }

// vendors returns those to try, in order.
func (c *Choice) vendors() []detect.Vendor {
	switch *c {
	case NVIDIA:
		return []detect.Vendor{detect.NVIDIA}
	case AMD:
		return []detect.Vendor{detect.AMD}
	}
	return []detect.Vendor{detect.NVIDIA, detect.AMD}
}

// A Switch is the value of --uma.
type Switch string

// The positions of a switch.
const (
	Auto Switch = "auto"
	On   Switch = "on"
	Off  Switch = "off"
)

// Set implements pflag.Value.
func (s *Switch) Set(text string) error {
	switch position := Switch(strings.ToLower(text)); position {
	case Auto, On, Off:
		*s = position
		return nil
	}
	return errors.New("want auto, on or off")
}

func (s *Switch) String() string { return string(*s) }

// Type implements pflag.Value.
func (*Switch) Type() string { return "auto|on|off" }
