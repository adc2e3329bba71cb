package op

import (
	"errors"
	"fmt"
)

// Validate reports the first op whose sizes do not fit together, or that reads
// a value which nothing has defined. Kernels rely on a valid program and do not
// check sizes again.
func (p *Program) Validate() error {
	defined := make(map[int]Value, len(p.Ops))
	for _, o := range p.Ops {
		for _, v := range o.In {
			if defined[v.ID] != v {
				return fmt.Errorf("%s: reads value %d, which no earlier op defines", o.Name, v.ID)
			}
		}
		if _, again := defined[o.Out.ID]; again || o.Out.ID < 0 || o.Out.ID >= len(p.Ops) {
			return fmt.Errorf("%s: value %d is taken or out of range", o.Name, o.Out.ID)
		}
		if err := o.Validate(); err != nil {
			return err
		}
		defined[o.Out.ID] = o.Out
	}
	if defined[p.Logits.ID] != p.Logits || !p.Logits.Selected {
		return errors.New("the program's logits are not a selected value that an op defines")
	}
	return nil
}

// Validate reports why the op's sizes do not fit together.
func (o Op) Validate() error {
	if o.Out.Width <= 0 {
		return fmt.Errorf("%s: has an empty result", o.Name)
	}
	if err := o.Func.check(o.In, o.Out); err != nil {
		return fmt.Errorf("%s: %w", o.Name, err)
	}
	return nil
}

// inputs checks that there is one input of each width, with the given kind of rows.
func inputs(in []Value, selected bool, widths ...int) error {
	if len(in) != len(widths) {
		return fmt.Errorf("has %d inputs, want %d", len(in), len(widths))
	}
	for i, v := range in {
		if v.Width != widths[i] {
			return fmt.Errorf("input %d is %d wide, want %d", i, v.Width, widths[i])
		}
		if v.Selected != selected {
			return errors.New("mixes selected rows with a whole batch")
		}
	}
	return nil
}

func (m *Matrix) check() error {
	switch {
	case !m.Type.Supported():
		return fmt.Errorf("tensor %s has the unsupported type %s", m.Name, m.Type)
	case m.Rows <= 0 || m.Cols <= 0 || m.Cols%m.Type.BlockValues() != 0:
		return fmt.Errorf("tensor %s: %d rows of %d values are not whole %s blocks", m.Name, m.Rows, m.Cols, m.Type)
	case len(m.Data) != m.Rows*m.Type.RowBytes(m.Cols):
		return fmt.Errorf("tensor %s has %d bytes, want %d", m.Name, len(m.Data), m.Rows*m.Type.RowBytes(m.Cols))
	}
	return nil
}

var errNeedsPositions = errors.New("needs the whole batch, not selected rows")

func (f *Embed) check(in []Value, out Value) error {
	if out.Selected {
		return errNeedsPositions
	}
	if out.Width != f.Table.Cols {
		return fmt.Errorf("is %d wide, but its table is %d wide", out.Width, f.Table.Cols)
	}
	return errors.Join(f.Table.check(), inputs(in, false))
}

func (f *Norm) check(in []Value, out Value) error {
	if len(f.Gain) == 0 || out.Width%len(f.Gain) != 0 {
		return fmt.Errorf("%d gains do not divide a row of %d", len(f.Gain), out.Width)
	}
	return inputs(in, out.Selected, out.Width)
}

func (f *MatMul) check(in []Value, out Value) error {
	if err := f.Weights.check(); err != nil {
		return err
	}
	if out.Width != f.Weights.Rows || f.Bias != nil && len(f.Bias) != out.Width {
		return fmt.Errorf("is %d wide, with %d weight rows and %d biases", out.Width, f.Weights.Rows, len(f.Bias))
	}
	return inputs(in, out.Selected, f.Weights.Cols)
}

func (*Add) check(in []Value, out Value) error {
	return inputs(in, out.Selected, out.Width, out.Width)
}

func (*GLU) check(in []Value, out Value) error {
	return inputs(in, out.Selected, out.Width, out.Width)
}

func (f *Rope) check(in []Value, out Value) error {
	if out.Selected {
		return errNeedsPositions
	}
	if len(f.Freqs) == 0 || 2*len(f.Freqs) > f.HeadWidth || out.Width%f.HeadWidth != 0 {
		return fmt.Errorf("cannot rotate %d pairs in heads of %d in a row of %d", len(f.Freqs), f.HeadWidth, out.Width)
	}
	return inputs(in, false, out.Width)
}

func (f *Attention) check(in []Value, out Value) error {
	c := f.Cache
	switch {
	case out.Selected:
		return errNeedsPositions
	case c.HeadWidth <= 0 || c.HeadWidth > MaxHeadWidth:
		return fmt.Errorf("heads are %d wide; the limit is %d", c.HeadWidth, MaxHeadWidth)
	case c.Heads <= 0 || f.Heads%c.Heads != 0 || out.Width != f.Heads*c.HeadWidth:
		return fmt.Errorf("%d query heads and %d cache heads of %d do not make a row of %d", f.Heads, c.Heads, c.HeadWidth, out.Width)
	case f.Sinks != nil && len(f.Sinks) != f.Heads:
		return fmt.Errorf("has %d sinks for %d heads", len(f.Sinks), f.Heads)
	case f.Window < 0:
		return fmt.Errorf("has a window of %d", f.Window)
	}
	return inputs(in, false, out.Width, c.Heads*c.HeadWidth, c.Heads*c.HeadWidth)
}

func (*Select) check(in []Value, out Value) error {
	if !out.Selected {
		return errors.New("its result is not marked as selected")
	}
	return inputs(in, false, out.Width)
}
