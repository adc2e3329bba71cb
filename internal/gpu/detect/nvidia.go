package detect

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"mkbundle/internal/child"
	"mkbundle/internal/gpu/driver"
)

// MayHaveNVIDIA reports whether ListNVIDIA is worth its cost. It looks for the
// device files of a PC, of WSL and of a Jetson, and for a driver library to which
// the user points.
func MayHaveNVIDIA() bool {
	if runtime.GOOS == "windows" {
		return exists(filepath.Join(os.Getenv("SystemRoot"), "System32", "nvcuda.dll"))
	}
	signs := []string{
		rooted("dev/nvidiactl"), rooted("sys/module/nvidia"),
		rooted("usr/lib/wsl/lib/libcuda.so.1"),
		rooted("dev/nvmap"), rooted("etc/nv_tegra_release"),
	}
	for _, folder := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		signs = append(signs, filepath.Join(folder, "libcuda.so.1"))
	}
	return slices.ContainsFunc(signs, exists)
}

// ListNVIDIA returns the GPUs that CUDA_VISIBLE_DEVICES leaves, in CUDA's order.
// Their free memory is unknown, since asking takes a context on each.
//
// A broken driver can hang or end the process that loads it, so a program that
// must survive that should load it, and call this, in a child.
func ListNVIDIA(cuda *driver.Driver) ([]GPU, error) {
	devices, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	var gpus []GPU
	for _, d := range devices {
		target := fmt.Sprintf("sm_%d%d", d.Major, d.Minor)
		gpu := GPU{
			Vendor: NVIDIA, Name: child.Quote(d.Name), PCI: d.PCI, Target: target, Chip: target,
			Integrated: d.Integrated, Total: d.Total,
			Driver: fmt.Sprintf("%d.%d", cuda.Version()/1000, cuda.Version()%1000/10),
		}
		if d.Major*10+d.Minor < 61 {
			gpu.Problem = fmt.Sprintf("its compute capability is %d.%d, and the kernels need 6.1 or later", d.Major, d.Minor)
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}
