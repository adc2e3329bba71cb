package cli

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

// A logQueue keeps a stalled standard error, such as a pipe that nobody reads,
// from stalling requests. When it is full it drops records, and says how many.
type logQueue struct {
	records chan []byte // nil is the last
	flushed chan struct{}
	dropped atomic.Int64
}

func newLogQueue(destination io.Writer, asJSON bool) *logQueue {
	const capacity = 1024
	q := &logQueue{records: make(chan []byte, capacity), flushed: make(chan struct{})}
	direct := newLogger(destination, asJSON)
	go func() {
		defer close(q.flushed)
		for record := <-q.records; record != nil; record = <-q.records {
			_, _ = destination.Write(record) // there is nowhere else to report a failure
			if dropped := q.dropped.Swap(0); dropped > 0 {
				direct.Warn("the log was not being read", "dropped_records", dropped)
			}
		}
	}()
	return q
}

func (q *logQueue) Write(record []byte) (int, error) {
	select {
	case q.records <- bytes.Clone(record):
	default:
		q.dropped.Add(1)
	}
	return len(record), nil
}

// close writes what is queued, unless that takes more than a second.
func (q *logQueue) close() {
	timeout := time.After(time.Second)
	select {
	case q.records <- nil:
	case <-timeout:
		return
	}
	select {
	case <-q.flushed:
	case <-timeout:
	}
}

// newLogger writes times in UTC, since a confined process cannot read its time zone.
func newLogger(w io.Writer, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindTime {
			a.Value = slog.TimeValue(a.Value.Time().UTC())
		}
		return a
	}}
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
