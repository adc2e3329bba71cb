package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/plan"
)

// A LoadError is the failure of one model, which the next request tries again.
type LoadError struct{ error }

func (e LoadError) Unwrap() error { return e.error }

var errUnwanted = errors.New("no request waits for the model any more")

// load brings an instance into memory, and tells its users how that went.
func (r *Registry) load(in *instance) {
	defer close(in.ready)
	var m *loader.Model
	var err error
	start := time.Now()
	select {
	case r.loading <- struct{}{}:
		defer func() { <-r.loading }()
		m, err = r.bringIn(in)
	case <-r.ctx.Done():
		err = r.ctx.Err()
	}

	switch {
	case err == nil:
		if len(r.entries) > 1 || r.options.Idle > 0 {
			r.options.Log.Info("model loaded", "model", in.entry.Name(), "ms", time.Since(start).Milliseconds(), "placement", m.Runner.Plan().Summary())
		}
	case r.ctx.Err() != nil:
		err = context.Cause(r.ctx)
	default:
		in.entry.Rest()
		err = LoadError{err}
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	if in.model, in.err = m, err; err != nil {
		r.retire(in)
		return
	}
	in.size = size{m.HostBytes(m.Runner.Plan()), m.Engine.Context()}
	r.resident = append(r.resident, in)
	r.settle(in)
}

func (r *Registry) bringIn(in *instance) (m *loader.Model, err error) {
	defer func() {
		if cause := recover(); cause != nil { // One model's file must not end the others' requests.
			m, err = nil, fmt.Errorf("%s: loading it failed: %v", in.entry.Name(), cause)
		}
	}()
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	read, err := in.entry.Header()
	if err != nil {
		return nil, err
	}
	h := *read
	if err := r.makeRoom(in, &h); err != nil {
		return nil, err
	}
	if m, err = h.Load(r.ctx, r.devices); err != nil || r.options.Vet == nil {
		return m, err
	}
	if err := r.options.Vet(m); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// makeRoom has other models leave until this one fits, and sets the room that it may plan with.
func (r *Registry) makeRoom(in *instance, h *loader.Header) error {
	// Planned beside one that is about to be gone, a model would get a shorter context than it can have.
	for r.anyClosing() {
		<-r.freed
	}
	if r.isLone() && r.residents() == 0 {
		return nil
	}
	if err := r.checkBudget(h); err != nil {
		return err
	}
	for {
		h.Room = r.roomFor(in.entry)
		p, err := h.Plan(r.devices)
		if err != nil {
			return fmt.Errorf("%s: %w", in.entry.Name(), err)
		}
		wait, err := r.evictFor(in, h, p)
		if !wait {
			return err
		}
		select {
		case <-r.freed:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
}

func (r *Registry) anyClosing() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.ContainsFunc(r.resident, func(in *instance) bool { return in.closing })
}

// isLone reports that there is one model, which may take what the devices have.
func (r *Registry) isLone() bool { return len(r.entries) == 1 && r.options.Budget == 0 }

// Plan returns the plan that a model would get beside those that are loaded.
func (r *Registry) Plan(e *Entry) (*plan.Plan, error) {
	read, err := e.Header()
	if err != nil {
		return nil, err
	}
	h := *read
	if !r.isLone() {
		h.Room = r.roomFor(e)
	}
	return h.Plan(r.devices)
}

// checkBudget refuses a model that is over the budget by itself, before any other leaves for it.
// What GPUs would take of it is not known until they are free.
func (r *Registry) checkBudget(h *loader.Header) error {
	if r.options.Budget == 0 || len(r.devices.GPUs.Devices) > 0 {
		return nil
	}
	p, err := h.Smallest(r.devices)
	if err != nil {
		return fmt.Errorf("%s: %w", h.Config.Name, err)
	}
	return r.overBudget(h, p)
}

func (r *Registry) overBudget(h *loader.Header, p *plan.Plan) error {
	if need := h.HostBytes(p); r.options.Budget > 0 && need > r.options.Budget {
		return fmt.Errorf("%s needs %s with a context of %d tokens, and the budget for all models is %s",
			h.Config.Name, units.Bytes(need), h.Context(p), units.Bytes(r.options.Budget))
	}
	return nil
}

// roomFor returns what the resident models leave to another.
func (r *Registry) roomFor(e *Entry) loader.Room {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	room := loader.Room{Own: r.least[e].bytes}
	if r.budget > 0 {
		room.Host = max(r.budget-r.used(), 1)
	}
	for _, other := range r.entries {
		isResident := slices.ContainsFunc(r.resident, func(in *instance) bool { return in.entry == other })
		if other != e && !isResident && r.options.MaxLoaded != 1 {
			room.Others += r.least[other].bytes
		}
	}
	return room
}

func (r *Registry) used() (bytes int64) {
	for _, in := range r.resident {
		bytes += in.bytes
	}
	return bytes
}

// evictFor retires a model if the planned one needs its room, and reports whether to wait for one to leave.
func (r *Registry) evictFor(in *instance, h *loader.Header, p *plan.Plan) (wait bool, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if in.users == 0 {
		r.retire(in) // at once, so that no request joins it now
		return false, errUnwanted
	}
	if len(r.resident) == 0 {
		return false, r.overBudget(h, p)
	}
	candidates := r.resident
	switch limit := r.options.MaxLoaded; {
	case limit > 0 && len(r.resident) >= limit, r.budget > 0 && r.used()+h.HostBytes(p) > r.budget:
	case wantsMoreGPU(h, p) && in.entry.Card().Kind == Generate:
		// It can run without, so only idle models make way. So can an embedder, which makes none leave.
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(c *instance) bool { return c.users > 0 || !c.model.Runner.Plan().UsesGPU() })
	default:
		return false, nil
	}
	if len(candidates) == 0 {
		return false, nil
	}
	victim := slices.MinFunc(candidates, sooner)
	if !victim.closing {
		r.retire(victim)
	}
	return true, nil
}

// wantsMoreGPU reports whether a plan leaves layers on the host that were allowed on a GPU.
func wantsMoreGPU(h *loader.Header, p *plan.Plan) bool {
	allowed := p.Layers
	if limit, explicit := h.Config.Placement.Layers.Limit(); explicit {
		allowed = min(allowed, limit)
	}
	return len(p.Shares) > 1 && p.GPULayers() < allowed
}

// sooner orders the instances that could leave: those that are about to, then the
// idle ones, then the busy ones, and within each the least recently used.
func sooner(a, b *instance) int {
	rank := func(in *instance) int {
		switch {
		case in.closing:
			return 0
		case in.users == 0:
			return 1
		case in.leaving:
			return 2
		}
		return 3
	}
	if by := rank(a) - rank(b); by != 0 {
		return by
	}
	return a.lastUsed.Compare(b.lastUsed)
}
