package gpu

import (
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/model"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wholeModel(t *testing.T, o testmodel.Options) backend.Part {
	program := must(model.Load(testmodel.File(o), model.Options{}))(t).Program
	return backend.Part{Segments: []backend.Segment{{Ops: program.Ops, Out: program.Outputs}}}
}

// unopened is a device that can lower, check and size, but not launch.
func unopened(types ...quant.Type) *device {
	d := &device{processors: 132, packBytes: 256 << 20}
	d.traits.WidestTensorHead = 256
	for _, t := range types {
		d.features.types |= 1 << t
	}
	return d
}
