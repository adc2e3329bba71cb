package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/registry"
)

// A catalog holds the models of a server.
type catalog interface {
	// cards describes every model, and choose the one that a name means for some work. Neither loads one.
	cards() []card
	choose(name string, kind registry.Kind) (card, error)
	// acquire returns the chosen model, which stays loaded until release is called.
	acquire(ctx context.Context, name string, kind registry.Kind) (m *Model, release func(), err error)
	// dismiss has the chosen model leave when its requests have ended.
	dismiss(name string, kind registry.Kind) error
	backend() string
	// Lost returns the error of a device that will do no more work, or nil.
	Lost() error
}

// A card describes a model, loaded or not.
type card struct {
	registry.Card
	traits                func() registry.Traits
	context               int
	loading, oneOfSeveral bool

	// engine is nil unless the model is loaded. Only its statistics may be read.
	engine   *engine.Engine
	gpuBytes int64 // of the weights that are in a GPU's memory
	expires  time.Time
}

// registered is the catalog of a registry.
type registered struct {
	*registry.Registry
	version string
}

func (r registered) backend() string { return r.Backend() }

func (r registered) cards() (cards []card) {
	for _, e := range r.Entries() {
		cards = append(cards, r.card(e))
	}
	return cards
}

func (r registered) card(e *registry.Entry) card {
	state := r.State(e)
	c := card{Card: e.Card(), traits: e.Traits, context: state.Context, loading: state.Loading, expires: state.Expires}
	c.oneOfSeveral = len(r.Entries()) > 1
	if m := state.Model; m != nil {
		c.engine = m.Engine
		for _, gpu := range m.Runner.Plan().Shares[1:] {
			c.gpuBytes = min(c.gpuBytes+gpu.Bytes.Weights, c.Bytes)
		}
	}
	return c
}

func (r registered) choose(name string, kind registry.Kind) (card, error) {
	e, err := registry.Choose(r.Entries(), name, kind)
	if err != nil {
		return card{}, refuseChoice(err)
	}
	return r.card(e), nil
}

func (r registered) acquire(ctx context.Context, name string, kind registry.Kind) (*Model, func(), error) {
	e, err := registry.Choose(r.Entries(), name, kind)
	if err != nil {
		return nil, nil, refuseChoice(err)
	}
	m, release, err := r.Acquire(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	return newModel(m, r.version), release, nil
}

func (r registered) dismiss(name string, kind registry.Kind) error {
	e, err := registry.Choose(r.Entries(), name, kind)
	if err == nil {
		r.Dismiss(e)
	}
	return refuseChoice(err)
}

func refuseChoice(err error) error {
	switch {
	case errors.As(err, new(*registry.UnknownError)):
		refusal := refuse(http.StatusNotFound, "%v", err)
		refusal.Param = "model"
		return refusal
	case errors.As(err, new(*registry.KindError)):
		return unable("%v", err)
	}
	return err
}

// modelName returns the name that a request gives: in its body, or else in its address.
func modelName(body *object, out *response) string {
	name := out.request.URL.Query().Get("model")
	if body != nil && body.isText("model") {
		return cmp.Or(body.optionalText("model"), name)
	}
	return name
}

// kind returns the work that a route needs its model for.
func (r route) kind() registry.Kind {
	switch {
	case r.is(embeds):
		return registry.Embed
	case r.is(reranks):
		return registry.Rerank
	case r.is(infills):
		return registry.Infill
	case r.is(anyKind):
		return registry.Any
	}
	return registry.Generate
}
