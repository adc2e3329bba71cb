package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/startup"
)

// Backends open the devices that a model can run on.
type Backends struct {
	Host func(HostOptions) (backend.Device, error)
	GPU  startup.Backend
}

// HostOptions configure the CPU.
type HostOptions struct {
	Threads int
	// Kernels names an instruction set, or is empty for the best.
	Kernels string
	// Observer, unless nil, is told the time of each group of ops.
	Observer func(ops string, elapsed time.Duration)
}

func (o *options) defineGPU(g *flagGroup) {
	o.gpu = startup.Defaults()
	o.gpu.Names = settingFlags
	g.Var((*vendorValue)(&o.gpu.GPU), g.spelled("--gpu"), "use the GPUs of `VENDOR` nvidia or amd, or fail; also auto and disable")
	g.Var((*layersValue)(&o.gpu.Layers), g.spelled("-ngl --gpu-layers --n-gpu-layers"), "put at most `N` layers on GPUs; also all or auto, which leaves some memory free")
	g.BoolVar(&o.gpu.HostCache, g.spelled("-nkvo --no-kv-offload"), false, "keep the KV cache and attention on the CPU")
	g.integer(&o.gpu.HostExperts, "-ncmoe --n-cpu-moe", 0, 0, unbounded, "keep the experts of the first `N` layers on the CPU")
	g.BoolVar(&o.hostExperts, g.spelled("-cmoe --cpu-moe"), false, "keep all experts on the CPU")
	g.BoolVar(&o.gpu.NoStreaming, g.spelled("--no-op-offload"), false, "never stream the CPU's weights through a GPU to read a prompt")
	g.integer(&o.gpu.MainGPU, "-mg --main-gpu", 0, 0, unbounded, "fill GPU number `N` first")
	g.Var((*splitValue)(&o.gpu.Split), g.spelled("-ts --tensor-split"), "divide the layers among GPUs in the proportions `A,B`")
	g.Var((*switchValue)(&o.gpu.UMA), g.spelled("--uma"), "turn unified memory to `MODE` on, off, or auto for integrated GPUs only")
	g.BoolVar(&o.gpu.Recompile, g.spelled("--recompile"), false, "compile and test the GPU kernels again")
	g.BoolVar(&o.gpu.NoCompile, g.spelled("--nocompile"), false, "start no compiler; use cached kernels or the bundle's PTX")
	g.StringVar(&o.gpu.CacheDir, g.spelled("--cache-dir"), "", "keep compiled kernels under `FOLDER` (default: mkbundle in the user's cache folder)")
	g.Var((*timeoutValue)(&o.gpu.CompileTimeout), g.spelled("--compile-timeout"), "give up on a compiler after `TIME`")
	g.Var((*timeoutValue)(&o.gpu.ProbeTimeout), g.spelled("--gpu-timeout"), "give up on a driver's start and self-test after `TIME`")
}

type timeoutValue time.Duration

func (v *timeoutValue) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("want a time such as 90s or 10m")
	}
	*v = timeoutValue(d)
	return nil
}

func (v *timeoutValue) String() string { return time.Duration(*v).String() }

func (*timeoutValue) Type() string { return "TIME" }

// A placed is a model compiled for its devices.
type placed struct {
	*plan.Runner
	host      backend.Device
	gpus      *startup.Result
	announced bool
}

// gpuRequest asks for the GPUs that the flags allow.
func (a *app) gpuRequest(m *model.Model) startup.Request {
	return startup.Request{
		Options: a.options.gpu, Backend: a.Backends.GPU, Types: startup.WeightTypes(m.Program), Program: m.Program,
		Bundle: a.Members, Version: a.Version, Progress: a.Stderr,
	}
}

// place chooses devices and compiles the model for them. It is the only place
// that does, for every mode.
func (a *app) place(ctx context.Context, m *model.Model, threads int, o plan.Options) (*placed, error) {
	gpus, err := startup.Open(ctx, a.gpuRequest(m))
	if err != nil {
		return nil, err
	}
	for _, note := range gpus.Notes {
		a.notef("note: %s", note)
	}
	p := &placed{gpus: gpus}
	if p.host, err = a.Backends.Host(HostOptions{threads, a.options.kernels, a.options.bench.profile.observer()}); err != nil {
		return nil, errors.Join(err, gpus.Close())
	}
	if o.Placement = a.options.gpu.Placement; a.options.hostExperts {
		o.HostExperts = unbounded
	}
	if err := a.load(ctx, m, p, o); err != nil {
		// A GPU that has failed tends to fail again as it closes.
		_ = p.Close()
		return nil, err
	}
	if len(gpus.Devices) > 0 {
		a.announce(p)
	}
	return p, nil
}

// announce says where the model runs, once.
func (a *app) announce(p *placed) {
	if !p.announced {
		a.notef("%s: %s", a.Name, p.Plan().Summary())
	}
	p.announced = true
}

// load gives p its runner, on the host alone if a GPU fails and the user allows it.
func (a *app) load(ctx context.Context, m *model.Model, p *placed, o plan.Options) (err error) {
	a.status.Show("Loading " + a.Name)
	defer a.status.Hide()
	wishes := &a.options.gpu
	p.Runner, err = plan.Load(ctx, m.Program, p.host, p.gpus.Devices, o)
	if _, failed := errors.AsType[*plan.GPUError](err); failed && !wishes.Insists() {
		a.notef("note: cannot use %v; using the CPU", err)
		_ = p.gpus.Close()
		p.Runner, err = plan.Load(ctx, m.Program, p.host, nil, o)
	}
	if err == nil && wishes.Insists() && !p.Plan().UsesGPU() {
		return fmt.Errorf("--gpu %s: the GPU can hold no part of the model; free its memory, try --uma on, or leave the flag out", wishes.GPU)
	}
	return err
}

// Close frees the compiled model, then its devices.
func (p *placed) Close() error {
	var err error
	if p.Runner != nil {
		err = p.Runner.Close()
	}
	return errors.Join(err, p.gpus.Close(), p.host.Close())
}
