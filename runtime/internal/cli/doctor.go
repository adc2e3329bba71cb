package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"

	"mkbundle/gpu/jit"
	"mkbundle/internal/host"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/confine"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/startup"
	"mkbundle/runtime/internal/tui"
)

// A diagnosis is what doctor finds. Its JSON form is documented in docs/gpu.md.
type diagnosis struct {
	Version string `json:"version"`
	System  string `json:"system"`
	CPU     struct {
		Name      string `json:"name"`
		Kernels   string `json:"kernels"`
		Available int64  `json:"available_bytes"`
	} `json:"cpu"`
	GPUs      []*startup.GPU            `json:"gpus"`
	Compilers map[string][]jit.Compiler `json:"compilers"`
	PTX       []string                  `json:"ptx"`
	Cache     struct {
		Folder  string `json:"folder"`
		Problem string `json:"problem,omitempty"`
	} `json:"cache"`
	Placement struct {
		Backend     string   `json:"backend"`
		Layers      int      `json:"layers"`
		GPULayers   int      `json:"gpu_layers"`
		Context     int      `json:"context"`
		Summary     string   `json:"summary"`
		Explanation []string `json:"explanation"`
	} `json:"placement"`
	Confinement confine.Report `json:"confinement"`
}

// doctor goes through a start with the same flags, short of loading the weights,
// and reports each step.
func (a *app) doctor(ctx context.Context) error {
	list := a.entries
	isServer := a.options.Start() == flags.ModeServer
	if isServer {
		list = a.served
	}
	entries, err := list(ctx)
	if err != nil {
		return err
	}
	e, err := a.choose(entries)
	if err != nil {
		return err
	}
	if !isServer {
		entries = []*registry.Entry{e}
	}
	devices := a.devices()
	devices.GPU.Thorough, devices.Events = true, loader.Events{}
	defer devices.Close()
	// A failure under --gpu nvidia is what the report is wanted for, so it comes last.
	insisted := openFor(ctx, devices, e, entries)
	if insisted != nil && (ctx.Err() != nil || devices.Host == nil) {
		return insisted
	}
	models, err := registry.New(ctx, entries, devices, a.options.Models.Registry())
	if err != nil {
		return err
	}
	defer models.Close()
	p, err := models.Plan(e)
	if err != nil {
		return err
	}

	gpus := &devices.GPUs
	d := diagnosis{Version: a.Version, System: runtime.GOOS + "/" + runtime.GOARCH, GPUs: append([]*startup.GPU{}, gpus.GPUs...)}
	d.CPU.Name, d.CPU.Kernels, d.CPU.Available = host.Processor(), devices.Host.Info().Name, host.AvailableMemory()
	a.findTools(ctx, &d)
	d.Placement.Backend, d.Placement.Layers, d.Placement.GPULayers = p.Backend(), p.Layers, p.GPULayers()
	d.Placement.Context, d.Placement.Summary, d.Placement.Explanation = p.Context, p.Summary(), p.Explain()
	d.Confinement = a.confine(gpus)
	if a.options.JSON {
		return cmp.Or(json.NewEncoder(a.Stdout).Encode(d), insisted)
	}
	return cmp.Or(a.printf("%s", d.text()), insisted)
}

func (a *app) findTools(ctx context.Context, d *diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, a.options.GPU.CompileTimeout)
	defer cancel()
	d.Compilers, d.PTX = map[string][]jit.Compiler{}, []string{}
	for _, name := range []string{"nvcc", "hipcc"} {
		d.Compilers[name] = append([]jit.Compiler{}, jit.FindCompilers(ctx, name)...)
	}
	for _, target := range jit.PTXTargets("") {
		if ptx, _ := jit.FindPTX(a.Members, target); ptx != nil {
			d.PTX = append(d.PTX, target)
		}
	}
	var err error
	if d.Cache.Folder, err = jit.OpenCache(a.options.GPU.CacheDir).Dir(); err != nil {
		d.Cache.Problem = err.Error()
	}
}

func (d *diagnosis) text() string {
	var b strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "%-11s%s\n", label, tui.Line(fmt.Sprintf(format, args...)))
	}
	row("Runtime", "mkbundle %s for %s", d.Version, d.System)
	row("CPU", "%s (%s), %s of memory available", d.CPU.Name, d.CPU.Kernels, units.Bytes(d.CPU.Available))
	if len(d.GPUs) == 0 {
		row("GPU", "none was found")
	}
	number := 0
	for _, g := range d.GPUs {
		label := "GPU"
		if g.Usable {
			label = fmt.Sprint("GPU ", number)
			number++
		}
		for _, line := range describeGPU(g) {
			row(label, "%s", line)
			label = ""
		}
	}
	for _, name := range []string{"nvcc", "hipcc"} {
		if len(d.Compilers[name]) == 0 {
			row(name, "not found")
		}
		for _, compiler := range d.Compilers[name] {
			row(name, "%s", compiler)
		}
	}
	row("PTX", "%s", cmp.Or(strings.Join(d.PTX, ", "), "none carried"))
	row("Cache", "%s", cmp.Or(d.Cache.Folder, "none"))
	if d.Cache.Problem != "" {
		row("", "%s", d.Cache.Problem)
	}
	row("Placement", "%s", d.Placement.Summary)
	for _, line := range d.Placement.Explanation {
		row("", "%s", line)
	}
	label := "Confined"
	for _, line := range d.Confinement.Lines() {
		row(label, "%s", line)
		label = ""
	}
	return b.String()
}

func describeGPU(g *startup.GPU) []string {
	lines := []string{g.Name}
	if g.PCI != "" {
		lines[0] += " at " + g.PCI
	}
	if g.API == "vulkan" && g.ID != "" {
		lines[0] += ", through Vulkan"
	}
	if g.Driver != "" {
		kind := "discrete"
		if g.Integrated {
			kind = "integrated"
		}
		lines = append(lines, strings.TrimPrefix(fmt.Sprintf("%s, %s, %s of video memory, driver %s", g.Chip, kind, units.Bytes(g.Total), g.Driver), ", "))
	}
	if g.Target != g.Chip && g.Target != "" {
		lines = append(lines, "HSA_OVERRIDE_GFX_VERSION makes it "+g.Target)
	}
	for _, attempt := range g.Attempts {
		switch {
		case attempt.Entry != nil:
			lines = append(lines, fmt.Sprintf("kernels: %s, built by %s", attempt.Entry.Path, attempt.Entry.Compiler))
		case attempt.Route == "ptx" && attempt.SelfTest != "":
			lines = append(lines, "kernels: the bundle's PTX for "+attempt.Target)
		case attempt.Route == "spirv":
			lines = append(lines, "kernels: the runtime's SPIR-V")
		}
		if attempt.SelfTest != "" {
			lines = append(lines, "self-test: "+attempt.SelfTest)
		}
		if g.Usable && attempt.Problem != "" {
			lines = append(lines, "passed over: "+attempt.Problem)
		}
	}
	lines = append(lines, describeFindings(&g.Findings)...)
	switch {
	case !g.Usable:
		return append(lines, "not used: "+g.Problem)
	case g.Unified && g.Dedicated > 0:
		return append(lines, fmt.Sprintf("usable, with %s of its own and %s of unified memory", units.Bytes(g.Dedicated), units.Bytes(g.Free-g.Dedicated)))
	case g.Unified:
		return append(lines, fmt.Sprintf("usable, with %s of unified memory", units.Bytes(g.Free)))
	}
	return append(lines, fmt.Sprintf("usable, with %s free", units.Bytes(g.Free)))
}
