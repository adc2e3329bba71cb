package cli

import (
	"cmp"
	"context"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/server"
)

// serve answers HTTP requests until a signal comes, then finishes those under way.
// Every file is read before the model is opened, which confines the process.
func (a *app) serve(ctx context.Context) error {
	o := &a.options.server
	template, err := a.options.template.read(ctx, a.files())
	if err != nil {
		return err
	}
	options, err := a.serverOptions(ctx)
	if err != nil {
		return err
	}
	// Binding comes first, so that a port in use fails before a long load does.
	listener, err := server.Listen(o.host, o.port)
	if err != nil {
		return err
	}
	if !o.noLog {
		log := newLogQueue(a.Stderr, o.jsonLog)
		defer log.close()
		options.Log = newLogger(log, o.jsonLog)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	httpServer := server.New(options)
	served := make(chan error, 1)
	go func() { served <- httpServer.Serve(ctx, listener) }()

	s, err := a.open(ctx, plan.Options{Spans: cmp.Or(max(o.parallel, 0), defaultParallel)})
	if err != nil {
		return err
	}
	defer s.close()
	model, err := a.servedModel(s, template)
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

func (a *app) servedModel(s *session, template chat.Options) (*server.Model, error) {
	m := &server.Model{
		Name: cmp.Or(a.options.server.alias, a.Name), Version: a.Version, Backend: s.runner.Plan().Backend(),
		Parameters: s.model.Parameters, Bytes: s.model.Bytes, TrainedContext: s.model.TrainedContext,
		Engine: s.engine, Tokenizer: s.tokenizer,
		System: a.options.system, Defaults: s.request, Format: template.Format,
	}
	if s.engine.Embeds() {
		// Only /apply-template has a use for the template, so there is nothing to warn of.
		m.Chat, m.ChatError = chat.New(s.metadata, s.tokenizer, template)
		return m, nil
	}
	m.Chat, m.ChatError = a.formatter(s, template)
	switch {
	case m.ChatError == nil:
		m.Grammars = m.Chat.Vocabulary()
	case template.Template != "":
		return nil, m.ChatError
	default: // Without the model's own template the other routes still work.
		a.notef("note: chat requests will be refused: %v", m.ChatError)
		m.Grammars = grammar.NewVocabulary(s.tokenizer)
	}
	// A mistake in the flags' grammar is the operator's, and must not wait for a client.
	if !m.Format.IsZero() {
		if _, err := m.Grammars.Compile(m.Format); err != nil {
			return nil, err
		}
	}
	return m, nil
}
