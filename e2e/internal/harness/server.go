package harness

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"
)

// A Server is a bundle that is ready for requests.
type Server struct {
	*Process
	// URL is the address without a path, as in "http://127.0.0.1:40123".
	URL string
}

// JSON is the body of a request.
type JSON = map[string]any

// client ignores the proxy variables, since it only talks to loopback.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Minute}

// Serve starts a bundle as a server on a free loopback port.
func Serve(t testing.TB, bundle string, args ...string) *Server {
	t.Helper()
	return Command{Path: bundle, Args: args}.Serve(t)
}

// Serve starts the command as a server on a free loopback port.
func (c Command) Serve(t testing.TB) *Server {
	t.Helper()
	c.Args = append(slices.Clone(c.Args), "--server", "--port", "0")
	return c.Start(t).Listening(t)
}

// Listening waits until a process that was started as a server is ready.
func (p *Process) Listening(t testing.TB) *Server {
	t.Helper()
	return &Server{p, p.Await(t, &p.Stderr, `listening on (http://127\.0\.0\.1:\d+)\s`)[1]}
}

// Request sends body as a POST, or a GET if it is nil. The caller closes the response.
func (s *Server) Request(t testing.TB, path string, body JSON) *http.Response {
	t.Helper()
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			t.Fatal(err)
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		t.Fatalf("%v; the server wrote:\n%s", err, s.Stderr.String())
	}
	return response
}

// Fetch is Request, and returns the status and the whole body.
func (s *Server) Fetch(t testing.TB, path string, body JSON) (int, string) {
	t.Helper()
	response := s.Request(t, path, body)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

// Call is Fetch for a request that must succeed. It decodes the answer into reply.
func (s *Server) Call(t testing.TB, path string, body JSON, reply any) {
	t.Helper()
	status, data := s.Fetch(t, path, body)
	if status != http.StatusOK {
		t.Fatalf("%s: status %d: %s", path, status, data)
	}
	Decode(t, data, reply)
}

// Decode reads text that must be exactly one JSON value.
func Decode(t testing.TB, text string, value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
}
