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
	stored := make(map[*Cache]bool)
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
		if c := o.Cache(); c != nil {
			if o.Stores() == stored[c] {
				return fmt.Errorf("%s: the first op on the cache %s must store, and no other", o.Name, c.Name)
			}
			stored[c] = true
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
