package op

import (
	"errors"
	"fmt"
	"slices"
)

// Validate reports the first op whose sizes do not fit together, or that reads
// a value which nothing has defined. Kernels rely on a valid program and do not
// check sizes again.
func (p *Program) Validate() error {
	passes, stored := p.AllPasses(), make(map[*Cache]bool)
	for i, pass := range passes {
		ops := p.Ops[pass.Start:]
		if i+1 < len(passes) {
			ops = p.Ops[pass.Start:passes[i+1].Start]
		}
		if err := pass.validate(ops, p.Values(), stored); err != nil {
			return err
		}
	}
	return nil
}

func (p Pass) validate(ops []Op, values int, stored map[*Cache]bool) error {
	defined := make(map[int]Value, len(ops))
	isFree := func(v Value) bool { return v.ID >= 0 && v.ID < values && defined[v.ID].Width == 0 }
	for _, v := range p.Inputs {
		if !isFree(v) || v.Width <= 0 || slices.Contains(p.Outputs, v) {
			return fmt.Errorf("the input value %d is taken, empty, out of range or an output", v.ID)
		}
		defined[v.ID] = v
	}
	for _, o := range ops {
		for _, v := range o.In {
			if defined[v.ID] != v {
				return fmt.Errorf("%s: reads value %d, which no earlier op defines", o.Name, v.ID)
			}
		}
		if !isFree(o.Out) {
			return fmt.Errorf("%s: value %d is taken or out of range", o.Name, o.Out.ID)
		}
		if err := o.Validate(); err != nil {
			return err
		}
		if c := o.Cache(); c != nil {
			if o.Stores() == stored[c] && (!c.Transient || !o.Stores()) {
				return fmt.Errorf("%s: the first op on the cache %s must store, and no other unless it is transient", o.Name, c.Name)
			}
			stored[c] = true
		}
		defined[o.Out.ID] = o.Out
	}
	if len(p.Outputs) == 0 || slices.ContainsFunc(p.Outputs, func(v Value) bool { return v.Width == 0 || defined[v.ID] != v }) {
		return errors.New("the program has no output, or one that no op defines")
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
