package cli

import (
	"context"
	"slices"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/startup"
)

// A session is a model that has the process to itself.
type session struct {
	*loader.Model
	entry *registry.Entry
	// entries are all the models, which a chat can change between.
	entries   []*registry.Entry
	devices   *loader.Devices
	cache     *promptCache // nil without --prompt-cache
	announced bool
}

// devices returns those that the flags allow, not yet open.
func (a *app) devices() *loader.Devices {
	d := &loader.Devices{
		CPU: a.options.CPU,
		GPU: startup.Request{Options: a.options.GPU, Bundle: a.Members, Version: a.Version, Progress: a.Stderr},
		Events: loader.Events{
			Note: a.note,
			Loading: func(name string) func() {
				a.status.Show("Loading " + name)
				return a.status.Hide
			},
		},
	}
	d.CPU.Threads = max(d.CPU.Threads, 0) // llama.cpp's -1 leaves the choice open too.
	return d
}

// open loads the model that suits the mode, and confines the process.
func (a *app) open(ctx context.Context) (*session, error) {
	entries, err := a.entries(ctx)
	if err != nil {
		return nil, err
	}
	e, err := a.choose(entries)
	if err != nil {
		return nil, err
	}
	s := &session{entries: entries, devices: a.devices()}
	// A confined process can build no kernels, so /model needs those of all models now.
	if len(entries) > 1 && a.options.Mode() == flags.ModeChat && a.options.GPU.MayLoadDriver(false) {
		err = openFor(ctx, s.devices, e, s.generators())
	}
	if err == nil {
		err = a.load(ctx, s, e)
	}
	if err != nil {
		_ = s.devices.Close() // A GPU that has failed tends to fail again as it closes.
		return nil, err
	}
	a.confine(&s.devices.GPUs)
	s.cache = a.openPromptCache(s)
	return s, nil
}

// generators returns the models that can chat.
func (s *session) generators() []*registry.Entry {
	return slices.DeleteFunc(slices.Clone(s.entries), func(e *registry.Entry) bool {
		if e != s.entry {
			defer e.Rest()
		}
		return e.Card().Kind != registry.Generate
	})
}

// openFor opens the devices for a model, and for those of the others that can be read.
func openFor(ctx context.Context, devices *loader.Devices, first *registry.Entry, others []*registry.Entry) error {
	h, err := first.Header()
	if err != nil {
		return err
	}
	headers := []*loader.Header{h}
	for _, e := range others {
		if h, err := e.Header(); err == nil && e != first {
			headers = append(headers, h)
			defer e.Rest()
		}
	}
	return devices.Open(ctx, headers...)
}

// load makes a model the session's.
func (a *app) load(ctx context.Context, s *session, e *registry.Entry) error {
	header, err := e.Header()
	if err != nil {
		return err
	}
	if s.Model, err = header.Load(ctx, s.devices); err != nil {
		return err
	}
	s.entry, s.announced = e, false
	if len(s.devices.GPUs.Devices) > 0 {
		a.announce(s)
	}
	if a.options.Verbose {
		a.describe(s.Model)
	}
	return nil
}

// unload saves the prompt cache, which is the first model's, and frees the model. Its
// results are out by then, so a failure could change nothing.
func (s *session) unload() {
	if s.cache != nil {
		s.cache.save()
	}
	if s.Model != nil {
		_ = s.Close()
	}
	s.cache, s.Model = nil, nil
}

// announce says where the model runs, once.
func (a *app) announce(s *session) {
	if !s.announced {
		a.notef("%s: %s", s.Config.Name, s.Runner.Plan().Summary())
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

func (s *session) close() {
	s.unload()
	_ = s.devices.Close()
}
