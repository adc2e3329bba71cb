package cli

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/server"
)

// serve answers HTTP requests until a signal comes, then finishes those under way.
// Every file is read or mapped before the process confines itself.
func (a *app) serve(ctx context.Context) error {
	o := &a.options.Server
	entries, err := a.served(ctx)
	if err != nil {
		return err
	}
	options, err := o.Read(ctx, a.files())
	if err != nil {
		return err
	}
	// Binding comes first, so that a port in use fails before a long load does.
	listener, err := server.Listen(o.Host, o.Port)
	if err != nil {
		return err
	}
	options.Log = slog.New(slog.DiscardHandler)
	if !o.NoLog {
		log := newLogQueue(a.Stderr, o.JSONLog)
		defer log.close()
		options.Log = newLogger(log, o.JSONLog)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	host.LimitGarbage(server.HeapBytes)
	httpServer := server.New(options)
	served := make(chan error, 1)
	go func() { served <- httpServer.Serve(ctx, listener) }()

	models, err := a.openRegistry(ctx, entries, options.Log)
	if err != nil {
		return err
	}
	defer models.Close()
	httpServer.Ready(models, a.Version)
	if !server.IsLoopback(listener) && len(options.Keys) == 0 {
		a.notef("note: anyone who can reach this machine may use the model; --api-key asks for a key")
	}
	name := entries[0].Name()
	if len(entries) > 1 {
		name = fmt.Sprintf("%d models", len(entries))
	}
	a.notef("%s: listening on %s", name, httpServer.URL(listener))
	return <-served
}

// openRegistry opens the devices for all the models, and confines the process. Unless a
// folder is served it loads the first model before that, and its failure ends the run.
func (a *app) openRegistry(ctx context.Context, entries []*registry.Entry, log *slog.Logger) (*registry.Registry, error) {
	// Once requests are served, notes go through the log, which never waits for its reader.
	var serving atomic.Bool
	devices := a.devices()
	note := func(text string) {
		if serving.Load() {
			log.Warn(text)
		} else {
			a.note(text)
		}
	}
	devices.Events = loader.Events{Note: note}
	options := a.options.Models.Registry()
	options.Log, options.Vet = log, func(m *loader.Model) error { return vetForServer(m, note) }
	models, err := registry.New(ctx, entries, devices, options)
	if err != nil {
		return nil, err
	}
	preloads := a.options.Models.Folder == ""
	for i, e := range entries {
		if err := e.Card().Err; err != nil && (i > 0 || !preloads) {
			a.notef("note: cannot serve %v", err)
		}
	}
	if preloads {
		err = a.loadFirst(ctx, models, devices)
	} else {
		entries[0].Rest()
	}
	if err != nil {
		_ = models.Close() // A GPU that has failed tends to fail again as it closes.
		return nil, err
	}
	a.confine(&devices.GPUs)
	serving.Store(true)
	return models, nil
}

func (a *app) loadFirst(ctx context.Context, models *registry.Registry, devices *loader.Devices) error {
	first := models.Entries()[0]
	a.status.Show("Loading " + first.Name())
	defer a.status.Hide()
	m, release, err := models.Acquire(ctx, first)
	if err != nil {
		return err
	}
	defer release()
	if len(devices.GPUs.Devices) > 0 {
		a.notef("%s: %s", first.Name(), m.Runner.Plan().Summary())
	}
	if a.options.Verbose {
		a.describe(m)
	}
	return nil
}

// vetForServer finds the operator's mistakes, which must not wait for a client.
func vetForServer(m *loader.Model, note func(string)) error {
	if m.Engine.Embeds() {
		return nil // Only /apply-template has a use for the template.
	}
	switch err := checkTemplate(m, note); {
	case err == nil:
	case m.Config.Template.Template != "":
		return err
	default: // Without the model's own template the other routes still work.
		note("chat requests will be refused: " + err.Error())
	}
	if format := m.Config.Template.Format; !format.IsZero() {
		_, err := m.Grammars.Compile(format)
		return err
	}
	return nil
}
