package server

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
)

const (
	maxBodyBytes   = 8 << 20
	largeBodyBytes = 256 << 10
	maxHeldBytes   = 128 << 20 // of the bodies of all requests under way
)

var (
	errBodyTooLarge = refuse(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %d MiB", maxBodyBytes>>20)
	errIntakeFull   = refuse(http.StatusServiceUnavailable, "the requests under way have reached the limit of %d MiB in all; try again shortly", maxHeldBytes>>20)
)

// An intake reads bodies, and bounds the memory that they take together.
type intake struct {
	// held counts the bytes that have arrived, so a client cannot reserve what it does not send.
	held atomic.Int64
	// large is held while a large body is parsed and tokenized, which can take
	// seconds and many times its size in memory.
	large chan struct{}
}

func newIntake() *intake { return &intake{large: make(chan struct{}, 1)} }

// withBody reads a request's body, which counts until answer returns.
func (in *intake) withBody(out *response, answer func(*object) error) error {
	if out.request.ContentLength > maxBodyBytes {
		return errBodyTooLarge
	}
	source := &countingReader{source: out.request.Body, total: &in.held}
	defer func() { in.held.Add(-source.count) }()
	data, err := io.ReadAll(source)
	switch {
	case errors.As(err, new(*apiError)):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the request did not arrive within %v; --timeout raises the limit", out.timeout)
	case err != nil:
		return invalid("the request's body did not arrive whole: %v", err)
	}

	out.bodyRead = true
	if len(data) > largeBodyBytes {
		select {
		case in.large <- struct{}{}:
		case <-out.ctx.Done():
			return out.ctx.Err()
		}
		out.prepared = sync.OnceFunc(func() { <-in.large })
		defer out.prepared()
	}
	body, err := parseBody(data)
	if err != nil {
		return err
	}
	return answer(body)
}

type countingReader struct {
	source io.Reader
	count  int64
	total  *atomic.Int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.count += int64(n)
	switch total := r.total.Add(int64(n)); {
	case r.count > maxBodyBytes:
		return n, errBodyTooLarge
	case total > maxHeldBytes:
		return n, errIntakeFull
	}
	return n, err
}
