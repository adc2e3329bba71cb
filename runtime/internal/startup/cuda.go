package startup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
)

// cudaAPI goes from a cached library to compiling one, and then to PTX through the driver alone.
type cudaAPI struct{}

func (cudaAPI) present() bool { return detect.MayHaveNVIDIA() }

func (cudaAPI) list(ctx context.Context, s *starter) []*GPU {
	return s.survey(ctx, NVIDIA, detect.GPU{Vendor: detect.NVIDIA, Name: "the NVIDIA GPU"})
}

func (cudaAPI) survey() ([]detect.GPU, error) {
	cuda, err := loadCUDA()
	if err != nil {
		return nil, err
	}
	return detect.ListNVIDIA(cuda)
}

func loadCUDA() (*driver.Driver, error) {
	d, err := driver.OpenCUDA("")
	if errors.Is(err, driver.ErrNoLibrary) {
		return nil, &failure{transient, "NVIDIA's driver library (libcuda) was not found; install the driver, or in a container add --gpus all"}
	} else if err != nil {
		return nil, err
	}
	return d, refuseEmulated(d, "the libcuda that was found")
}

func (cudaAPI) prepare(ctx context.Context, s *starter, group, listed []*GPU) {
	for _, g := range group {
		g.view = viewOf(g, []string{g.Target}, listed)
		err := s.tryLibrary(ctx, g)
		if err == nil || ctx.Err() != nil {
			continue
		}
		// Lacking a compiler is no failure where PTX serves.
		noCompiler := errors.Is(err, jit.ErrNoCompiler)
		s.tryPTX(ctx, g, noCompiler)
		if note := fmt.Sprintf("%v; using the bundle's PTX", err); g.Usable && !noCompiler && !slices.Contains(s.Notes, note) {
			s.Notes = append(s.Notes, note)
		}
	}
}

// tryPTX uses the bundle's PTX. Failing that it may compile some, which lets a
// toolkit serve a GPU that is newer than itself.
func (s *starter) tryPTX(ctx context.Context, g *GPU, mayCompile bool) {
	targets := jit.PTXTargets(g.Target)
	for _, target := range targets {
		if ptx, err := jit.FindPTX(s.Bundle, target); err != nil || ptx != nil {
			attempt := Attempt{Route: "ptx", Target: target}
			if err == nil {
				err = s.tryCompiled(ctx, g, &attempt, ptx)
			}
			if g.record(attempt, err); !isKind(err, unloadable) {
				return
			}
			break
		}
	}
	if mayCompile {
		for _, target := range targets {
			entry, err := s.build(ctx, g, target, s.Recompile)
			if errors.Is(err, jit.ErrNoCompiler) {
				continue
			}
			attempt := Attempt{Route: "ptx", Target: target, Entry: entry}
			var ptx []byte
			if err == nil {
				ptx, err = os.ReadFile(entry.Path)
			}
			if err == nil {
				err = s.tryCompiled(ctx, g, &attempt, ptx)
			}
			g.record(attempt, err)
			return
		}
	}
	if mayCompile && !slices.ContainsFunc(g.Attempts, func(a Attempt) bool { return a.Route == "ptx" }) {
		g.record(Attempt{Route: "ptx", Target: g.Target}, errors.New("the bundle has no PTX for it (`mkbundle create --ptx` adds some)"))
	}
}

func (cudaAPI) open(r route, loaded func()) (opened, error) { return openCompiled(r, loaded) }

func (cudaAPI) advise(code int) *failure {
	_, filtered := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch {
	case code == 34:
		return &failure{absent, "the libcuda that was found is the toolkit's stub; take its folder off LD_LIBRARY_PATH"}
	case code == 100 && filtered:
		return &failure{absent, "CUDA_VISIBLE_DEVICES leaves no GPU"}
	case code == 100:
		return &failure{absent, "the driver finds no GPU"}
	case code == 221:
		return &failure{unloadable, "the driver's PTX compiler (libnvidia-ptxjitcompiler) is missing; install the whole driver"}
	case code == 222:
		return &failure{unloadable, "the PTX is newer than the driver; update the driver to 525 or later"}
	case code == 803, code == 804:
		return &failure{transient, "NVIDIA's kernel module and libcuda differ in version; restart the machine after a driver update"}
	}
	return adviseCompiled(code)
}

func (cudaAPI) faultAdvice() string { return "try a newer driver" }
