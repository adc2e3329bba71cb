package cli

import (
	"cmp"
	"context"
	"errors"

	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/server"
)

const (
	defaultParallel = 8
	maxParallel     = 256
)

type serverOptions struct {
	host, alias    string
	port, parallel int
	hosts, origins []string
}

func (o *serverOptions) define(g *flagGroup) {
	o.host = "127.0.0.1"
	g.Func(g.spelled("--host"), "listen on `ADDRESS`; 0.0.0.0 is every interface (default: "+o.host+")", o.setHost)
	g.integer(&o.port, "--port", 8080, 0, 65535, "listen on port `N`; 0 picks a free one")
	g.integer(&o.parallel, "-np --parallel", defaultParallel, -1, maxParallel, "run at most `N` requests at once")
	g.StringVar(&o.alias, g.spelled("-a --alias"), "", "call the model `NAME` in answers")
	g.StringSliceVar(&o.origins, g.spelled("--cors-origins"), nil, "let web pages from the origins in `LIST` call the server; * allows all")
	g.StringSliceVar(&o.hosts, g.spelled("--allowed-hosts"), nil, "also answer to the host names in `LIST`; * allows all")
}

func (o *serverOptions) setHost(host string) error {
	// An empty host means every interface, which an unset variable must not bring about.
	if host == "" {
		return errors.New("want an address, such as 127.0.0.1, or 0.0.0.0 for every interface")
	}
	o.host = host
	return nil
}

// serve answers HTTP requests until a signal comes, then finishes those under way.
func (a *app) serve(ctx context.Context) error {
	o := &a.options.server
	template, err := a.options.template.read(ctx, a.Stdin)
	if err != nil {
		return err
	}
	// Binding comes first, so that a port in use fails before a long load does.
	listener, err := server.Listen(o.host, o.port)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	httpServer := server.New(server.Options{AllowedHosts: o.hosts, AllowedOrigins: o.origins, Log: a.Stderr})
	served := make(chan error, 1)
	go func() { served <- httpServer.Serve(ctx, listener) }()

	parallel := o.parallel
	if parallel <= 0 {
		parallel = defaultParallel
	}
	s, err := a.open(ctx, plan.Options{Spans: parallel})
	if err != nil {
		return err
	}
	defer s.close()
	// Without the model's own template the other routes still work.
	formatter, chatErr := a.formatter(s, template)
	if chatErr != nil && template.Template != "" {
		return chatErr
	}
	if chatErr != nil {
		a.notef("note: chat requests will be refused: %v", chatErr)
	}
	httpServer.Ready(&server.Model{
		Name: cmp.Or(o.alias, a.Name), Version: a.Version, Backend: s.runner.Plan().Backend(),
		Parameters: s.model.Parameters, Bytes: s.model.Bytes, TrainedContext: s.model.TrainedContext,
		Engine: s.engine, Tokenizer: s.tokenizer, Chat: formatter, ChatError: chatErr, Defaults: s.request,
	})
	a.notef("%s: listening on http://%s", a.Name, listener.Addr())
	return <-served
}
