// Package server serves a model over HTTP, with llama.cpp's routes and shapes.
//
// Each API dialect is one file that reads a body into a job and words the job's
// tokens and result. What they share, from sampling fields to streaming, is here once.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tokenizer"
)

// The limits on clients, which docs/server.md states.
const (
	maxBodyBytes   = 8 << 20
	largeBodyBytes = 256 << 10
	maxHeaderBytes = 64 << 10
	readTimeout    = time.Minute // for a whole request
	writeTimeout   = time.Minute // for a response, or one event of a stream
	idleTimeout    = 2 * time.Minute
	drainTimeout   = 30 * time.Second
)

// Options configure a server.
type Options struct {
	// AllowedHosts are names, besides loopback's, that a Host header may have.
	// AllowedOrigins are the web pages that may call the server. "*" is any.
	AllowedHosts, AllowedOrigins []string
	// Log gets a line for each failure that is not the client's fault. It may be nil.
	Log io.Writer
}

// A Model is what a server serves.
type Model struct {
	Name    string
	Backend string // what it runs on, for /health
	Version string // of the runtime

	Parameters, Bytes int64
	TrainedContext    int

	Engine    *engine.Engine
	Tokenizer *tokenizer.Tokenizer
	// Chat is nil if the model's template is unusable, and ChatError says why.
	Chat      *chat.Formatter
	ChatError error
	// Defaults holds the settings that a request leaves out.
	Defaults engine.Request
}

// A Server answers 503 until it is given a model.
type Server struct {
	options Options
	log     *log.Logger
	model   atomic.Pointer[Model]
	// large is held while a large body is parsed and tokenized, which can take
	// seconds and many times its size in memory.
	large chan struct{}
}

// New returns a server without a model.
func New(o Options) *Server {
	if o.Log == nil {
		o.Log = io.Discard
	}
	return &Server{options: o, log: log.New(o.Log, "server: ", 0), large: make(chan struct{}, 1)}
}

// Ready starts serving the model. It may be called while Serve runs.
func (s *Server) Ready(m *Model) { s.model.Store(m) }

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

// Serve answers requests until ctx ends. Then it closes the listener, gives the
// requests under way some time to finish, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	address, isTCP := listener.Addr().(*net.TCPAddr)
	guard := guard{Options: s.options, loopback: !isTCP || address.IP.IsLoopback()}
	server := &http.Server{
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handle(&guard, w, r) }),
		ReadTimeout:    readTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.log,
	}
	defer server.Close()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		s.log.Printf("dropped the requests that were still running after %v", drainTimeout)
	}
	return nil
}
