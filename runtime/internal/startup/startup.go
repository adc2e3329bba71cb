// Package startup turns the machine's GPUs into devices that are known to work:
//
//	detect -> prepare kernels -> child: self-test, then time -> cached verdict -> open
//
// It goes through the list in api.go until one has a usable GPU.
//
// A driver that crashes takes a Go process with it, and one that hangs cannot be
// interrupted. So a child process loads each driver first, and tests the kernels
// against the CPU. This process loads only what has passed there.
package startup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// A Backend makes a device of an open GPU, which it then owns.
type Backend func(driver.Device, gpu.Options) (gpu.Device, error)

// A Request is what Open needs to know.
type Request struct {
	Options
	Backend Backend
	// Types are the weight types that need kernels.
	Types []quant.Type
	// Program, unless nil, gives the shapes on which a GPU is timed.
	Program *op.Program
	// Bundle holds the kernel sources and PTX, or is nil.
	Bundle fs.FS
	// Version is the runtime's. A self-test vouches for no other.
	Version string
	// Progress is told about a compiler's work.
	Progress io.Writer
	// Thorough also looks for GPUs that have no driver, and repeats self-tests.
	Thorough bool
}

// A GPU is a device that was found, and what became of it.
type GPU struct {
	detect.GPU
	// API is "cuda", "hip" or "vulkan": the last that was tried. It is empty for a GPU without a driver.
	API string `json:"api,omitempty"`
	// Usable GPUs are open. All others have a Problem.
	Usable bool `json:"usable"`
	// Unified is set when its allocations come out of the host's memory, once they
	// have filled the Dedicated part of Free.
	Unified   bool  `json:"unified_memory"`
	Dedicated int64 `json:"dedicated_bytes,omitempty"`
	// Attempts are the sources of kernels that were tried, in order.
	Attempts []Attempt `json:"attempts,omitempty"`

	Findings

	choice Choice
	view   view
	device gpu.Device
	// earlier is the same GPU under an API that could not use it, or nil.
	earlier *GPU
	// quiet problems are the user's own choice, or are no surprise.
	quiet bool
}

// A Result is what Open found.
type Result struct {
	// Devices are those of the usable GPUs, in order. Close closes them.
	Devices []backend.Device
	GPUs    []*GPU
	// Notes tell the user what failed, in a sentence each.
	Notes []string
}

// A starter holds what the attempts of one Open share.
type starter struct {
	Request
	Result
	cache *jit.Cache
	// recompiled and failed hold what this run's builds came to, by target.
	recompiled map[string]bool
	failed     map[string]error
}

// Open opens the usable GPUs of one API. Finding none is an error only if the
// options insist on one, and the result then still says what was found.
func Open(ctx context.Context, r Request) (*Result, error) {
	s := &starter{Request: r, recompiled: map[string]bool{}, failed: map[string]error{}}
	if r.declines() && !r.Thorough {
		return &s.Result, nil
	}
	for _, e := range r.GPU.apis() {
		if ctx.Err() == nil && (len(s.Devices) == 0 || r.Thorough) {
			s.startAll(ctx, e, s.admit(e, e.list(ctx, s)))
		}
	}
	if ctx.Err() != nil {
		return &Result{}, errors.Join(context.Cause(ctx), s.Close())
	}
	if r.Thorough || len(s.GPUs) == 0 && (r.Insists() || r.wants()) {
		for _, found := range detect.ListDriverless() {
			asked := slices.ContainsFunc(r.GPU.apis(), func(e entry) bool { return e.gpus == string(found.Vendor) })
			if g := (&GPU{GPU: found}); asked && s.twin(g) == nil {
				s.GPUs = append(s.GPUs, g)
			}
		}
	}
	return &s.Result, s.conclude()
}

// Close closes the devices.
func (r *Result) Close() error {
	var errs []error
	for _, device := range r.Devices {
		errs = append(errs, device.Close())
	}
	r.Devices = nil
	return errors.Join(errs...)
}

// Lost returns the error of a GPU that will do no more work, or nil. It is safe at any time.
func (r *Result) Lost() error {
	for _, g := range r.GPUs {
		if g.device != nil && g.device.Lost() != nil {
			return g.device.Lost()
		}
	}
	return nil
}

// twin returns the GPU at the same address that has been found already, or nil.
func (s *starter) twin(g *GPU) *GPU {
	if i := slices.IndexFunc(s.GPUs, func(other *GPU) bool { return g.PCI != "" && other.PCI == g.PCI }); i >= 0 {
		return s.GPUs[i]
	}
	return nil
}

// admit adds an API's GPUs to the result, and returns them. One that an earlier API has
// seen counts once: it takes that entry's place if that failed, and is left out otherwise.
func (s *starter) admit(e entry, gpus []*GPU) (admitted []*GPU) {
	for _, g := range gpus {
		g.API, g.choice, g.earlier = e.backend, e.choice, s.twin(g)
		if g.earlier == nil || len(s.Devices) == 0 && !g.earlier.quiet && !g.quiet {
			admitted = append(admitted, g)
		}
	}
	for _, g := range admitted {
		s.GPUs = append(slices.DeleteFunc(s.GPUs, func(other *GPU) bool { return other == g.earlier }), g)
	}
	return admitted
}

// startAll starts the cards, or failing those the integrated GPUs, which would only
// hold a card back. A user who numbers the GPUs gets them all.
func (s *starter) startAll(ctx context.Context, e entry, gpus []*GPU) {
	numbered := s.MainGPU > 0 || len(s.Split) > 0
	listed := slices.DeleteFunc(slices.Clone(gpus), func(g *GPU) bool { return g.Vendor == detect.AMD && g.Problem != "" })
	for _, integrated := range []bool{false, true} {
		served := len(s.Devices) > 0
		var group []*GPU
		for _, g := range gpus {
			switch {
			case g.Problem != "" || integrated != (g.Integrated && !numbered):
			case s.GPU == None:
				g.Problem, g.quiet = s.Names.Of(setting.GPU)+" disable turns GPUs off", true
			case s.declines():
				g.Problem, g.quiet = s.Names.Of(setting.GPULayers)+" 0 leaves it no layers", true
			case served:
				g.Problem = fmt.Sprintf("another GPU is preferred; %s and %s choose among them", s.Names.Of(setting.GPU), s.Names.Of(setting.MainGPU))
				g.quiet = true
			default:
				group = append(group, g)
			}
		}
		if len(group) > 0 {
			s.openCache()
			e.prepare(ctx, s, group, listed)
		}
	}
	for _, g := range gpus {
		if !g.Usable {
			g.Problem = cmp.Or(g.Problem, problemsOf(g.Attempts))
		}
		if g.earlier == nil {
			continue
		}
		g.Attempts = slices.Concat(g.earlier.Attempts, g.Attempts)
		if !g.Usable && g.Problem != g.earlier.Problem {
			g.Problem = fmt.Sprintf("%s; and through %s, %s", g.earlier.Problem, e.gpus, g.Problem)
		}
	}
}

func (s *starter) openCache() {
	if s.cache != nil {
		return
	}
	s.cache = jit.OpenCache(s.CacheDir)
	if dir, err := s.cache.Dir(); err != nil && dir != "" && s.CacheDir != "" {
		s.Notes = append(s.Notes, fmt.Sprintf("%v; using %s", err, dir))
	}
}

// conclude words the outcome, as notes or as an error.
func (s *starter) conclude() error {
	unserved := len(s.Devices) == 0
	surprised := unserved && (s.Insists() || s.wants())
	var problems []string
	for _, g := range s.GPUs {
		if g.Usable || g.quiet && !surprised {
			continue
		}
		if line := fmt.Sprintf("cannot use %s: %s", g.Name, g.Problem); !slices.Contains(problems, line) {
			problems = append(problems, line)
		}
	}
	switch {
	case !unserved:
		s.Notes = append(s.Notes, problems...)
	case s.Insists() && len(problems) == 0:
		return fmt.Errorf("%s %s: no %s GPU was found; leave the flag out to use the CPU", s.Names.Of(setting.GPU), s.GPU, s.GPU.api().gpus)
	case s.Insists():
		return fmt.Errorf("%s %s: %s", s.Names.Of(setting.GPU), s.GPU, strings.Join(problems, "; "))
	case len(problems) > 0:
		problems[len(problems)-1] += "; using the CPU"
		s.Notes = append(s.Notes, problems...)
	case s.wants():
		s.Notes = append(s.Notes, "no GPU was found; using the CPU")
	}
	return nil
}
