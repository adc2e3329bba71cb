package cli

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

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
	case "apple", "metal", "vulkan", "vk":
		return errors.New("there is no Metal or Vulkan backend; want auto, nvidia, amd or disable")
	default:
		return errors.New("want auto, nvidia, amd or disable")
	}
	return nil
}

func (v *vendorValue) String() string { return string(*v) }

func (*vendorValue) Type() string { return "VENDOR" }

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
