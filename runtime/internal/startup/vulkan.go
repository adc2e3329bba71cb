package startup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/gpu/vulkan"
	shaders "mkbundle/kernels/vulkan"
)

// vulkanAPI needs no compiler: the driver specializes the runtime's own SPIR-V.
type vulkanAPI struct{}

const cudaFilter = "CUDA_VISIBLE_DEVICES"

func (vulkanAPI) present() bool {
	// These are the usual ways to ask any program for no GPU.
	if list, set := os.LookupEnv(cudaFilter); set && (list == "" || list == "-1") {
		return false
	}
	return detect.MayHaveVulkan()
}

func (vulkanAPI) list(ctx context.Context, s *starter) []*GPU {
	gpus := s.survey(ctx, Vulkan, detect.GPU{Name: "the Vulkan GPU"})
	_, filtered := os.LookupEnv(cudaFilter)
	for _, g := range gpus {
		switch {
		case g.Software && os.Getenv(emulateVariable) != "1":
			g.Problem, g.quiet = "it is a software driver, and far slower than the CPU backend; install the GPU's own Vulkan driver", true
		case g.Vendor == detect.NVIDIA && filtered && s.GPU != Vulkan && s.twin(g) == nil:
			g.Problem, g.Hidden, g.quiet = cudaFilter+" hides it", true, true
		case g.ID == "" && len(s.GPUs) > 0:
			g.quiet = true // it may well be one of those
		case g.Integrated:
			g.CarveOut = detect.CarveOutAt(g.PCI)
		}
	}
	return gpus
}

func (vulkanAPI) survey() ([]detect.GPU, error) {
	gpus, err := detect.ListVulkan()
	if errors.Is(err, driver.ErrNoLibrary) {
		return nil, &failure{absent, "the Vulkan loader was not found; install the GPU's driver, which on Debian takes libvulkan1 and mesa-vulkan-drivers"}
	}
	return gpus, err
}

func (vulkanAPI) prepare(ctx context.Context, s *starter, group, _ []*GPU) {
	for _, g := range group {
		attempt, way := Attempt{Route: "spirv"}, s.routeTo(g, true)
		way.Code = shaders.Digest
		way.Vulkan.Cache, _ = s.cache.Dir() // without one, each start compiles
		way.Vulkan.Fresh = s.Recompile
		var plain *retreat
		if g.Matrices {
			plain = &retreat{way, "cooperative matrices failed the self-test, so they are not used"}
			plain.Vulkan.NoMatrices = true
		}
		err := s.try(ctx, g, &attempt, way, plain)
		g.record(attempt, err)
	}
}

func (vulkanAPI) open(r route, loaded func()) (opened, error) {
	all, err := vulkan.List()
	if err != nil {
		return opened{}, err
	}
	loaded()
	i := slices.IndexFunc(all, func(g *vulkan.GPU) bool { return g.ID == r.ID })
	if i < 0 {
		return opened{}, &failure{transient, fmt.Sprintf("the driver no longer lists it (%s)", r.ID)}
	}
	device, err := all[i].Open(r.Vulkan)
	if err != nil {
		return opened{}, err
	}
	o := opened{Device: device, arithmetic: device.Arithmetic(), keep: device.SavePipelines}
	if device.OwnHeapIsCarveOut() {
		o.carveOut = device.Total
	}
	return o, nil
}

func (vulkanAPI) advise(code int) *failure {
	const initializationFailed, noDriver = -3, -9
	if code == initializationFailed || code == noDriver {
		return &failure{absent, "no Vulkan driver can use a GPU here; install the GPU's driver, or in a container add --device /dev/dri"}
	}
	return nil
}

func (vulkanAPI) faultAdvice() string { return "try a newer Vulkan driver" }
