package server

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// A response is one JSON value, or a stream of server-sent events. Nothing is
// written before the first of either, so an early error keeps its status code.
type response struct {
	writer    http.ResponseWriter
	ctx       context.Context
	streaming bool
	// prepared lets the next large body be parsed. It is called before any wait.
	prepared func()
}

func (r *response) send(value any) error { return r.sendStatus(http.StatusOK, value) }

func (r *response) sendStatus(status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	r.writer.Header().Set("Content-Type", "application/json; charset=utf-8")
	r.writer.WriteHeader(status)
	return r.write(data)
}

// A rawEvent is the data of an event that is not JSON.
type rawEvent string

func (r *response) sendEvents(events ...any) error {
	if len(events) == 0 {
		return nil
	}
	var data []byte
	for _, event := range events {
		data = append(data, "data: "...)
		if raw, ok := event.(rawEvent); ok {
			data = append(data, raw...)
		} else {
			encoded, err := json.Marshal(event)
			if err != nil {
				return err
			}
			data = append(data, encoded...)
		}
		data = append(data, "\n\n"...)
	}
	if !r.streaming {
		r.streaming = true
		r.writer.Header().Set("Content-Type", "text/event-stream")
		r.writer.Header().Set("Cache-Control", "no-cache")
		r.writer.Header().Set("X-Accel-Buffering", "no") // or nginx holds the stream back
	}
	if err := r.write(data); err != nil {
		return err
	}
	return http.NewResponseController(r.writer).Flush()
}

// write gives up on a client that has stopped reading.
func (r *response) write(data []byte) error {
	r.prepared()
	if err := http.NewResponseController(r.writer).SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	_, err := r.writer.Write(data)
	return err
}

// fail sends an error. If that fails too, there is nobody left to tell.
func (r *response) fail(e *apiError) {
	body := map[string]any{"error": e}
	if r.streaming {
		_ = r.sendEvents(body)
		return
	}
	if e.Code == http.StatusServiceUnavailable {
		r.writer.Header().Set("Retry-After", "1")
	}
	_ = r.sendStatus(e.Code, body)
}
