// Package llm runs the language models of a GGUF file or a bundle inside a Go program.
//
// It takes no signals, prints nothing and confines nothing, and it never runs a
// bundle's code. It raises GOMAXPROCS to one more than its threads, if that is lower.
package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"

	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/modelfile"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/server"
	"mkbundle/runtime/internal/startup"
)

// Options adjust how models run. The zero value suits most programs.
type Options struct {
	// Context is how many tokens a model's requests can hold together. Zero is what the
	// bundle says, or else the trained length, as far as memory allows.
	Context int
	// Threads is the number of threads that all the models share. Zero is one for each core.
	Threads int
	// GPU uses the machine's GPUs, where they work. A driver is first tried in a second
	// run of the program, whose main function must therefore begin with runtime.ExitIfProbe.
	GPU bool
}

// Models are the models of one file. They are safe for concurrent use.
//
// Where a method takes the name of a model, the empty name means the first that can do
// the work, and so does an unknown name if only one can.
type Models struct {
	file     *modelfile.File
	registry *registry.Registry

	mutex  sync.Mutex
	closed bool
	calls  sync.WaitGroup // that may read the file
	close  func() error
}

var errClosed = errors.New("the models are closed")

// Open maps a GGUF file or a bundle, which must not be written to until Close. A bundle's
// system prompt, template and settings apply. A lone model is loaded at once, and each
// of several on its first use. ctx bounds only the opening.
func Open(ctx context.Context, path string, o Options) (*Models, error) {
	file, err := modelfile.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Models{file: file}
	if m.registry, err = newRegistry(ctx, file, o); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	m.close = sync.OnceValue(m.shutDown)
	if len(m.registry.Entries()) == 1 {
		if err := m.use(ctx, "", registry.Any, func(*loader.Model) error { return nil }); err != nil {
			return nil, errors.Join(err, m.Close())
		}
	}
	return m, nil
}

func newRegistry(ctx context.Context, file *modelfile.File, o Options) (*registry.Registry, error) {
	// A bundle's arguments are flags, and apply as they do to its server.
	asServer, err := flags.Parse(nil, nil, []string{"--server"})
	if err != nil {
		return nil, err
	}
	entries, err := file.Entries(ctx, asServer.ForForeignFile(), flags.Files{})
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		e.Config.Context, e.Config.Placement.Names = cmp.Or(o.Context, e.Config.Context), nil
	}
	devices := &loader.Devices{CPU: cpu.Options{Threads: o.Threads}}
	if o.GPU {
		devices.GPU = startup.Request{Options: startup.Defaults(), Version: version()}
	}
	return registry.New(ctx, entries, devices, registry.Options{})
}

// version returns that of this module in the running program.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "mkbundle" && module.Replace != nil && module.Replace.Sum != "" {
				return module.Replace.Version
			}
		}
	}
	return "devel"
}

// Names lists the models, in the order of the file.
func (m *Models) Names() []string { return registry.Names(m.registry.Entries()) }

// Handler serves the HTTP APIs of a bundle's server, without its web page. It asks for
// no key and takes any Host header, and refuses web pages of other origins.
func (m *Models) Handler() http.Handler {
	s := server.New(server.Options{NoPage: true})
	s.Ready(m.registry, version())
	routes := s.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !m.enter() {
			http.Error(w, errClosed.Error(), http.StatusServiceUnavailable)
			return
		}
		defer m.calls.Done()
		routes.ServeHTTP(w, r)
	})
}

// Close ends the calls under way with an error, waits for them to return, and frees
// the models. So it must not be called from inside a loop over one of their replies.
func (m *Models) Close() error { return m.close() }

func (m *Models) shutDown() error {
	m.mutex.Lock()
	m.closed = true
	m.mutex.Unlock()
	err := m.registry.Close()
	m.calls.Wait()
	return errors.Join(err, m.file.Close())
}

// enter counts a call, unless the models are closed.
func (m *Models) enter() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.closed {
		m.calls.Add(1)
	}
	return !m.closed
}

// use does some work with the model that a name means, which stays loaded meanwhile.
func (m *Models) use(ctx context.Context, name string, kind registry.Kind, work func(*loader.Model) error) error {
	if !m.enter() {
		return errClosed
	}
	defer m.calls.Done()
	e, err := registry.Choose(m.registry.Entries(), name, kind)
	if err != nil {
		return err
	}
	if kind != registry.Any && e.Card().Kind != kind {
		return fmt.Errorf("%s is a model for %s, not %s", e.Name(), e.Card().Kind, kind)
	}
	model, release, err := m.registry.Acquire(ctx, e)
	if err != nil {
		return err
	}
	defer release()
	return work(model)
}
