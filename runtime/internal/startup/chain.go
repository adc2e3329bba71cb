package startup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// An Attempt is one source of kernels for a GPU, and how it fared.
type Attempt struct {
	// Route is "library", which a compiler builds here, or "ptx".
	Route  string `json:"route"`
	Target string `json:"target"`
	// Entry is the cached file, or nil for the bundle's PTX and after a failed build.
	Entry *jit.Entry `json:"cache_entry,omitempty"`
	// SelfTest is "passed", "failed", or empty if it did not come to that.
	SelfTest string `json:"self_test,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

// WeightTypes returns the types for which a GPU needs kernels to run the program.
func WeightTypes(program *op.Program) []quant.Type {
	var types []quant.Type
	for _, o := range program.Ops {
		for _, m := range o.Matrices() {
			// What precedes the first block stays on the host.
			if o.Layer >= 0 && !slices.Contains(types, m.Type) {
				types = append(types, m.Type)
			}
		}
	}
	slices.Sort(types)
	return types
}

// start goes down the chain until the GPU is usable, or has a problem.
func (s *starter) start(ctx context.Context, g *GPU) {
	libraryErr := jit.ErrNoCompiler
	if runtime.GOOS == "linux" {
		libraryErr = s.tryLibrary(ctx, g)
	}
	if libraryErr == nil {
		return
	}
	// Lacking a compiler is no failure where PTX serves.
	noCompiler := errors.Is(libraryErr, jit.ErrNoCompiler)
	if g.Vendor == detect.NVIDIA && ctx.Err() == nil {
		s.tryPTX(ctx, g, noCompiler)
	}
	var problems []string
	for _, attempt := range g.Attempts {
		if attempt.Problem != "" && !slices.Contains(problems, attempt.Problem) {
			problems = append(problems, attempt.Problem)
		}
	}
	note := fmt.Sprintf("%v; using the bundle's PTX", libraryErr)
	switch {
	case !g.Usable:
		g.Problem = cmp.Or(g.Problem, strings.Join(problems, "; and "))
	case !noCompiler && !slices.Contains(s.Notes, note):
		s.Notes = append(s.Notes, note)
	}
}

// tryLibrary uses the cached library or builds one. A cached one that no longer
// loads, say after the toolkit or the driver changed, is built again.
func (s *starter) tryLibrary(ctx context.Context, g *GPU) (err error) {
	attempt := Attempt{Route: "library", Target: g.view.Target}
	defer func() { g.record(attempt, err) }()

	if attempt.Entry, err = s.build(ctx, g, attempt.Target, s.Recompile); err != nil {
		return err
	}
	err = s.try(ctx, g, &attempt, nil)
	if !isKind(err, unloadable) {
		return err
	}
	// A library that did not load when it was new would only come out the same
	// again, until the compilers change.
	futile := func() string {
		return digest("futile", attempt.Entry.SHA256, jit.FindCompilers(ctx, CompilerName(g.Vendor)))
	}
	if !s.recompiled[attempt.Target] && !s.recall(futile(), new(bool)) {
		entry, buildErr := s.build(ctx, g, attempt.Target, true)
		if buildErr != nil {
			return fmt.Errorf("%w; and to build it again: %w", err, buildErr)
		}
		attempt.Entry = entry
		err = s.try(ctx, g, &attempt, nil)
	}
	if isKind(err, unloadable) {
		s.remember(futile(), true)
	}
	return err
}

// tryPTX uses the bundle's PTX. Failing that it may compile some, which lets a
// toolkit serve a GPU that is newer than itself.
func (s *starter) tryPTX(ctx context.Context, g *GPU, mayCompile bool) {
	targets := jit.PTXTargets(g.Target)
	for _, target := range targets {
		if ptx, err := jit.FindPTX(s.Bundle, target); err != nil || ptx != nil {
			attempt := Attempt{Route: "ptx", Target: target}
			if err == nil {
				err = s.try(ctx, g, &attempt, ptx)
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
				err = s.try(ctx, g, &attempt, ptx)
			}
			g.record(attempt, err)
			return
		}
	}
	if mayCompile && !slices.ContainsFunc(g.Attempts, func(a Attempt) bool { return a.Route == "ptx" }) {
		g.record(Attempt{Route: "ptx", Target: g.Target}, errors.New("the bundle has no PTX for it (`mkbundle create --ptx` adds some)"))
	}
}

func (g *GPU) record(attempt Attempt, err error) {
	if err != nil {
		attempt.Problem = err.Error()
	}
	g.Attempts = append(g.Attempts, attempt)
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

// try opens the GPU with the attempt's library, or with PTX, once a child process
// has shown that this is safe. A GPU that is only slow gets a Problem instead.
func (s *starter) try(ctx context.Context, g *GPU, attempt *Attempt, ptx []byte) error {
	way := route{
		Vendor: g.Vendor, View: g.view, PCI: g.PCI, PTX: ptx, Types: s.Types,
		// All the memory of NVIDIA's integrated GPUs is the host's already, and their managed memory is slower.
		Options: gpu.Options{Managed: s.UMA == On || s.UMA == Auto && g.Integrated && g.Vendor == detect.AMD, Integrated: g.Integrated},
	}
	way.Options.CarveOut = g.CarveOut
	code := fmt.Sprintf("%x", sha256.Sum256(ptx))
	if ptx == nil {
		way.Library, code = attempt.Entry, attempt.Entry.SHA256
	}
	err := s.verify(ctx, g, way, code)
	if isKind(err, faulty) && slices.Contains(jit.PTXTargets(g.Target), "compute_90") {
		// From Hopper on, kernels overlap. That is the least proven thing they do.
		if way.Options.Serial = true; s.verify(ctx, g, way, code) == nil {
			err, attempt.Problem = nil, "overlapping kernels failed the self-test, so they run one at a time"
		}
	}
	if err != nil {
		if isKind(err, faulty) {
			attempt.SelfTest = "failed"
		}
		return err
	}
	attempt.SelfTest = "passed"
	if g.Problem = s.tooSlow(g); g.Problem != "" {
		return nil
	}
	return s.open(g, way)
}

// tooSlow says why a GPU that the user did not ask for is left alone, or returns "".
func (s *starter) tooSlow(g *GPU) string {
	if s.Insists() || s.Layers.Wanted() || s.Program == nil {
		return ""
	}
	whole := backend.Part{Segments: []backend.Segment{{Ops: s.Program.MainOps()}}}
	slowdown := g.Timings.Slowdown(whole.Work())
	if slowdown <= 1 {
		return ""
	}
	return fmt.Sprintf("it measured slower than the CPU on this model, taking %.2f times as long (%s or %s uses it all the same)",
		slowdown, s.Names.Of(setting.GPULayers), s.Names.Of(setting.GPU))
}

func (s *starter) open(g *GPU, way route) error {
	way.Options.Measured = g.Timings.Measured
	opened, isEmulated, err := way.open(s.Backend, nil)
	if err != nil {
		return err
	}
	opened.Use(g.Variants)
	var device backend.Device = opened
	if isEmulated {
		device = markEmulated(device)
	}
	info := device.Info()
	g.Usable, g.Name, g.Unified, g.Free, g.Dedicated = true, info.Name, info.Unified, info.Free, info.Dedicated
	s.Devices = append(s.Devices, device)
	return nil
}

// CompilerName returns the name of the compiler for a vendor's GPUs.
func CompilerName(vendor detect.Vendor) string {
	if vendor == detect.AMD {
		return "hipcc"
	}
	return "nvcc"
}
