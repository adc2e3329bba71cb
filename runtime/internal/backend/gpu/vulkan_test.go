//go:build full && linux && amd64

package gpu

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gpu/vulkan"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/mesa"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

// onLavapipe runs a test under the validation layers, with subgroups of a size.
func onLavapipe(t *testing.T, subgroup int, o vulkan.Options, test func(*device)) {
	env := slices.Concat(mesa.Lavapipe(t), mesa.Validation(t), mesa.Subgroups(t, subgroup), []string{mesa.Unoptimized})
	if !mesa.Inside(t, env...) {
		return
	}
	opened := must(must(vulkan.List())(t)[0].Open(o))(t)
	if how := opened.Arithmetic(); !strings.HasPrefix(how, fmt.Sprintf("subgroups of %d,", subgroup)) ||
		strings.Contains(how, "integer") != o.Dot || strings.Contains(how, "matrices") == o.NoMatrices {
		t.Fatalf("the driver gives %s", how)
	}
	if maps := must(os.ReadFile("/proc/self/maps"))(t); !bytes.Contains(maps, []byte("libVkLayer_khronos_validation")) {
		t.Fatal("the validation layers are not loaded")
	}
	dev := must(New(opened, Options{}))(t).(*device)
	test(dev)
	must(0, dev.Close())(t)
}

// Compiling a type's shaders takes lavapipe seconds, and unpacking does not depend on the
// subgroup. So the sizes share the types. The widest is by far the slowest to compile.
func TestVulkanConformance(t *testing.T) {
	covered := map[quant.Type]bool{quant.F8_E4M3: true}
	for _, c := range []struct {
		subgroup int
		dot      bool
		types    string
	}{
		{4, false, "F32 Q8_0 Q2_K Q4_1 Q5_0 Q5_1 Q6_K IQ4_XS NVFP4 IQ2_XXS IQ1_S IQ1_M TQ2_0"},
		{8, true, "F32 Q8_0 F16 BF16 IQ2_S Q2_K Q4_0 Q4_K Q3_K IQ4_NL MXFP4 IQ2_XS IQ3_XXS IQ3_S TQ1_0 Q1_0 Q2_0"},
		{16, false, "F32 Q8_0 Q5_K"},
	} {
		types := slices.DeleteFunc(slices.Clone(quant.Types()), func(t quant.Type) bool { return !slices.Contains(strings.Fields(c.types), t.String()) })
		for _, typ := range types {
			covered[typ] = true
		}
		t.Run(fmt.Sprint("subgroups of ", c.subgroup), func(t *testing.T) {
			onLavapipe(t, c.subgroup, vulkan.Options{Dot: c.dot, NoMatrices: true}, func(dev *device) {
				if got := Types(dev); len(got) != len(quant.Types())-1 || slices.Contains(got, quant.F8_E4M3) {
					t.Errorf("there are shaders for %v", got)
				}
				backendtest.Run(t, dev, backendtest.Options{Types: types})
				refinesOutliers(t, dev, types)
				t.Run("exact products", func(t *testing.T) { multipliesExactly(t, dev, types) })
				for _, v := range Alternatives(dev.Choices())[1:] {
					dev.Use(v)
					backendtest.Run(t, dev, backendtest.Options{Types: []quant.Type{quant.Q8_0}, Quick: true})
				}
			})
		})
	}
	if len(covered) != len(quant.Types()) {
		t.Errorf("only %v are covered", covered)
	}
}

// lavapipe has them only in subgroups of 8.
func TestVulkanCooperativeMatrices(t *testing.T) {
	onLavapipe(t, 8, vulkan.Options{Dot: true}, func(dev *device) {
		types := []quant.Type{quant.F16, quant.Q8_0, quant.Q2_K, quant.Q4_K}
		backendtest.Run(t, dev, backendtest.Options{Types: types, Quick: true})
		for _, only := range []string{"Experts/", "Attention/"} {
			backendtest.Run(t, dev, backendtest.Options{Types: types[1:2], Only: only})
		}
		refinesOutliers(t, dev, types)
		multipliesExactly(t, dev, types)
	})
}

// refinesOutliers leaves out the case that wants the same bits in every batch.
func refinesOutliers(t *testing.T, dev *device, types []quant.Type) {
	for _, only := range []string{"Outliers/fixed", "Outliers/changing", "Outliers/gated"} {
		backendtest.Run(t, dev, backendtest.Options{Types: types, Outliers: true, Only: only})
	}
}

func TestVulkanRunsEveryArchitecture(t *testing.T) {
	onLavapipe(t, 8, vulkan.Options{Dot: true, NoMatrices: true}, func(dev *device) { runsEveryArchitecture(t, dev) })
}

// A GPU that measured very slow gets its launches cut into single waves, each in a submission of its own.
func TestVulkanCutsLaunchesAndKeepsTheBits(t *testing.T) {
	onLavapipe(t, 8, vulkan.Options{Dot: true, NoMatrices: true}, func(dev *device) {
		part := wholeModel(t, testmodel.Options{Architecture: "qwen3moe", Type: quant.Q8_0, Layers: 1})
		want := must(converse(dev, part))(t)
		dev.pace = pace{1, 1, 1}
		if got := must(converse(dev, part))(t); !slices.Equal(got, want) {
			t.Error("the logits differ")
		}
		agreesWithRef(t, want, part)
	})
}

// Past the shallowest depth, a slow GPU also divides the positions of a batch that fills it.
func TestVulkanDividesLongAttention(t *testing.T) {
	onLavapipe(t, 8, vulkan.Options{Dot: true, NoMatrices: true}, func(dev *device) {
		const width, rows, positions = 8, 512, shallowest + 512
		dev.pace, dev.processors = pace{1, 1, 1}, 1
		in := []op.Value{{ID: 0, Width: width}, {ID: 1, Width: width}, {ID: 2, Width: width}}
		o := op.Op{Func: &op.Attention{Heads: 1, Scale: 1, Cache: &op.Cache{Heads: 1, HeadWidth: width}}, In: in, Out: op.Value{ID: 3, Width: width}}
		part := backend.Part{Segments: []backend.Segment{{Ops: []op.Op{o}, In: in, Out: []op.Value{o.Out}}}}
		attend := func(d backend.Device) []float32 {
			limits := backend.Limits{Rows: rows, Outputs: 1, Spans: 1, Pages: backend.PagesFor(positions)}
			e, random := must(d.Compile(t.Context(), part, limits))(t), rand.New(rand.NewPCG(1, 2))
			defer e.Close()
			x, y := make([]float32, 3*rows*width), make([]float32, rows*width)
			for start := 0; start < positions; start += rows {
				for i := range x {
					x[i] = float32(random.NormFloat64())
				}
				must(0, e.Run(0, spanAt(start, rows), slices.Collect(slices.Chunk(x, rows*width)), [][]float32{y}))(t)
			}
			return y
		}
		if off := relativeSquare(attend(dev), attend(ref.New())); !(off < 1e-6) {
			t.Errorf("the relative squared error is %.2g", off)
		}
	})
}

func TestVulkanStreamsWeights(t *testing.T) {
	onLavapipe(t, 8, vulkan.Options{Dot: true, NoMatrices: true}, func(dev *device) {
		part := feedForwards(5)
		resident := must(dev.Compile(t.Context(), part, smallLimits))(t)
		defer resident.Close()
		streamed := must(dev.Compile(t.Context(), backend.Part{Segments: part.Segments, Streamed: true}, smallLimits))(t)
		defer streamed.Close()
		streamsAlike(t, resident, streamed)
	})
}
