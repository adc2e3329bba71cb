package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// fields is a JSON object of an answer.
type fields = map[string]any

// A response is one JSON value, or a stream of events. Nothing is written
// before the engine has taken the request, so an early error keeps its status code.
type response struct {
	writer  http.ResponseWriter
	request *http.Request
	ctx     context.Context
	timeout time.Duration
	// prepared lets the next request be prepared. It is called before any wait.
	prepared func()
	account  *account // nil unless the request has a body
	// ndjson makes a stream lines of JSON, and not server-sent events.
	ndjson bool

	ignored                     ignoredSet
	bodyRead, begun, unwritable bool
	start, lastWrite            time.Time

	// These are for the log and the metrics.
	status     int
	model      string
	usage      usage
	firstToken time.Duration
}

func newResponse(w http.ResponseWriter, r *http.Request, timeout time.Duration) *response {
	now := time.Now()
	return &response{writer: w, request: r, ctx: r.Context(), timeout: timeout, prepared: func() {}, start: now, lastWrite: now}
}

// encode leaves < and > as they are, which prompts are full of. No browser takes
// an answer for HTML, since each states its type and forbids guessing.
func encode(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}

func (r *response) sendStatus(status int, value any) error {
	data, err := encode(value)
	if err != nil {
		return err
	}
	r.writer.Header().Set("Content-Type", "application/json; charset=utf-8")
	return r.sendBytes(status, data)
}

func (r *response) sendBytes(status int, data []byte) error {
	r.writer.Header().Set("Content-Length", strconv.Itoa(len(data)))
	r.begin(status)
	if len(data) == 0 {
		return nil
	}
	return r.write(data)
}

func (r *response) begin(status int) {
	r.begun, r.status = true, status
	r.ignored.addTo(r.writer.Header())
	r.writer.WriteHeader(status)
}

// write gives up on a client that has stopped reading.
func (r *response) write(data []byte) error {
	r.prepared()
	r.lastWrite = time.Now()
	err := http.NewResponseController(r.writer).SetWriteDeadline(r.lastWrite.Add(r.timeout))
	if err == nil || errors.Is(err, http.ErrNotSupported) { // as behind another program's middleware
		_, err = r.writer.Write(data)
	}
	return r.note(err)
}

// note remembers that a write failed, which is the client's doing.
func (r *response) note(err error) error {
	r.unwritable = r.unwritable || err != nil
	return err
}

// fail sends an error. If that fails too, there is nobody left to tell.
func (r *response) fail(e *apiError, t traits) {
	switch e.Code {
	case http.StatusServiceUnavailable:
		r.writer.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		r.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	var body any = fields{"error": e}
	if t&anthropicErrors != 0 {
		body = anthropicError(e)
	} else if t&ollamaErrors != 0 {
		body = ollamaError(e)
	}
	if r.bodyRead || r.request.ContentLength == 0 {
		_ = r.sendStatus(e.Code, body)
	} else {
		_ = r.interrupt(e.Code, body)
	}
}

// interrupt answers a client that is still sending, and then discards the rest
// for a while. Many clients read nothing before they have sent it all, and would
// see a reset connection in place of the reason.
func (r *response) interrupt(status int, body any) error {
	const patience = 5 * time.Second
	control := http.NewResponseController(r.writer)
	_ = control.EnableFullDuplex() // without it, the answer merely waits for part of the body
	r.writer.Header().Set("Connection", "close")
	err := errors.Join(r.sendStatus(status, body), control.Flush(), control.SetReadDeadline(time.Now().Add(min(patience, r.timeout))))
	if err == nil {
		_, err = io.Copy(io.Discard, r.request.Body)
	}
	return err
}
