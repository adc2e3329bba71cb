package flags

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/setting"
	"mkbundle/runtime/internal/startup"
)

// settingFlags are the flags that advice names.
var settingFlags = setting.Names{
	setting.Context: "-c", setting.Embedding: "--embedding", setting.Pooling: "--pooling", setting.Generate: "-n",
	setting.GPU: "--gpu", setting.GPULayers: "-ngl", setting.MainGPU: "--main-gpu", setting.Split: "--tensor-split",
	setting.HostCache: "--no-kv-offload", setting.HostExperts: "--cpu-moe or --n-cpu-moe",
	setting.UMA: "--uma", setting.GPUTimeout: "--gpu-timeout",
}

func (o *Options) defineGPU(g *flagGroup) {
	o.GPU = startup.Defaults()
	o.GPU.Names = settingFlags
	g.Var((*vendorValue)(&o.GPU.GPU), g.spelled("--gpu"), "use GPUs through `API` nvidia (CUDA), amd (HIP) or vulkan, or fail; also auto and disable")
	g.Var((*layersValue)(&o.GPU.Layers), g.spelled("-ngl --gpu-layers --n-gpu-layers"), "put at most `N` layers on GPUs; also all or auto, which leaves some memory free")
	g.BoolVar(&o.GPU.HostCache, g.spelled("-nkvo --no-kv-offload"), false, "keep the KV cache and attention on the CPU")
	g.integer(&o.GPU.HostExperts, "-ncmoe --n-cpu-moe", 0, 0, unbounded, "keep the experts of the first `N` layers on the CPU")
	g.BoolVar(&o.hostExperts, g.spelled("-cmoe --cpu-moe"), false, "keep all experts on the CPU")
	g.BoolVar(&o.GPU.NoStreaming, g.spelled("--no-op-offload"), false, "never stream the CPU's weights through a GPU to read a prompt")
	g.integer(&o.GPU.MainGPU, "-mg --main-gpu", 0, 0, unbounded, "fill GPU number `N` first")
	g.Var((*splitValue)(&o.GPU.Split), g.spelled("-ts --tensor-split"), "divide the layers among GPUs in the proportions `A,B`")
	g.Var((*switchValue)(&o.GPU.UMA), g.spelled("--uma"), "turn unified memory to `MODE` on, off, or auto for integrated GPUs only")
	g.BoolVar(&o.GPU.Recompile, g.spelled("--recompile"), false, "compile and test the GPU kernels again")
	g.BoolVar(&o.GPU.NoCompile, g.spelled("--nocompile"), false, "start no compiler; use cached kernels or the bundle's PTX")
	g.StringVar(&o.GPU.CacheDir, g.spelled("--cache-dir"), "", "keep compiled kernels under `FOLDER` (default: mkbundle in the user's cache folder)")
	g.Var((*timeoutValue)(&o.GPU.CompileTimeout), g.spelled("--compile-timeout"), "give up on a compiler after `TIME`")
	g.Var((*timeoutValue)(&o.GPU.ProbeTimeout), g.spelled("--gpu-timeout"), "give up on a driver's start and self-test after `TIME`")
}

type vendorValue startup.Choice

// Set takes llamafile's spellings too.
func (v *vendorValue) Set(text string) error {
	switch strings.ToLower(text) {
	case "auto":
		*v = vendorValue(startup.Any)
	case "nvidia", "cuda", "cublas":
		*v = vendorValue(startup.NVIDIA)
	case "amd", "hip", "rocm", "rocblas":
		*v = vendorValue(startup.AMD)
	case "disable", "disabled":
		*v = vendorValue(startup.None)
	case "vulkan", "vk":
		*v = vendorValue(startup.Vulkan)
	case "apple", "metal":
		return errors.New("there is no Metal backend; want auto, nvidia, amd, vulkan or disable")
	default:
		return errors.New("want auto, nvidia, amd, vulkan or disable")
	}
	return nil
}

func (v *vendorValue) String() string { return string(*v) }

func (*vendorValue) Type() string { return "API" }

type switchValue startup.Switch

func (v *switchValue) Set(text string) error {
	switch position := startup.Switch(strings.ToLower(text)); position {
	case startup.Auto, startup.On, startup.Off:
		*v = switchValue(position)
		return nil
	}
	return errors.New("want auto, on or off")
}

func (v *switchValue) String() string { return string(*v) }

func (*switchValue) Type() string { return "auto|on|off" }

type layersValue plan.Layers

func (v *layersValue) Set(text string) error {
	switch strings.ToLower(text) {
	case "auto", "-1":
		*v = layersValue{}
	case "all", "-2":
		*v = layersValue(plan.AtMost(math.MaxInt))
	default:
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return errors.New("want a number of layers, auto or all")
		}
		*v = layersValue(plan.AtMost(n))
	}
	return nil
}

func (v *layersValue) String() string {
	n, explicit := plan.Layers(*v).Limit()
	switch {
	case !explicit:
		return "auto"
	case n == math.MaxInt:
		return "all"
	}
	return strconv.Itoa(n)
}

func (*layersValue) Type() string { return "N|auto|all" }

type splitValue plan.Split

func (v *splitValue) Set(text string) error {
	var shares splitValue
	for field := range strings.SplitSeq(strings.ReplaceAll(text, "/", ","), ",") {
		share, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil || !(share >= 0 && share <= 1e15) {
			return errors.New("want a proportion for each GPU, such as 3,1")
		}
		shares = append(shares, share)
	}
	if slices.Max(shares) == 0 {
		shares = nil // llama.cpp's way to say "choose for me"
	}
	*v = shares
	return nil
}

func (v *splitValue) String() string { return plan.Split(*v).String() }

func (*splitValue) Type() string { return "A,B,..." }

type timeoutValue time.Duration

func (v *timeoutValue) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("want a time such as 90s or 10m")
	}
	*v = timeoutValue(d)
	return nil
}

func (v *timeoutValue) String() string { return time.Duration(*v).String() }

func (*timeoutValue) Type() string { return "TIME" }
