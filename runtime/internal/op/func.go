package op

import (
	"errors"
	"fmt"
)

// A Func is what an op computes: a pointer to one of the types in this package.
// Their comments are the specification, and the ref backend is its executable
// form. Ops may share a Func, and a backend may use that to share work.
type Func interface {
	// Kind is the name of the function, without its parameters.
	Kind() string
	// check reports why the function cannot map in to out.
	check(in []Value, out Value) error
}

var errNeedsBatch = errors.New("needs the whole batch, not selected rows")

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
