// Package registry holds named models on one set of devices. A model loads on
// first use, once however many ask, and leaves when it is idle or when another
// needs its room, but never while it is in use.
package registry

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/loader"
)

// Options say when models leave. With the zero value they leave only when the host's memory is short.
type Options struct {
	// Budget is the most memory of the host that the loaded models take together. Zero
	// is what is available at the start, and lets a model that needs more load alone.
	Budget int64
	// MaxLoaded, unless zero, is the most models that are loaded at once.
	MaxLoaded int
	// Idle, unless zero, is how long an unused model stays.
	Idle time.Duration
	// Vet, unless nil, may refuse a model that has just been loaded.
	Vet func(*loader.Model) error
	// Log gets a record for each model that comes, fails or leaves. It may be nil.
	Log *slog.Logger
}

// A Registry is safe for concurrent use.
type Registry struct {
	entries []*Entry
	devices *loader.Devices
	options Options
	budget  int64 // zero if unknown
	least   map[*Entry]size
	backend string

	// loading is held for the whole of a load, so that each plans with what the last one left.
	loading chan struct{}
	ctx     context.Context // of loads, which belong to no one request
	cancel  context.CancelCauseFunc
	work    sync.WaitGroup // loads and unloads

	mutex sync.Mutex
	// current has the instance that new requests join. resident has all that
	// hold memory, also those that are leaving, and freed is signalled when one has left.
	current  map[*Entry]*instance
	resident []*instance
	freed    chan struct{}
}

// A size is what a model takes at some context.
type size struct {
	bytes   int64
	context int
}

// An instance is one stay of a model in memory. The registry's mutex guards it.
type instance struct {
	entry *Entry
	// ready is closed once model or err is set.
	ready chan struct{}
	model *loader.Model
	err   error
	size

	// users counts the requests that have the model or wait for it.
	users    int
	lastUsed time.Time
	idle     *time.Timer
	// A dismissed instance leaves once it has no users, unless another comes first.
	dismissed bool
	// A leaving instance takes no new users, and is closing once it has none.
	leaving, closing bool
}

// New reads the models' headers, and opens the devices with kernels for them all, unless
// they are open. It loads none. The registry closes the devices, also if New fails.
func New(ctx context.Context, entries []*Entry, devices *loader.Devices, o Options) (*Registry, error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	r := &Registry{
		entries: entries, devices: devices, options: o, budget: cmp.Or(o.Budget, host.AvailableMemory()), least: map[*Entry]size{},
		loading: make(chan struct{}, 1), current: map[*Entry]*instance{}, freed: make(chan struct{}, 1),
	}
	if err := r.survey(ctx); err != nil {
		_ = devices.Close() // the first failure says more
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r, nil
}

// survey opens the devices, and finds the least that each model takes. The first
// model keeps its header, since it is the likeliest to be loaded at once.
func (r *Registry) survey(ctx context.Context) error {
	var readable []*Entry
	var headers []*loader.Header
	for i, e := range r.entries {
		if e.Card().Err != nil {
			continue
		}
		h, err := e.Header()
		if err != nil {
			continue
		}
		slim := *h
		slim.Metadata = nil // most of a header's memory
		readable, headers = append(readable, e), append(headers, &slim)
		if i > 0 {
			e.Rest()
		}
	}
	if len(headers) == 0 {
		return r.entries[0].Card().Err
	}
	if r.devices.Host == nil {
		if err := r.devices.Open(ctx, headers...); err != nil {
			return err
		}
	}
	r.backend = r.devices.Backend()
	for i, h := range headers {
		// A model that cannot be planned says so when it is loaded.
		if p, err := h.Smallest(r.devices); err == nil {
			r.least[readable[i]] = size{h.HostBytes(p), h.Context(p)}
		}
	}
	return nil
}

// Entries returns the models, in order.
func (r *Registry) Entries() []*Entry { return r.entries }

// Acquire returns a model, which stays loaded until release is called. It waits
// for the load, and that may wait for other models to finish their requests.
func (r *Registry) Acquire(ctx context.Context, e *Entry) (m *loader.Model, release func(), err error) {
	r.mutex.Lock()
	if r.ctx.Err() != nil {
		r.mutex.Unlock()
		return nil, nil, engine.ErrClosed
	}
	in := r.current[e]
	if in == nil {
		in = &instance{entry: e, ready: make(chan struct{})}
		r.current[e] = in
		r.work.Go(func() { r.load(in) })
	}
	in.users++
	in.dismissed = false
	r.mutex.Unlock()

	release = sync.OnceFunc(func() { r.release(in) })
	select {
	case <-in.ready:
		err = in.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return in.model, release, nil
}

func (r *Registry) release(in *instance) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	in.users--
	r.settle(in)
}

// Dismiss has a model leave when its requests have ended, unless another comes before that.
func (r *Registry) Dismiss(e *Entry) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if in := r.current[e]; in != nil {
		in.dismissed = true
		r.settle(in)
	}
}

// settle closes an unused instance that is leaving, or starts its idle time.
func (r *Registry) settle(in *instance) {
	in.lastUsed = time.Now()
	switch {
	case in.users > 0 || in.model == nil || in.closing:
	case in.leaving:
		in.closing = true
		r.work.Go(func() { r.unload(in) })
	case in.dismissed:
		r.retire(in)
	case in.idle != nil:
		in.idle.Reset(r.options.Idle)
	case r.options.Idle > 0:
		in.idle = time.AfterFunc(r.options.Idle, func() { r.expire(in) })
	}
}

func (r *Registry) expire(in *instance) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if in.users == 0 && time.Since(in.lastUsed) >= r.options.Idle {
		r.retire(in)
	}
}

// retire makes an instance leave as soon as it has no users.
func (r *Registry) retire(in *instance) {
	if r.current[in.entry] == in {
		delete(r.current, in.entry)
	}
	if in.idle != nil {
		in.idle.Stop()
	}
	in.leaving = true
	r.settle(in)
}

func (r *Registry) unload(in *instance) {
	if err := in.model.Close(); err != nil {
		r.options.Log.Warn("model did not close cleanly", "model", in.entry.Name(), "error", err)
	}
	in.entry.Rest()
	if r.ctx.Err() == nil {
		r.options.Log.Info("model unloaded", "model", in.entry.Name())
	}
	r.mutex.Lock()
	r.resident = slices.DeleteFunc(r.resident, func(other *instance) bool { return other == in })
	r.mutex.Unlock()
	select {
	case r.freed <- struct{}{}:
	default:
	}
}

// A State is what a model is doing at one moment.
type State struct {
	// Model is nil unless the model is loaded. Only its engine's statistics and its plan may be read.
	Model   *loader.Model
	Loading bool
	// Context is the one that the model has, or else the least that it will get.
	Context int
	// Expires is when it leaves unless it is used, or zero if that is not known.
	Expires time.Time
}

// State neither loads the model nor counts as a use of it.
func (r *Registry) State(e *Entry) State {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	in := r.current[e]
	if in == nil || in.model == nil {
		return State{Loading: in != nil, Context: r.least[e].context}
	}
	s := State{Model: in.model, Context: in.context}
	if r.options.Idle > 0 && in.users == 0 {
		s.Expires = in.lastUsed.Add(r.options.Idle)
	}
	return s
}

// Backend names the backend that a model would be loaded on.
func (r *Registry) Backend() string {
	for _, e := range r.entries {
		if m := r.State(e).Model; m != nil {
			return m.Runner.Plan().Backend()
		}
	}
	return r.backend
}

// Lost returns the error of a GPU on which no model will run again, or nil.
func (r *Registry) Lost() error { return r.devices.GPUs.Lost() }

// Close ends all requests with engine.ErrClosed, waits for their models to be
// released, and closes the devices.
func (r *Registry) Close() error {
	r.mutex.Lock()
	r.cancel(engine.ErrClosed)
	r.mutex.Unlock()
	r.loading <- struct{}{} // The load under way has ended, and none will begin.
	defer func() { <-r.loading }()

	r.mutex.Lock()
	resident := slices.Clone(r.resident)
	for _, in := range resident {
		r.retire(in)
	}
	r.mutex.Unlock()
	for _, in := range resident {
		in.model.Engine.Close()
	}
	for r.residents() > 0 {
		<-r.freed
	}
	r.work.Wait()
	return r.devices.Close()
}

func (r *Registry) residents() int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return len(r.resident)
}
