package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/gpu/vulkan"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/startup"
)

// A session is a GPU, opened by one route, and the CPU beside it.
type session struct {
	gpu gpu.Device
	cpu backend.Device
}

func openSession(ctx context.Context, o *options, folder, route string) (*session, error) {
	device, details, err := openDevice(ctx, o, folder, route)
	if err != nil {
		return nil, err
	}
	s := &session{}
	p := device.Properties()
	if s.gpu, err = gpu.New(device, gpu.Options{Managed: o.unified, Integrated: p.Integrated, Serial: o.serial}); err != nil {
		return nil, err
	}
	fmt.Printf("%s, %d processors, %.1f GiB, driver %s\n", p.Name, p.Processors, float64(p.Total)/(1<<30), details)
	s.cpu, err = cpu.New(cpu.Options{})
	return s, err
}

func (s *session) close() {
	// The process ends next, and its results are printed.
	_, _ = s.gpu.Close(), s.cpu.Close()
}

// openDevice also describes the driver.
func openDevice(ctx context.Context, o *options, folder, route string) (driver.Device, string, error) {
	if route == "vulkan" {
		return openVulkan(o)
	}
	d, ptx, err := openDriver(ctx, o, filepath.Join(folder, "kernels"), route)
	if err != nil {
		return nil, "", err
	}
	device, err := d.Open(o.gpu, ptx)
	return device, strconv.Itoa(d.Version()), err
}

func openVulkan(o *options) (driver.Device, string, error) {
	gpus, err := vulkan.List()
	if err != nil {
		return nil, "", err
	}
	if o.gpu < 0 || o.gpu >= len(gpus) {
		return nil, "", fmt.Errorf("there is no GPU %d: Vulkan has %d", o.gpu, len(gpus))
	}
	if g := gpus[o.gpu]; g.Software && !o.small {
		return nil, "", fmt.Errorf("GPU %d is %s, a software driver; choose another with -gpu, or give -small", o.gpu, g.Name)
	}
	device, err := gpus[o.gpu].Open(vulkan.Options{NoMatrices: o.plain})
	if err != nil {
		return nil, "", err
	}
	return device, device.Driver + "; " + device.Arithmetic(), nil
}

func openDriver(ctx context.Context, o *options, kernels, route string) (_ *driver.Driver, ptx []byte, _ error) {
	if route != "library" && (route != "ptx" || o.amdTarget != "") {
		return nil, nil, fmt.Errorf("there is no route %q: there are library, vulkan and, on NVIDIA, ptx", route)
	}
	if o.amdTarget != "" {
		// A library for AMD is tied to its version of ROCm, so it is built on the spot.
		file, err := compile(ctx, o.amdTarget)
		if err != nil {
			return nil, nil, err
		}
		d, err := driver.OpenLibrary(file)
		return d, nil, err
	}
	d, err := driver.OpenCUDA("")
	if err != nil {
		return nil, nil, fmt.Errorf("%w (for an AMD GPU, give -amd and its target; for any, -routes vulkan)", err)
	}
	devices, err := d.Devices()
	if err != nil {
		return nil, nil, err
	}
	if o.gpu < 0 || o.gpu >= len(devices) {
		return nil, nil, fmt.Errorf("there is no GPU %d: the driver sees %d", o.gpu, len(devices))
	}
	file, err := newestFor(devices[o.gpu], kernels, map[string]string{"library": "sm_", "ptx": "compute_"}[route])
	if err != nil {
		return nil, nil, err
	}
	if route == "ptx" {
		ptx, err = os.ReadFile(file)
	} else {
		d, err = driver.OpenLibrary(file)
	}
	return d, ptx, err
}

func newestFor(p driver.Properties, kernels, prefix string) (string, error) {
	for capability := 10*p.Major + p.Minor; capability > 0; capability-- {
		file := filepath.Join(kernels, fmt.Sprint(prefix, capability))
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	return "", fmt.Errorf("%s has nothing for %s%d%d; name that target when packing", kernels, prefix, p.Major, p.Minor)
}

// A runner is a loaded model with one sequence, whose batches pass the engine by.
type runner struct {
	*loader.Model
	pages  []int32
	logits []float32
}

func (s *session) load(ctx context.Context, weights []byte, positions int, gpus ...backend.Device) (*runner, error) {
	header, err := loader.Read(weights, loader.Config{Name: "the model", Context: positions})
	if err != nil {
		return nil, err
	}
	events := loader.Events{Note: func(note string) { fmt.Println(note) }}
	m, err := header.Load(ctx, &loader.Devices{Host: s.cpu, GPUs: startup.Result{Devices: gpus}, Events: events})
	if err != nil {
		return nil, err
	}
	if p := m.Runner.Plan(); len(gpus) > 0 && p.GPULayers() != p.Layers {
		_ = m.Close() // the reason below says more
		return nil, fmt.Errorf("the model is not all on the GPU (%s); try fewer -layers", p.Summary())
	}
	r := &runner{Model: m, logits: make([]float32, m.Graph.Vocab)}
	for page := range backend.PagesFor(positions) {
		r.pages = append(r.pages, int32(page))
	}
	return r, nil
}

// feed runs made-up tokens from a position on, and leaves the last one's logits.
func (r *runner) feed(start, rows int) error {
	b := &backend.Batch{Spans: []backend.Span{{Start: start, Rows: rows, Outputs: 1, Pages: r.pages}}}
	for i := range rows {
		b.Tokens = append(b.Tokens, int32((start+i)*7919%r.Graph.Vocab))
	}
	return r.Runner.Run(b, nil, [][]float32{r.logits})
}
