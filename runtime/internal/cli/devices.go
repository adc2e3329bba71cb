package cli

import (
	"context"
	"errors"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
)

// Backends open the devices that a model can run on.
type Backends struct {
	// Host opens the CPU, with that many threads.
	Host func(threads int) (backend.Device, error)
}

// A placed is a model compiled for its devices.
type placed struct {
	*plan.Runner
	host backend.Device
}

// place chooses devices and compiles the model for them. It is the only place
// that does, for every mode.
func (a *app) place(ctx context.Context, m *model.Model, threads int, o plan.Options) (*placed, error) {
	host, err := a.Backends.Host(threads)
	if err != nil {
		return nil, err
	}
	runner, err := plan.Load(ctx, m.Program, host, nil, o)
	if err != nil {
		return nil, errors.Join(err, host.Close())
	}
	return &placed{runner, host}, nil
}

// Close frees the compiled model, then its devices.
func (p *placed) Close() error {
	return errors.Join(p.Runner.Close(), p.host.Close())
}
