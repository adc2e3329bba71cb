package startup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
)

// What CUDA and HIP share: kernels that are compiled here, and the driver package's two routes.

// tryLibrary uses the cached library or builds one. A cached one that no longer
// loads, say after the toolkit or the driver changed, is built again.
func (s *starter) tryLibrary(ctx context.Context, g *GPU) (err error) {
	if runtime.GOOS != "linux" {
		return jit.ErrNoCompiler
	}
	attempt := Attempt{Route: "library", Target: g.view.Target}
	defer func() { g.record(attempt, err) }()

	if attempt.Entry, err = s.build(ctx, g, attempt.Target, s.Recompile); err != nil {
		return err
	}
	err = s.tryCompiled(ctx, g, &attempt, nil)
	if !isKind(err, unloadable) {
		return err
	}
	// A library that did not load when it was new would only come out the same
	// again, until the compilers change.
	futile := func() string {
		return digest("futile", attempt.Entry.SHA256, jit.FindCompilers(ctx, compilerName(g.Vendor)))
	}
	if !s.recompiled[attempt.Target] && !s.recall(futile(), new(bool)) {
		entry, buildErr := s.build(ctx, g, attempt.Target, true)
		if buildErr != nil {
			return fmt.Errorf("%w; and to build it again: %w", err, buildErr)
		}
		attempt.Entry = entry
		err = s.tryCompiled(ctx, g, &attempt, nil)
	}
	if isKind(err, unloadable) {
		s.remember(futile(), true)
	}
	return err
}

// build returns the target's cache entry. However many GPUs share the target, one
// run compiles it at most once, and waits only once for a compiler that hangs.
func (s *starter) build(ctx context.Context, g *GPU, target string, again bool) (*jit.Entry, error) {
	if err := s.failed[target]; err != nil {
		return nil, err
	}
	request := jit.Request{
		Target: target, Types: []string{}, Bundle: s.Bundle,
		Recompile: again && !s.recompiled[target], NoCompile: s.NoCompile,
		Timeout: s.CompileTimeout, Progress: s.Progress,
	}
	for _, t := range s.Types {
		request.Types = append(request.Types, t.String())
	}
	if g.Vendor == detect.NVIDIA {
		request.Driver = g.Driver
	}
	entry, err := s.cache.Build(ctx, request)
	if s.failed[target] = err; err == nil && entry.Fresh {
		s.recompiled[target] = true
	}
	return entry, err
}

func compilerName(vendor detect.Vendor) string {
	if vendor == detect.AMD {
		return "hipcc"
	}
	return "nvcc"
}

// tryCompiled tries the attempt's library, or else PTX.
func (s *starter) tryCompiled(ctx context.Context, g *GPU, attempt *Attempt, ptx []byte) error {
	// All the memory of NVIDIA's integrated GPUs is the host's already, and their managed memory is slower.
	way := s.routeTo(g, g.Vendor == detect.AMD)
	way.View, way.PTX, way.Code = g.view, ptx, fmt.Sprintf("%x", sha256.Sum256(ptx))
	if ptx == nil {
		way.Library, way.Code = attempt.Entry, attempt.Entry.SHA256
	}
	if !slices.Contains(jit.PTXTargets(g.Target), "compute_90") {
		return s.try(ctx, g, attempt, way, nil)
	}
	// From Hopper on, kernels overlap. That is the least proven thing they do.
	serial := &retreat{way, "overlapping kernels failed the self-test, so they run one at a time"}
	serial.Options.Serial = true
	return s.try(ctx, g, attempt, way, serial)
}

func openCompiled(r route, loaded func()) (opened, error) {
	d, err := r.load()
	if err != nil {
		return opened{}, err
	}
	all, err := d.Devices()
	if err != nil {
		return opened{}, err
	}
	loaded()
	index, err := r.find(all)
	if err != nil {
		return opened{}, err
	}
	device, err := d.Open(index, driver.KeepTypes(r.PTX, r.Types))
	return opened{Device: device}, err
}

func (r route) load() (*driver.Driver, error) {
	if r.Library == nil {
		return loadCUDA()
	}
	path, err := r.Library.Loadable()
	if err != nil {
		return nil, &failure{unloadable, err.Error()}
	}
	d, err := driver.OpenLibrary(path)
	if err != nil {
		return nil, &failure{unloadable, fmt.Sprintf("the compiled kernels do not load: %v", err)}
	}
	return d, refuseEmulated(d, r.Library.Path)
}

// find returns the driver's number for the GPU. The address decides, since sysfs
// can only guess at the order; the order decides between a GPU's partitions.
func (r route) find(all []driver.Properties) (int, error) {
	same := func(p driver.Properties) bool { return p.PCI == r.PCI }
	switch index := slices.IndexFunc(all, same); {
	case r.View.Index < len(all) && (same(all[r.View.Index]) || index < 0 && len(all) == r.View.Peers):
		return r.View.Index, nil
	case index >= 0:
		return index, nil
	}
	return 0, &failure{transient, fmt.Sprintf("the %s runtime lists no GPU at %s; it may be too old for it", r.API.api().gpus, r.PCI)}
}

// adviseCompiled knows the numbers on which CUDA's two interfaces and HIP agree.
func adviseCompiled(code int) *failure {
	switch code {
	case 35, 36:
		return &failure{unloadable, "the driver is older than the toolkit that built the kernels; update the driver"}
	case 46:
		return &failure{transient, "another program has it to itself"}
	case 98, 200, 209:
		return &failure{unloadable, "the kernels were built for another kind of GPU"}
	}
	return nil
}
