package plan

import (
	"context"
	"fmt"
	"io"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

const (
	width = 32
	// A block of testProgram has two matrices, and the output has one.
	matrixBytes = 4 * width * width
	blockBytes  = 2 * matrixBytes
	// pageBytes is what a fake device charges for a page of one cache.
	pageBytes = 16
)

// testProgram has the data flow of a transformer: residuals that outlive several
// ops, a value that is read thrice, and a cache in each block.
func testProgram(blocks int) *op.Program {
	p := &op.Program{Layers: blocks}
	matrix := func() *op.Matrix {
		return &op.Matrix{Type: quant.F32, Rows: width, Cols: width, Data: make([]byte, matrixBytes)}
	}
	add := func(layer int, name string, f op.Func, in ...op.Value) op.Value {
		_, selects := f.(*op.Select)
		out := op.Value{ID: len(p.Ops), Width: width, Selected: selects || len(in) > 0 && in[0].Selected}
		p.Ops = append(p.Ops, op.Op{Name: fmt.Sprintf("blk.%d.%s", layer, name), Layer: layer, Func: f, In: in, Out: out})
		return out
	}
	x := add(-1, "embed", &op.Embed{Table: matrix()})
	for l := range blocks {
		h := add(l, "qkv", &op.MatMul{Weights: matrix()}, x)
		h = add(l, "attention", &op.Attention{Cache: &op.Cache{Heads: 1, HeadWidth: width}, Heads: 1}, h, h, h)
		x = add(l, "sum", &op.Add{}, x, h)
		x = add(l, "gate", &op.GLU{}, x, add(l, "up", &op.MatMul{Weights: matrix()}, x))
	}
	p.Outputs = []op.Value{add(blocks, "output", &op.MatMul{Weights: matrix()}, add(blocks, "select", &op.Select{}, x))}
	return p
}

// A fake device stands for any op with a hash of its inputs, so that a value
// that is misrouted or overwritten changes the logits.
type fake struct {
	info   backend.Info
	refuse func(op.Op, backend.Limits) error
	// real, unless zero, is what it can allocate, whatever info claims.
	real       int64
	compileErr error
	compiles   int
	open       int
	// streamedRuns counts the runs of streamed segments.
	streamedRuns int
}

func newHost(free int64) *fake {
	return &fake{info: backend.Info{Backend: "cpu", Name: "plain", Free: free}}
}

func newGPU(free int64) *fake {
	return &fake{info: backend.Info{Backend: "cuda", Name: "Card", Free: free}}
}

func (f *fake) Info() backend.Info { return f.info }
func (f *fake) Close() error       { return nil }

func (f *fake) Check(o op.Op, l backend.Limits) error {
	if f.refuse == nil {
		return nil
	}
	return f.refuse(o, l)
}

func (f *fake) Size(part backend.Part, l backend.Limits) (size backend.Bytes) {
	if part.Streamed {
		return backend.Bytes{Scratch: blockBytes}
	}
	for _, s := range part.Segments {
		for _, o := range s.Ops {
			for _, m := range o.Matrices() {
				if f.info.Backend != "cpu" {
					size.Weights += int64(len(m.Data))
				}
			}
			if o.Cache() != nil {
				size.State += pageBytes * int64(l.Pages)
			}
		}
	}
	return size
}

func (f *fake) Compile(_ context.Context, part backend.Part, l backend.Limits) (backend.Executable, error) {
	f.compiles++
	if f.compileErr != nil {
		return nil, f.compileErr
	}
	if f.real > 0 && f.Size(part, l).Total() > f.real {
		return nil, fmt.Errorf("allocating: %w", backend.ErrOutOfMemory)
	}
	e := &fakeExecutable{device: f, part: part, limits: l, values: map[int][]float32{}}
	for _, s := range part.Segments {
		for _, o := range s.Ops {
			if err := f.Check(o, l); err != nil {
				return nil, err
			}
			for _, v := range append(o.In[:len(o.In):len(o.In)], o.Out) {
				e.values[v.ID] = make([]float32, l.Rows*v.Width)
			}
		}
	}
	f.open++
	return e, nil
}

type fakeExecutable struct {
	device *fake
	part   backend.Part
	limits backend.Limits
	values map[int][]float32
	state  [1]byte
}

func (e *fakeExecutable) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := e.part.CheckRun(e.limits, segment, b, in, out); err != nil {
		return err
	}
	if e.part.Streamed {
		e.device.streamedRuns++
	}
	for _, rows := range e.values {
		clear(rows)
	}
	// Clearing out first exposes a buffer that is also an input.
	for _, rows := range out {
		clear(rows)
	}
	s := &e.part.Segments[segment]
	for i, v := range s.In {
		copy(e.values[v.ID], in[i])
	}
	for _, o := range s.Ops {
		for i := range b.RowsOf(o.Out) * width {
			hash := o.Out.ID + i + int(b.Tokens[i/width])
			for _, v := range o.In {
				hash = (hash*31 + int(e.values[v.ID][i])) % 65521
			}
			e.values[o.Out.ID][i] = float32(hash)
		}
	}
	for i, v := range s.Out {
		copy(out[i], e.values[v.ID])
	}
	return nil
}

func (e *fakeExecutable) Save(_ backend.StateRef, w io.Writer) error {
	_, err := w.Write(e.state[:])
	return err
}

func (e *fakeExecutable) Load(_ backend.StateRef, r io.Reader) error {
	_, err := io.ReadFull(r, e.state[:])
	return err
}

func (e *fakeExecutable) Close() error {
	e.device.open--
	return nil
}

func devices(fakes ...*fake) []backend.Device {
	var list []backend.Device
	for _, f := range fakes {
		list = append(list, f)
	}
	return list
}
