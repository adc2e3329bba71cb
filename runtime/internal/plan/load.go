package plan

import (
	"context"
	"errors"
	"fmt"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// A GPUError is a failure of one GPU, which the host alone would not have had.
type GPUError struct {
	Name string
	Err  error
}

func (e *GPUError) Error() string { return fmt.Sprintf("%s: %v", e.Name, e.Err) }

func (e *GPUError) Unwrap() error { return e.Err }

// Load plans the program and compiles each device's share. When a device runs out
// of memory, it plans again with a shorter pool or fewer layers there. The devices
// remain the caller's, to close after the runner.
func Load(ctx context.Context, program *op.Program, hostDevice backend.Device, gpus []backend.Device, o Options) (*Runner, error) {
	p, err := newPlanner(program, hostDevice, gpus, o)
	if err != nil {
		return nil, err
	}
	for {
		plan, err := p.plan()
		if err != nil {
			return nil, err
		}
		executables, failed, err := p.compile(ctx, plan)
		switch outOfMemory := errors.Is(err, backend.ErrOutOfMemory); {
		case err == nil:
			return newRunner(plan, program, executables), nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case outOfMemory && p.retreat(plan, failed):
		case failed != host:
			return nil, &GPUError{p.infos[failed].Name, err}
		case outOfMemory:
			return nil, fmt.Errorf("a context of %d tokens needs %s: %w; choose a shorter one with %s",
				plan.Context, units.Bytes(plan.Shares[host].Bytes.Total()), err, o.Names.Of(setting.Context))
		default:
			return nil, err
		}
	}
}

// compile returns an executable for each share that is used, and last the stream's;
// or else the index of the device that failed.
func (p *planner) compile(ctx context.Context, plan *Plan) (executables []backend.Executable, failed int, err error) {
	executables = make([]backend.Executable, len(plan.Shares)+1)
	for i := range executables {
		var part backend.Part
		device := i
		if i < len(plan.Shares) {
			part = plan.Shares[i].Part
		} else if plan.Stream != nil {
			device, part = plan.Stream.Device, plan.Stream.Part
		}
		if len(part.Segments) == 0 {
			continue
		}
		executable, err := p.devices[device].Compile(ctx, part, plan.Limits)
		if err != nil {
			return nil, device, errors.Join(err, closeAll(executables))
		}
		executables[i] = executable
	}
	return executables, 0, nil
}

func closeAll(executables []backend.Executable) error {
	var errs []error
	for i, executable := range executables {
		if executable != nil {
			errs = append(errs, executable.Close())
			executables[i] = nil
		}
	}
	return errors.Join(errs...)
}
