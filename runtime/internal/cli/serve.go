package cli

import (
	"cmp"
	"context"

	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/server"
)

// serve answers HTTP requests until a signal comes, then finishes those under way.
// Every file is read before the model is opened, which confines the process.
func (a *app) serve(ctx context.Context) error {
	o := &a.options.Server
	config, err := a.config(ctx)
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
	if !o.NoLog {
		log := newLogQueue(a.Stderr, o.JSONLog)
		defer log.close()
		options.Log = newLogger(log, o.JSONLog)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	httpServer := server.New(options)
	served := make(chan error, 1)
	go func() { served <- httpServer.Serve(ctx, listener) }()

	s, err := a.open(ctx, config)
	if err != nil {
		return err
	}
	defer s.close()
	model, err := a.servedModel(s.Model)
	if err != nil {
		return err
	}
	httpServer.Ready(model)
	if !server.IsLoopback(listener) && len(options.Keys) == 0 {
		a.notef("note: anyone who can reach this machine may use the model; --api-key asks for a key")
	}
	a.notef("%s: listening on %s", a.Name, httpServer.URL(listener))
	return <-served
}

func (a *app) servedModel(m *loader.Model) (*server.Model, error) {
	served := &server.Model{
		Name: cmp.Or(a.options.Server.Alias, a.Name), Version: a.Version, Backend: m.Runner.Plan().Backend(),
		Parameters: m.Graph.Parameters, Bytes: m.Graph.Bytes, TrainedContext: m.Graph.TrainedContext,
		Engine: m.Engine, Tokenizer: m.Tokenizer, Grammars: m.Grammars, Chat: m.Chat, ChatError: m.ChatError,
		System: m.Config.System, Defaults: m.Defaults, Format: m.Config.Template.Format, Metadata: m.Metadata,
	}
	for _, gpu := range m.Runner.Plan().Shares[1:] {
		served.GPUBytes += gpu.Bytes.Weights
	}
	if m.Engine.Embeds() {
		// Only /apply-template has a use for the template, so there is nothing to warn of.
		return served, nil
	}
	switch err := a.checkTemplate(m); {
	case err == nil:
	case m.Config.Template.Template != "":
		return nil, err
	default: // Without the model's own template the other routes still work.
		a.notef("note: chat requests will be refused: %v", err)
	}
	// A mistake in the flags' grammar is the operator's, and must not wait for a client.
	if !served.Format.IsZero() {
		if _, err := m.Grammars.Compile(served.Format); err != nil {
			return nil, err
		}
	}
	return served, nil
}
