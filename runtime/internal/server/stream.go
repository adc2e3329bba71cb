package server

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Most events are a value that is sent as JSON. These are the others.
type (
	// A rawEvent is sent as it is.
	rawEvent string
	// A typedEvent goes by the name in its "type" field.
	typedEvent fields
)

const (
	doneEvent    rawEvent = "data: [DONE]"
	commentEvent rawEvent = ": ping"
)

// beginStream sends the headers of a stream.
func (r *response) beginStream() error {
	header := r.writer.Header()
	header.Set("Content-Type", "text/event-stream")
	if r.ndjson {
		header.Set("Content-Type", "application/x-ndjson")
	}
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no") // or nginx holds the stream back
	r.begin(http.StatusOK)
	return r.flush(nil)
}

func (r *response) sendEvents(events ...any) error {
	if len(events) == 0 {
		return nil
	}
	frame := "data: %s\n\n"
	if r.ndjson {
		frame = "%s\n"
	}
	var data []byte
	for _, event := range events {
		switch event := event.(type) {
		case rawEvent:
			data = fmt.Appendf(data, "%s\n\n", event)
			continue
		case typedEvent:
			data = fmt.Appendf(data, "event: %s\n", event["type"])
		}
		encoded, err := encode(event)
		if err != nil {
			return err
		}
		data = fmt.Appendf(data, frame, encoded)
	}
	if !r.begun {
		if err := r.beginStream(); err != nil {
			return err
		}
	}
	return r.flush(data)
}

func (r *response) flush(data []byte) error {
	release, err := r.holdWhileWriting(data)
	if err != nil {
		return err
	}
	defer release()
	if err := r.write(data); err != nil {
		return err
	}
	if err := http.NewResponseController(r.writer).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return r.note(err)
	}
	return nil
}

// readPingInterval reads how long a stream may be silent, in llama.cpp's field. Zero is for ever.
func readPingInterval(body *object) time.Duration {
	seconds := 15
	body.integer("sse_ping_interval", &seconds, -1)
	return time.Duration(max(seconds, 0)) * time.Second
}

// keepAlive returns the heartbeat of a stream, which keeps proxies and clients from giving
// up on it. Errors can be dropped, since a failed write cancels the request's context.
func (r *response) keepAlive(interval time.Duration, d dialect) func() {
	return func() {
		if !r.begun {
			_ = r.beginStream()
		} else if interval > 0 && time.Since(r.lastWrite) >= interval {
			_ = r.sendEvents(d.ping()...)
		}
	}
}
