package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// Limits that come from the size of a grid, and from 32-bit offsets in kernels.
const (
	mostBlocks  = 65535
	mostRows    = 16384
	mostWidth   = mostBlocks * 2 * tileRows
	mostSlabs   = 1 << 30 // in an operand
	mostPages   = 1 << 24
	headQuantum = 4
)

func (d *device) Check(o op.Op, l backend.Limits) error {
	if err := d.checkKernels(o, l); err != nil || d.traits.LargestAllocation == 0 {
		return err
	}
	alone := backend.Segment{Ops: []op.Op{o}, In: o.In, Out: []op.Value{o.Out}}
	p := d.lower(backend.Part{Segments: []backend.Segment{alone}}, l)
	for _, b := range slices.Concat(p.weights, p.state, p.scratch) {
		if b.bytes > d.traits.LargestAllocation {
			return fmt.Errorf("it needs %s in one piece, and the driver allows %s", units.Bytes(b.bytes), units.Bytes(d.traits.LargestAllocation))
		}
	}
	return nil
}

func (d *device) checkKernels(o op.Op, l backend.Limits) error {
	switch {
	case l.Rows > mostRows:
		return fmt.Errorf("a GPU takes at most %d tokens in a batch", mostRows)
	case max(l.Pages, l.WindowPages) > mostPages || min(l.Spans, l.Rows)*l.Pages > 1<<29:
		return errors.New("the cache has too many pages for a GPU")
	case o.Out.Width > mostWidth:
		return fmt.Errorf("a GPU takes rows of at most %d values", mostWidth)
	}
	rows := bucket(min(l.Rows, l.RowsOf(o.Out)))
	switch f := o.Func.(type) {
	case *op.Embed, *op.MatMul:
		return d.checkMatrix(o.Weights(), rows)
	case *op.HeadMatMul:
		return cmp.Or(checkHeads(f.Heads), d.checkMatrix(f.Weights, f.Heads*rows))
	case *op.Experts:
		return d.checkExperts(o, placesFor(f, rows))
	case *op.Attention:
		return checkCache(f.Cache)
	case *op.DeltaNet:
		return checkHeads(f.Heads)
	case *op.Norm, *op.Add, *op.Clamp, *op.Mask, *op.Scale, *op.Slice, *op.Select, *op.Activate, *op.GLU, *op.Rope, *op.Conv,
		*op.Route, *op.XIELU, *op.Concat, *op.Scan:
		return nil
	}
	return fmt.Errorf("there is no GPU kernel for %s", o.Func.Kind())
}

func (d *device) checkMatrix(m *op.Matrix, rows int) error {
	switch {
	case !hasFormat(m.Type):
		return fmt.Errorf("there is no GPU kernel for %s", m.Type)
	case !d.features.types.has(m.Type):
		return fmt.Errorf("the GPU kernels were compiled without %s", m.Type)
	case m.Cols > mostWidth || slabsOf(m.Type, m.Cols)*rows > mostSlabs:
		return fmt.Errorf("rows of %d values are too long for a GPU", m.Cols)
	}
	return nil
}

func (d *device) checkExperts(o op.Op, places int) error {
	if places > mostBlocks {
		return errors.New("a batch chooses too many experts for a GPU; lower -ub")
	}
	for _, m := range o.Matrices() {
		if err := d.checkMatrix(m, places); err != nil {
			return err
		}
		if m.Cols > mostWidth/2 {
			return fmt.Errorf("a GPU takes experts of at most %d rows", mostWidth/2)
		}
	}
	return nil
}

func checkCache(c *op.Cache) error {
	for _, t := range []op.CacheType{c.Keys, c.Values} {
		if t != op.CacheF16 && t != op.CacheQ8 {
			return fmt.Errorf("there is no GPU kernel for a cache of %s", t.Encoding())
		}
	}
	if c.HeadWidth%headQuantum != 0 || c.ValueWidth()%headQuantum != 0 {
		return fmt.Errorf("a GPU takes heads whose width is a multiple of %d", headQuantum)
	}
	return checkHeads(c.Heads)
}

func checkHeads(heads int) error {
	if heads > mostBlocks {
		return fmt.Errorf("a GPU takes at most %d heads", mostBlocks)
	}
	return nil
}
