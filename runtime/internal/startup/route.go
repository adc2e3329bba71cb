package startup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/vulkan"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// An Attempt is one source of kernels for a GPU, and how it fared.
type Attempt struct {
	// Route is "library", which a compiler builds here, "ptx" or "spirv".
	Route  string `json:"route"`
	Target string `json:"target"` // empty for SPIR-V
	// Entry is the cached file, or nil for the bundle's own kernels and after a failed build.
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

func (g *GPU) record(attempt Attempt, err error) {
	if err != nil {
		attempt.Problem = err.Error()
	}
	g.Attempts = append(g.Attempts, attempt)
}

// problemsOf joins those of the attempts.
func problemsOf(attempts []Attempt) string {
	var all []string
	for _, attempt := range attempts {
		if attempt.Problem != "" && !slices.Contains(all, attempt.Problem) {
			all = append(all, attempt.Problem)
		}
	}
	return strings.Join(all, "; and ")
}

// A route is one way to open one GPU. The child and its parent take the same.
type route struct {
	API Choice
	// Code is a hash of the kernels.
	Code    string
	Types   []quant.Type
	Options gpu.Options
	PCI     string

	// For CUDA and HIP, View finds the GPU among the driver's, and one of Library and PTX is set.
	View    view
	Library *jit.Entry
	PTX     []byte
	// For Vulkan, ID finds it.
	ID     string
	Vulkan vulkan.Options
}

// routeTo starts a route. spills tells whether an integrated GPU gains from managed memory.
func (s *starter) routeTo(g *GPU, spills bool) route {
	return route{
		API: g.choice, Types: s.Types, PCI: g.PCI, ID: g.ID,
		Options: gpu.Options{Managed: s.UMA == On || s.UMA == Auto && g.Integrated && spills, Integrated: g.Integrated, CarveOut: g.CarveOut},
	}
}

// open makes a device of the route's GPU. It calls loaded before it asks anything of the GPU itself.
func (r route) open(newDevice Backend, loaded func()) (gpu.Device, opened, error) {
	o, err := r.API.api().open(r, loaded)
	if err != nil {
		return nil, o, explain(r.API, err)
	}
	r.Options.CarveOut = cmp.Or(o.carveOut, r.Options.CarveOut)
	device, err := newDevice(o.Device, r.Options)
	if err != nil {
		return nil, o, explain(r.API, err)
	}
	return device, o, nil
}

// A retreat is a more cautious route, and what to say if it is taken.
type retreat struct {
	route
	reason string
}

// try opens the GPU by a route, or by a retreat unless that is nil, once a child process
// has shown that this is safe. A GPU that is only slow gets a Problem instead.
func (s *starter) try(ctx context.Context, g *GPU, attempt *Attempt, way route, cautious *retreat) error {
	err := s.verify(ctx, g, way)
	if isKind(err, faulty) && cautious != nil && s.verify(ctx, g, cautious.route) == nil {
		way, err, attempt.Problem = cautious.route, nil, cautious.reason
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
	if slowdown <= 1 && !g.Overdue {
		return ""
	}
	how := fmt.Sprintf("taking %.2f times as long", slowdown)
	if g.Overdue {
		how = "not even finishing its timing"
	}
	return fmt.Sprintf("it measured slower than the CPU on this model, %s (%s or %s uses it all the same)",
		how, s.Names.Of(setting.GPULayers), s.Names.Of(setting.GPU))
}

func (s *starter) open(g *GPU, way route) error {
	way.Options.Measured = g.Timings.Measured
	own, o, err := way.open(s.Backend, func() {})
	if err != nil {
		return err
	}
	own.Use(g.Variants)
	var device backend.Device = own
	if o.Traits().Emulated {
		device = markEmulated(device)
	}
	info := device.Info()
	g.Usable, g.Name, g.Unified, g.Free, g.Dedicated = true, info.Name, info.Unified, info.Free, info.Dedicated
	g.device, s.Devices = own, append(s.Devices, device)
	return nil
}
