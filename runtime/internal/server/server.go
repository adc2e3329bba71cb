// Package server serves models over HTTP, in the dialects of OpenAI, Anthropic
// and llama.cpp.
//
// Each dialect is a file that reads a body into a job and words the job's
// replies. What they share, from sampling fields to streaming, is here once.
// A server opens no file and no connection, so the process can be confined.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"mkbundle/runtime/internal/registry"
)

// The limits on clients, which docs/server.md states.
const (
	// DefaultTimeout is the default of Options.Timeout.
	DefaultTimeout = time.Minute

	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	drainTimeout   = 30 * time.Second
	// farewellTimeout is how long the requests that outlast a drain get to say so.
	farewellTimeout = time.Second
)

// Options configure a server.
type Options struct {
	// AllowedHosts are names, besides loopback's, that a Host header may have.
	// AllowedOrigins are the web pages that may call the server. "*" is any.
	AllowedHosts, AllowedOrigins []string
	// Keys, if there are any, are the API keys of which a request needs one.
	Keys []string
	// Certificate, if not nil, makes the server speak TLS.
	Certificate *tls.Certificate
	// Prefix, such as "/llm", goes before every path.
	Prefix string
	// NoPage leaves out the web page.
	NoPage bool
	// Timeout is how long a client may take to send a request, and to read an
	// answer or one event of a stream.
	Timeout time.Duration
	// Log gets a record for each request, never with any of its text. It may be nil.
	Log *slog.Logger
}

// A Server answers 503 until it is given its models.
type Server struct {
	options     Options
	routes      map[string]route
	keys        keyring
	intake      *intake
	metrics     *metrics
	catalog     atomic.Pointer[catalog]
	connections int
	drain       time.Duration
}

// New returns a server without models.
func New(o Options) *Server {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	s := &Server{options: o, keys: newKeyring(o.Keys), intake: newIntake(), metrics: newMetrics(), connections: maxConnections, drain: drainTimeout}
	s.metrics.watchBudget(&s.intake.budget)
	s.routes = s.listRoutes()
	return s
}

// Ready starts serving the models. It may be called once, also while Serve runs.
func (s *Server) Ready(models *registry.Registry, version string) {
	s.open(registered{models, version})
}

func (s *Server) open(models catalog) {
	s.metrics.watch(models)
	s.catalog.Store(&models)
}

// models returns the catalog of a server that is ready.
func (s *Server) models() catalog { return *s.catalog.Load() }

// Handler serves the routes for a server that is somebody else's, and may go by any name.
func (s *Server) Handler() http.Handler { return s.handler(false) }

func (s *Server) handler(loopback bool) http.Handler {
	guard := guard{Options: s.options, loopback: loopback}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handle(&guard, w, r) })
}

// Listen opens the server's port, or any free one for port zero.
func Listen(host string, port int) (net.Listener, error) {
	address := net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
	listener, err := net.Listen("tcp", address)
	if err == nil {
		return listener, nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err) // the outer layers repeat the address
	}
	return nil, fmt.Errorf("cannot listen on %s: %w; choose another --port or --host", address, err)
}

// IsLoopback reports whether only this machine can reach a listener.
func IsLoopback(listener net.Listener) bool {
	address, isTCP := listener.Addr().(*net.TCPAddr)
	return !isTCP || address.IP.IsLoopback()
}

// URL returns the address that the routes' paths go after.
func (s *Server) URL(listener net.Listener) string {
	scheme := "http://"
	if s.options.Certificate != nil {
		scheme = "https://"
	}
	return scheme + listener.Addr().String() + s.options.Prefix
}

var errShuttingDown = refuse(http.StatusServiceUnavailable, "the server is shutting down")

// Serve answers requests until ctx ends. Then it closes the listener, gives the
// requests under way some time to finish, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	requests, endRequests := context.WithCancelCause(context.Background())
	defer endRequests(nil)
	capped := capConnections(listener, s.connections)
	listener = capped
	server := &http.Server{
		Handler:           s.handler(IsLoopback(listener)),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       withConnection,
		ConnState:         capped.track,
		ReadHeaderTimeout: min(headerTimeout, s.options.Timeout),
		ReadTimeout:       s.options.Timeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.options.Log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	if certificate := s.options.Certificate; certificate != nil {
		// HTTP/2 is not offered: it would reset a stream that is merely waiting
		// when the deadline of its last write passes.
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}})
	}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	if !shutDown(server, s.drain) {
		s.options.Log.Warn("ending the requests that are still running", "after", s.drain)
		endRequests(errShuttingDown)
		shutDown(server, farewellTimeout)
	}
	return nil
}

// shutDown reports whether every request ended in time.
func shutDown(server *http.Server, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return server.Shutdown(ctx) == nil
}
