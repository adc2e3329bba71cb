// Package ref is the backend that defines each op: plain scalar Go that sums in
// float64, with no fusion and no thought for speed. Other backends are tested
// against it.
package ref

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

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
		size.State += int64(limits.Pages) * int64(pageHalves(c)) * 2
	}
	for _, segment := range part.Segments {
		for _, o := range segment.Ops {
			size.Scratch += int64(limits.RowsOf(o.Out)) * int64(o.Out.Width) * 4
		}
	}
	return size
}

func (device) Compile(ctx context.Context, part backend.Part, limits backend.Limits) (backend.Executable, error) {
	e := &executable{part: part, limits: limits, caches: make(map[*op.Cache]*cache)}
	for _, c := range part.Caches() {
		e.caches[c] = &cache{Cache: c, pages: make(map[int32][]uint16)}
	}
	return e, ctx.Err()
}

type executable struct {
	part   backend.Part
	limits backend.Limits
	caches map[*op.Cache]*cache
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
		y := make([]float32, b.RowsOf(o.Out)*o.Out.Width)
		values[o.Out] = y

		switch f := o.Func.(type) {
		case *op.Embed:
			embed(y, f, b)
		case *op.Norm:
			norm(y, x[0], f)
		case *op.MatMul:
			matMul(y, x[0], f)
		case *op.Add:
			add(y, x[0], x[1])
		case *op.GLU:
			glu(y, x[0], x[1])
		case *op.Rope:
			rope(y, x[0], f, b)
		case *op.Attention:
			attention(y, x[0], x[1], x[2], f, e.caches[f.Cache], b)
		case *op.Select:
			selectRows(y, x[0], b)
		default:
			return fmt.Errorf("%s: ref does not define %s", o.Name, f.Kind())
		}
	}
	for i, v := range s.Out {
		copy(out[i], values[v])
	}
	return nil
}

func (e *executable) Save(ref backend.StateRef, w io.Writer) error {
	return e.eachCache(ref, func(page []uint16) error { return binary.Write(w, binary.LittleEndian, page) })
}

func (e *executable) Load(ref backend.StateRef, r io.Reader) error {
	return e.eachCache(ref, func(page []uint16) error { return binary.Read(r, binary.LittleEndian, page) })
}

func (e *executable) eachCache(ref backend.StateRef, visit func(page []uint16) error) error {
	if err := e.limits.CheckPage(ref.Page); err != nil {
		return err
	}
	for _, c := range e.part.Caches() {
		if err := visit(e.caches[c].page(ref.Page)); err != nil {
			return err
		}
	}
	return nil
}

func (e *executable) Close() error { return nil }

// A cache keeps each page as F16 in the shape [position][key, value][head][width].
type cache struct {
	*op.Cache
	pages map[int32][]uint16
}

func pageHalves(c *op.Cache) int { return backend.PageTokens * 2 * c.Heads * c.HeadWidth }

func (c *cache) page(number int32) []uint16 {
	if c.pages[number] == nil {
		c.pages[number] = make([]uint16, pageHalves(c.Cache))
	}
	return c.pages[number]
}

func (c *cache) copyPage(from, to int32) { c.pages[to] = slices.Clone(c.page(from)) }

// at returns the keys and the values of all heads at one position of a span's sequence.
func (c *cache) at(s backend.Span, position int) (keys, values []uint16) {
	width := c.Heads * c.HeadWidth
	slot := c.page(s.Pages[position/backend.PageTokens])[position%backend.PageTokens*2*width:]
	return slot[:width], slot[width : 2*width]
}
