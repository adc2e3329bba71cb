package gpu

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

// A field that the kernels ignore would give wrong answers in silence. Add one
// here when they honour it, or when Check refuses it.
func TestEveryFieldIsAccountedFor(t *testing.T) {
	for value, want := range map[any]string{
		(*op.Embed)(nil):      "Table By",
		(*op.MatMul)(nil):     "Weights Bias Prefill Coarse",
		(*op.Norm)(nil):       "Gain Epsilon Center Bias",
		(*op.Add)(nil):        "",
		(*op.Scale)(nil):      "Factors",
		(*op.Clamp)(nil):      "Low High",
		(*op.Mask)(nil):       "",
		(*op.Slice)(nil):      "Start Run Stride",
		(*op.Select)(nil):     "",
		(*op.Activate)(nil):   "Activation Cap",
		(*op.GLU)(nil):        "Activation",
		(*op.Rope)(nil):       "HeadWidth Freqs Scale Halves Growth Period Axes",
		(*op.Attention)(nil):  "Cache Heads Scale Window Bidirectional Cap DistanceBias Sinks",
		(*op.Cache)(nil):      "Name Heads HeadWidth NarrowValues Latent Window Keys Values Transient",
		(*op.Experts)(nil):    "Count Used Gate Up Down Activation",
		(*op.Bank)(nil):       "Weights First Stride Rows Scales Bias",
		(*op.Conv)(nil):       "State Taps Weights Bias Activation",
		(*op.DeltaNet)(nil):   "State Heads KeyHeads HeadWidth Decay DecayBias Epsilon Grouped",
		(*op.Scan)(nil):       "State Heads HeadWidth Groups StateSize Decay StepBias Skip",
		(*op.Route)(nil):      "Used Sigmoid Normalize Bias Scale Groups UsedGroups",
		(*op.XIELU)(nil):      "Slope Positive Negative",
		(*op.Concat)(nil):     "Heads",
		(*op.HeadMatMul)(nil): "Weights Heads",
	} {
		for field := range reflect.TypeOf(value).Elem().Fields() {
			if !slices.Contains(strings.Fields(want), field.Name) {
				t.Errorf("%T has the new field %s", value, field.Name)
			}
		}
	}
	if next := op.Identity + 1; !strings.HasPrefix(next.String(), "Activation(") {
		t.Errorf("there is the new activation %s", next)
	}
}

// A rehearsal computes with ref, and counts the kernels that a GPU would launch.
type rehearsal struct {
	backend.Device
	gpu      *device
	launched map[kernel]int
}

type rehearsed struct {
	backend.Executable
	program  *program
	launched map[kernel]int
}

func (r rehearsal) Compile(ctx context.Context, part backend.Part, l backend.Limits) (backend.Executable, error) {
	e, err := r.Device.Compile(ctx, part, l)
	return rehearsed{e, r.gpu.lower(part, l), r.launched}, err
}

func (r rehearsed) Run(segment int, b *backend.Batch, in, out [][]float32) error {
	if err := r.Executable.Run(segment, b, in, out); err != nil {
		return err
	}
	p := r.program
	_, shape := p.tables.write(make([]byte, p.tables.buffer.bytes), b, p.limits)
	return p.record(p.segments[segment], shape, func(_ *step, k kernel) bool {
		r.launched[k]++
		return false
	})
}

// selfTestLaunches rehearses the self-test on a GPU with tensor cores.
func selfTestLaunches(t *testing.T, v Variants) map[kernel]int {
	r := rehearsal{ref.New(), unopened(), map[kernel]int{describe: 1, sweep: 1, repack: 1}}
	r.gpu.features.tensorTypes, r.gpu.features.tensorCores = 1<<quant.Q8_0, 1
	r.gpu.traits.Specialized = v["matrices"] != ""
	r.gpu.Use(v)
	r.gpu.traits.Specialized = false
	backendtest.Run(t, r, backendtest.Options{Types: []quant.Type{quant.Q8_0, quant.F32}, Quick: true})
	return r.launched
}

// The self-test is all that stands between a kernel that hardware runs wrongly and a user.
func TestSelfTestLaunchesEveryKernel(t *testing.T) {
	launched := selfTestLaunches(t, nil)
	for k := range kernelCount {
		if launched[k] == 0 {
			t.Errorf("%s is never launched", kernelTable[k].name)
		}
	}
}

// The last variant of split-K is off. The one between only makes more of the same splits.
func TestSelfTestReachesEveryChoice(t *testing.T) {
	defaults := selfTestLaunches(t, nil)
	for _, c := range choices {
		if last := c.Variants[len(c.Variants)-1]; maps.Equal(selfTestLaunches(t, Variants{c.Name: last}), defaults) {
			t.Errorf("%q for %q changes no launch", last, c.Name)
		}
	}
}
