package cli

import (
	"cmp"
	"context"

	"mkbundle/internal/host"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/startup"
)

// A session is a model that has the process to itself.
type session struct {
	*loader.Model
	devices   *loader.Devices
	cache     *promptCache // nil without --prompt-cache
	announced bool
}

// config reads the files that the flags name, and returns how to load the model.
func (a *app) config(ctx context.Context) (loader.Config, error) {
	c, err := a.options.Config(ctx, a.files())
	c.Name = a.Name
	return c, err
}

// devices returns those that the flags allow, not yet open.
func (a *app) devices() *loader.Devices {
	d := &loader.Devices{
		CPU: a.options.CPU,
		GPU: startup.Request{Options: a.options.GPU, Bundle: a.Members, Version: a.Version, Progress: a.Stderr},
		Events: loader.Events{
			Note: func(note string) { a.notef("note: %s", note) },
			Loading: func(name string) func() {
				a.status.Show("Loading " + name)
				return a.status.Hide
			},
		},
	}
	d.CPU.Threads = cmp.Or(max(d.CPU.Threads, 0), host.Cores())
	return d
}

// open loads the model and confines the process.
func (a *app) open(ctx context.Context, c loader.Config) (*session, error) {
	header, err := loader.Read(a.Model, c)
	if err != nil {
		return nil, err
	}
	s := &session{devices: a.devices()}
	if s.Model, err = header.Load(ctx, s.devices); err != nil {
		_ = s.devices.Close() // A GPU that has failed tends to fail again as it closes.
		return nil, err
	}
	if len(s.devices.GPUs.Devices) > 0 {
		a.announce(s)
	}
	if a.options.Verbose {
		a.describe(s.Model)
	}
	a.confine(&s.devices.GPUs)
	s.cache = a.openPromptCache(s)
	return s, nil
}

// announce says where the model runs, once.
func (a *app) announce(s *session) {
	if !s.announced {
		a.notef("%s: %s", a.Name, s.Runner.Plan().Summary())
	}
	s.announced = true
}

// describe says where the model runs, and in how much memory.
func (a *app) describe(m *loader.Model) {
	a.notef("%s: %s, %d parameters, %s of weights", m.Config.Name, m.Graph.Architecture, m.Graph.Parameters, units.Bytes(m.Graph.Bytes))
	for _, line := range m.Runner.Plan().Explain() {
		a.notef("%s", line)
	}
}

// close saves the prompt cache, stops the engine and frees the devices. Every
// result is out by then, so a failure could change nothing.
func (s *session) close() {
	if s.cache != nil {
		s.cache.save()
	}
	_ = s.Close()
	_ = s.devices.Close()
}
