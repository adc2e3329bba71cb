package server

import (
	"maps"
	"net/http"
	"slices"
	"sync"
)

// A route answers a request through the response, or returns why it cannot.
type route struct {
	method string
	answer func(m *Model, body *object, out *response) error
}

var routes = map[string]route{
	"/health":              {http.MethodGet, health},
	"/v1/health":           {http.MethodGet, health},
	"/models":              {http.MethodGet, listModels},
	"/v1/models":           {http.MethodGet, listModels},
	"/tokenize":            {http.MethodPost, tokenize},
	"/detokenize":          {http.MethodPost, detokenize},
	"/completion":          {http.MethodPost, complete},
	"/completions":         {http.MethodPost, complete},
	"/chat/completions":    {http.MethodPost, completeChat},
	"/v1/chat/completions": {http.MethodPost, completeChat},
}

func (s *Server) handle(g *guard, w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &response{writer: w, ctx: r.Context(), prepared: func() {}}
	err := g.admit(w.Header(), r)
	if err == nil {
		err = s.dispatch(out, r)
	}
	if err == nil || r.Context().Err() != nil {
		return
	}
	failure := describe(err)
	if failure.Code == http.StatusInternalServerError {
		s.log.Printf("%s: %v", r.URL.EscapedPath(), err)
	}
	out.fail(failure)
}

func (s *Server) dispatch(out *response, r *http.Request) error {
	route, found := routes[r.URL.Path]
	if !found {
		return refuse(http.StatusNotFound, "there is no route %q; the routes are %v", r.URL.Path, slices.Sorted(maps.Keys(routes)))
	}
	switch {
	case r.Method == http.MethodOptions:
		out.writer.Header().Set("Allow", route.method)
		out.writer.WriteHeader(http.StatusNoContent)
		return nil
	case r.Method == http.MethodHead && route.method == http.MethodGet:
	case r.Method != route.method:
		out.writer.Header().Set("Allow", route.method)
		return refuse(http.StatusMethodNotAllowed, "%s takes %s, not %s", r.URL.Path, route.method, r.Method)
	}
	model := s.model.Load()
	if model == nil {
		return refuse(http.StatusServiceUnavailable, "Loading model")
	}
	if route.method == http.MethodGet {
		return route.answer(model, nil, out)
	}
	data, err := readBody(out.writer, r)
	if err != nil {
		return err
	}
	if len(data) > largeBodyBytes {
		select {
		case s.large <- struct{}{}:
		case <-out.ctx.Done():
			return out.ctx.Err()
		}
		out.prepared = sync.OnceFunc(func() { <-s.large })
		defer out.prepared()
	}
	body, err := parseBody(data)
	if err != nil {
		return err
	}
	return route.answer(model, body, out)
}
