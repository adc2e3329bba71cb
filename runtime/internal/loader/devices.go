package loader

import (
	"context"
	"errors"
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/setting"
	"mkbundle/runtime/internal/startup"
)

// Devices are what models run on. The models on them share the CPU's workers.
type Devices struct {
	CPU cpu.Options
	// GPU asks for GPUs. Its backend and weight types are filled in here. The zero value asks for none.
	GPU    startup.Request
	Events Events

	// Host and GPUs are set by Open.
	Host backend.Device
	GPUs startup.Result
	// lone is set if they were opened for one model.
	lone bool
}

// Events tell of a load as it goes. Each may be nil.
type Events struct {
	// Note gets a sentence about something that the user may not expect.
	Note func(string)
	// Loading is called as a model's weights start to go to the devices, and its result when they are there.
	Loading func(name string) (done func())
}

func (e Events) notef(format string, args ...any) {
	if e.Note != nil {
		e.Note(fmt.Sprintf(format, args...))
	}
}

// Open opens the CPU, and the GPUs with kernels for these models. If the GPUs
// that were insisted on are not to be had, the rest is open in spite of the error.
func (d *Devices) Open(ctx context.Context, models ...*Header) (err error) {
	if d.Host, err = cpu.New(d.CPU); err != nil {
		return err
	}
	d.lone = len(models) == 1
	return d.openGPUs(ctx, models)
}

// Backend names the backend of the first GPU, or else the host's.
func (d *Devices) Backend() string {
	if len(d.GPUs.Devices) > 0 {
		return d.GPUs.Devices[0].Info().Backend
	}
	return d.Host.Info().Backend
}

// Close closes the devices, after the models on them have been closed.
func (d *Devices) Close() error {
	if d.Host == nil {
		return nil
	}
	err := errors.Join(d.GPUs.Close(), d.Host.Close())
	d.Host = nil
	return err
}

// compile places a model, on the host alone if a GPU fails and the user allows it.
func (d *Devices) compile(ctx context.Context, h *Header) (*plan.Runner, error) {
	if d.Host == nil {
		if err := d.Open(ctx, h); err != nil {
			return nil, err
		}
	}
	if d.Events.Loading != nil {
		defer d.Events.Loading(h.Config.Name)()
	}
	host, gpus := d.within(h.room())
	runner, err := plan.Load(ctx, h.Graph.Program, host, gpus, h.shape)
	if _, failed := errors.AsType[*plan.GPUError](err); failed && !d.GPU.Insists() {
		d.Events.notef("cannot use %v; using the CPU", err)
		if d.lone {
			_ = d.GPUs.Close() // A GPU that has failed tends to fail again as it closes.
		}
		runner, err = plan.Load(ctx, h.Graph.Program, host, nil, h.shape)
	}
	if err == nil && d.GPU.Insists() && !runner.Plan().UsesGPU() {
		_ = runner.Close() // the reason below says more
		return nil, fmt.Errorf("%s %s: the GPU can hold no part of the model; free its memory, try %s on, or leave the flag out",
			d.GPU.Names.Of(setting.GPU), d.GPU.GPU, d.GPU.Names.Of(setting.UMA))
	}
	return runner, err
}
