// Package ref is the backend that defines each op: plain scalar Go that sums in
// float64, with no fusion and no thought for speed. Other backends are tested
// against it.
package ref

import (
	"context"
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// New returns the reference device, which runs every valid op.
func New() backend.Device { return device{} }

type device struct{}

func (device) Info() backend.Info                { return backend.Info{Backend: "ref", Name: "scalar Go"} }
func (device) Check(op.Op, backend.Limits) error { return nil }
func (device) Close() error                      { return nil }

func (device) Size(part backend.Part, limits backend.Limits) backend.Bytes {
	var size backend.Bytes
	for _, c := range part.Caches() {
		size.State += int64(limits.PagesOf(c)) * int64(pageFloats(c)) * 4
	}
	for _, s := range part.States() {
		size.State += int64(limits.Slots) * int64(s.Floats) * 4
	}
	for _, segment := range part.Segments {
		for _, o := range segment.Ops {
			size.Scratch += int64(limits.RowsOf(o.Out)) * int64(o.Out.Width) * 4
		}
	}
	return size
}

func (device) Compile(ctx context.Context, part backend.Part, limits backend.Limits) (backend.Executable, error) {
	e := &executable{part: part, limits: limits, caches: make(map[*op.Cache]*store), states: make(map[*op.State]*store)}
	for _, c := range part.Caches() {
		e.caches[c] = e.newStore(backend.GroupOf(c), pageFloats(c))
	}
	for _, s := range part.States() {
		e.states[s] = e.newStore(backend.Recurrent, s.Floats)
	}
	return e, ctx.Err()
}

type executable struct {
	part   backend.Part
	limits backend.Limits
	stores []*store // the caches and then the states, in the part's order
	caches map[*op.Cache]*store
	states map[*op.State]*store
}

func (e *executable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := e.part.CheckRun(e.limits, segment, b, in, out); err != nil {
		return err
	}
	s := e.part.Segments[segment]
	values := make(map[op.Value][]float32)
	for i, v := range s.In {
		values[v] = in[i]
	}
	for _, o := range s.Ops {
		var x [][]float32
		for _, v := range o.In {
			x = append(x, values[v])
		}
		values[o.Out] = make([]float32, b.RowsOf(o.Out)*o.Out.Width)
		if err := e.apply(o, values[o.Out], x, b); err != nil {
			return err
		}
	}
	for i, v := range s.Out {
		copy(out[i], values[v])
	}
	return nil
}

// apply computes the result y of an op from its inputs x.
func (e *executable) apply(o op.Op, y []float32, x [][]float32, b *backend.Batch) error {
	switch f := o.Func.(type) {
	case *op.Embed:
		embed(y, f, b)
	case *op.MatMul:
		matMul(y, x[0], f)
	case *op.HeadMatMul:
		headMatMul(y, x[0], f)
	case *op.Route:
		for r := range len(y) / o.Out.Width {
			route(row(y, r, o.Out.Width), row(x[0], r, o.In[0].Width), f)
		}
	case *op.Experts:
		experts(y, x[0], x[1], f)
	case *op.Norm:
		norm(y, x[0], f)
	case *op.Add:
		add(y, x[0], x[1])
	case *op.Scale:
		scale(y, x[0], f)
	case *op.Clamp:
		clamp(y, x[0], f)
	case *op.Mask:
		mask(y, x[0], x[1])
	case *op.Activate:
		activate(y, x[0], f)
	case *op.GLU:
		glu(y, x[0], x[1], f.Activation)
	case *op.XIELU:
		xielu(y, x[0], f)
	case *op.Concat:
		concat(y, x[0], x[1], o.In[0].Width/f.Heads, o.In[1].Width/f.Heads)
	case *op.Slice:
		slice(y, x[0], f, o.Out.Width, o.In[0].Width)
	case *op.Select:
		selectRows(y, x[0], b)
	case *op.Rope:
		rope(y, x[0], f, places(b, o.Out.Selected))
	case *op.Attention:
		c := cache{f.Cache, e.caches[f.Cache]}
		if o.Stores() {
			c.write(x[1:], b)
		}
		attention(y, x[0], f, c, places(b, o.Out.Selected))
	case *op.Conv:
		e.states[f.State].scan(b, func(state []float32, r int) {
			conv(row(y, r, o.Out.Width), row(x[0], r, o.Out.Width), state, f)
		})
	case *op.DeltaNet:
		e.states[f.State].scan(b, func(state []float32, r int) {
			deltaNet(row(y, r, o.Out.Width), row(x[0], r, o.In[0].Width), row(x[1], r, f.Heads), row(x[2], r, f.Heads), state, f)
		})
	case *op.Scan:
		e.states[f.State].scan(b, func(state []float32, r int) {
			selectiveScan(row(y, r, o.Out.Width), row(x[0], r, o.In[0].Width), row(x[1], r, f.Heads), state, f)
		})
	default:
		return fmt.Errorf("%s: ref does not define %s", o.Name, f.Kind())
	}
	return nil
}

func (e *executable) Close() error { return nil }
