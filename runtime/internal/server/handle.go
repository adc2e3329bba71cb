package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"mkbundle/runtime/internal/registry"
)

// statusGone is nginx's status, in logs and metrics, for a client that left.
const statusGone = 499

// handle takes a request from its checks to its line in the log.
func (s *Server) handle(g *guard, w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	route := s.find(r.URL.Path)
	out := newResponse(w, r, s.options.Timeout)
	err := checkHeader(w.Header(), r)
	if err == nil {
		err = g.admit(w.Header(), r)
	}
	if err == nil {
		err = s.dispatch(route, out)
	}

	var failure *apiError
	if err != nil {
		failure = out.explain(err)
		out.status = failure.Code
		if !out.begun {
			out.fail(failure, route.traits)
		}
	}
	elapsed := time.Since(out.start)
	s.metrics.observe(route.name, out, elapsed)
	if !route.is(polled) || failure != nil && failure != errLoading {
		s.log(route.name, out, failure, elapsed)
	}
}

var errLoading = refuse(http.StatusServiceUnavailable, "Loading model")

func (s *Server) dispatch(route route, out *response) error {
	r, header := out.request, out.writer.Header()
	switch {
	case route.answer == nil:
		return refuse(http.StatusNotFound, "there is no route %.100q; chat is at %s/v1/chat/completions", r.URL.Path, s.options.Prefix)
	case r.Method == http.MethodOptions: // a browser sends its preflight without the key
		header.Set("Allow", route.method)
		return out.sendBytes(http.StatusNoContent, nil)
	case r.Method == http.MethodHead && route.method == http.MethodGet:
	case r.Method != route.method:
		header.Set("Allow", route.method)
		return refuse(http.StatusMethodNotAllowed, "%.100q takes %s, not %.20s", r.URL.Path, route.method, r.Method)
	}
	if !route.is(public) {
		if err := s.keys.check(r.Header); err != nil {
			return err
		}
	}
	if s.catalog.Load() == nil && !route.is(static) {
		return errLoading
	}
	if route.method == http.MethodGet {
		return s.answer(route, nil, out)
	}
	return s.intake.withBody(out, s.bodyLimit(route), func(body *object) error { return s.answer(route, body, out) })
}

// answer holds the request's model from before its turn to be prepared until its last byte.
func (s *Server) answer(route route, body *object, out *response) error {
	if route.is(ollamaErrors) && route.is(converses) && isEmptyTurn(body) {
		return s.loadForOllama(route, body, out)
	}
	var model *Model
	if !route.is(static | describes) {
		m, release, err := s.models().acquire(out.ctx, modelName(body, out), route.kind())
		if err != nil {
			return err
		}
		defer release()
		model, out.model = m, m.Name
		if route.is(ollamaErrors) && endsStay(body) {
			_ = s.models().dismiss(m.Name, registry.Any) // it has just been chosen
		}
	}
	if body != nil {
		if err := s.intake.awaitTurn(body, out); err != nil {
			return err
		}
	}
	return route.answer(model, body, out)
}

// explain describes an error, or the reason behind it if the request was cut short.
func (r *response) explain(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	if cause := context.Cause(r.ctx); errors.Is(cause, errShuttingDown) {
		return errShuttingDown
	} else if cause != nil || r.unwritable {
		return refuse(statusGone, "the client left")
	}
	return describe(err)
}

// log writes a request's record. The message of a refusal can quote the request,
// so only the server's own failures are spelled out.
func (s *Server) log(route string, out *response, failure *apiError, elapsed time.Duration) {
	level := slog.LevelInfo
	record := []any{"route", route, "status", out.status, "client", out.request.RemoteAddr, "ms", elapsed.Milliseconds()}
	if out.model != "" {
		record = append(record, "model", out.model)
	}
	if u := out.usage; u.prompt > 0 {
		record = append(record, "prompt_tokens", u.prompt, "cached_tokens", u.cached, "generated_tokens", u.generated)
	}
	if out.firstToken > 0 {
		record = append(record, "first_token_ms", out.firstToken.Milliseconds())
	}
	switch {
	case failure == nil, failure.Code == statusGone:
	case failure.Code == http.StatusInternalServerError:
		level, record = slog.LevelError, append(record, "error", failure.Message)
	default:
		record = append(record, "error", failure.Type)
	}
	s.options.Log.Log(context.Background(), level, "request", record...)
}
