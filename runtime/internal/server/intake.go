package server

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
)

const (
	maxBodyBytes   = 8 << 20
	largeBodyBytes = 256 << 10
	// maxValues bounds a body's objects, arrays and strings, which take some valueBytes each once decoded.
	maxValues, valueBytes = 1 << 19, 96
	maxHeaderFields       = 256
)

var (
	errBodyTooDense  = refuse(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %d objects, arrays and strings", maxValues)
	errTooManyFields = refuse(http.StatusRequestHeaderFieldsTooLarge, "the request is over the limit of %d header fields", maxHeaderFields)
)

func bodyTooLarge(limit int) error {
	return refuse(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %d MiB", limit>>20)
}

// An intake reads bodies, and bounds the memory that requests take together.
type intake struct {
	budget budget
	// Preparing a request, which is parsing, rendering, tokenizing and compiling, can take
	// seconds and many times its size in memory. So few are prepared at once, and in three
	// lanes, so that a simple request never waits for a costly one.
	large, constrained, simple lane
}

// A lane has a place for each request that may be prepared in it.
type lane chan struct{}

func newIntake() *intake {
	return &intake{large: make(lane, 1), constrained: make(lane, 2), simple: make(lane, 4)}
}

// enter waits for a place, which out.prepared gives back.
func (l lane) enter(out *response) error {
	select {
	case l <- struct{}{}:
		out.prepared = sync.OnceFunc(func() { <-l })
		return nil
	case <-out.ctx.Done():
		return out.ctx.Err()
	}
}

// withBody reads a request's body, and keeps the request's account open until answer returns.
func (in *intake) withBody(out *response, limit int, answer func(*object) error) error {
	out.account = &account{budget: &in.budget}
	defer func() {
		out.prepared()
		out.account.close()
		out.account = nil
	}()
	body, err := in.read(out, limit)
	if err != nil {
		return err
	}
	defer out.watchClient()()
	return answer(body)
}

var (
	// schemaFields hold a schema for the reply, which a request keeps only as text.
	schemaFields = []string{"json_schema", "response_format", "format", "text", "output_config", "output_format", "guided_json"}
	// costlyFields are those that a grammar is compiled from, or that have a conversation formatted several times.
	costlyFields = append([]string{
		"tools", "functions", "grammar", "guided_grammar", "guided_choice", "structured_outputs", "extra_params", "context_management",
	}, schemaFields...)
)

// awaitTurn waits until a body may be prepared. Nothing slow but that may follow, before out.prepared.
func (in *intake) awaitTurn(body *object, out *response) error {
	switch {
	case body.size() > largeBodyBytes:
		return in.large.enter(out)
	case slices.ContainsFunc(costlyFields, body.has):
		return in.constrained.enter(out)
	}
	return in.simple.enter(out)
}

func (in *intake) read(out *response, limit int) (*object, error) {
	if out.request.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	if err := out.account.hold(headerBytes(out.request)); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(&countingReader{source: out.request.Body, account: out.account, limit: limit})
	switch {
	case errors.As(err, new(*apiError)):
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, "the request did not arrive within %v; --timeout raises the limit", out.timeout)
	case err != nil:
		return nil, invalid("the request's body did not arrive whole: %v", err)
	}
	out.bodyRead = true
	values := countValues(data)
	if values > maxValues {
		return nil, errBodyTooDense
	}
	if err := out.account.hold(values * valueBytes); err != nil {
		return nil, err
	}
	body, err := parseBody(data)
	if err != nil {
		return nil, err
	}
	body.values = values
	if len(data) <= largeBodyBytes { // Its schema is then decoded only in a lane, where it takes little.
		for _, name := range schemaFields {
			out.account.release(countValues(body.fields[name]) * valueBytes)
		}
	}
	return body, nil
}

func headerBytes(r *http.Request) int {
	const fieldBytes = 96
	bytes := 2 * len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			bytes += fieldBytes + len(name) + len(value)
		}
	}
	return bytes
}

// countValues counts the objects, arrays and strings of JSON, keys included.
func countValues(data []byte) (count int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case inString:
			inString = c != '"'
		case c == '"', c == '{', c == '[':
			count, inString = count+1, c == '"'
		}
	}
	return count
}

// countInner holds a field's text that will be decoded as JSON in turn to the body's limit.
func (o *object) countInner(name, text string) {
	if o.root.values += countValues([]byte(text)); o.root.values > maxValues {
		o.reject(name, "takes the request over the limit of %d objects, arrays and strings", maxValues)
	}
}

// A countingReader counts the bytes that have arrived, so a client cannot reserve what it does not send.
type countingReader struct {
	source       io.Reader
	account      *account
	count, limit int
}

func (r *countingReader) Read(p []byte) (int, error) {
	const copies = 2 // as JSON, and decoded
	n, err := r.source.Read(p)
	if r.count += n; r.count > r.limit {
		return n, bodyTooLarge(r.limit)
	}
	if err := r.account.hold(copies * n); err != nil {
		return n, err
	}
	return n, err
}
