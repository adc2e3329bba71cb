//go:build full && linux && amd64

package vulkan

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/mesa"
	shaders "mkbundle/kernels/vulkan"
)

var here = flag.Bool("this-driver", false, "check the shaders for spills with this environment's first driver, in place of RADV")

// hotShaders are those in which a model spends its time.
func hotShaders(g *GPU) (specs []driver.Spec) {
	products := []string{"multiply_vectors_1", "multiply_vectors_4", "multiply_vectors_8", "multiply_plain_32", "multiply_plain_64"}
	if g.HasMatrices() {
		products = append(products, "multiply_tensor_32", "multiply_tensor_64")
	}
	for _, t := range []quant.Type{quant.F16, quant.Q4_0, quant.Q8_0, quant.Q2_K, quant.Q4_K, quant.Q6_K, quant.IQ4_XS, quant.IQ1_M} {
		for _, name := range products {
			specs = append(specs, driver.Spec{Name: name, Threads: 256, Types: [2]quant.Type{t}})
		}
	}
	for _, t := range []quant.Type{quant.F16, quant.Q8_0} {
		for _, name := range []string{"attend_split", "attend_plain", "rotate_and_store"} {
			specs = append(specs, driver.Spec{Name: name, Threads: 256, Types: [2]quant.Type{t, t}})
		}
		if width := g.widestTensorHead(); width > 0 {
			specs = append(specs, driver.Spec{Name: fmt.Sprint("attend_tensor_", width), Threads: 128, Types: [2]quant.Type{t, t}})
		}
	}
	return append(specs, driver.Spec{Name: "normalize", Threads: 256}, driver.Spec{Name: "delta_rule_128", Threads: 128}, driver.Spec{Name: "selective_scan", Threads: 128})
}

// statistics returns what the driver's compiler says of a pipeline.
func statistics(t *testing.T, l *logical, pipeline driver.Kernel) map[string]uint32 {
	type statistic struct {
		head
		name, _ [256]byte
		_       uint32
		value   uint64
	}
	which := &struct {
		head
		pipeline handle
		_        uint32
	}{head: head{kind: 1000269003}, pipeline: handle(pipeline)}
	var all [64]statistic
	for i := range all {
		all[i].kind = 1000269004
	}
	count := uint32(len(all))
	must(0, l.call("vkGetPipelineExecutableStatisticsKHR", l.handle, uintptr(pointer(which)), uintptr(pointer(&count)), uintptr(pointer(&all))))(t)
	values := map[string]uint32{}
	for _, s := range all[:count] {
		values[goString(s.name[:])] = uint32(s.value)
	}
	return values
}

func buildsWithoutSpills(t *testing.T, g *GPU) {
	const captureStatistics = 0x40
	l := must(g.openLogical(Options{}, extension{"VK_KHR_pipeline_executable_properties", []feature{{kind: 1000269000, fields: 1}}}))(t)
	defer l.close()
	l.pipelines.flags = captureStatistics
	for _, spec := range hotShaders(g) {
		s := statistics(t, l, must(l.Kernel(spec))(t))
		// RADV's names, and then ANV's.
		spills, known := s["Spilled VGPRs"]
		if !known {
			spills, known = s["Spill Count"]
		}
		text := fmt.Sprintf("%s %s: %d registers, %d spilled, %d bytes of scratch, %d shared, %d instructions", spec.Name, spec.Types[0],
			s["VGPRs"], spills, s["Scratch size"]+s["Scratch Memory Size"], s["LDS size"]+s["Workgroup Memory Size"], s["Instructions"]+s["Instruction Count"])
		if t.Log(text); !known || spills+s["Scratch size"]+s["Scratch Memory Size"] > 0 || s["LDS size"] > shaders.SharedBytes {
			t.Errorf("%s; %v", text, known)
		}
	}
}

func TestHotShadersBuildWithoutSpills(t *testing.T) {
	if *here {
		buildsWithoutSpills(t, must(List())(t)[0])
		return
	}
	for family, want := range map[string]string{
		"renoir":  "subgroups of 64, bytes multiplied as floats",
		"navi21":  "subgroups of 32, integer dot products",
		"phoenix": "subgroups of 32, integer dot products, cooperative matrices of 16x16x16",
		"gfx1151": "subgroups of 32, integer dot products, cooperative matrices of 16x16x16",
	} {
		t.Run(family, func(t *testing.T) {
			if !mesa.Inside(t, append(mesa.RADV(t), "RADV_FORCE_FAMILY="+family)...) {
				return
			}
			g := must(List())(t)[0]
			if got := g.Arithmetic(); got != want {
				t.Errorf("it would use %s", got)
			}
			buildsWithoutSpills(t, g)
		})
	}
}

// Mesa's stand-in for the kernel's driver lets RADV open a Ryzen 5600G, which then computes nothing.
func TestAnAPUHasTwoHeaps(t *testing.T) {
	shim := mesa.Installed(t, "radv/usr/lib/x86_64-linux-gnu/libamdgpu_noop_drm_shim.so")
	if !mesa.Inside(t, append(mesa.RADV(t), "LD_PRELOAD="+shim, "AMDGPU_GPU_ID=renoir")...) {
		return
	}
	g := must(List())(t)[0]
	_, other := g.budget(g.heaps.host)
	t.Logf("%+v of %s, with %d bytes in the other heap", g.Properties, g.Driver, other)
	if !g.Integrated || g.Software || g.Problem != "" || g.PCI == "" || g.Processors > 8 || !strings.Contains(g.Name, "RENOIR") || g.OwnHeapIsCarveOut() {
		t.Errorf("the problem is %q", g.Problem)
	}
	if (g.Total+other/2)/other != 2 || g.largestAllocation < 1<<30 {
		t.Errorf("the largest allocation is %d", g.largestAllocation)
	}
	for _, heap := range []int{g.heaps.own, g.heaps.host} {
		if g.heaps.choose(^uint32(0), heap, 0, 0) < 0 {
			t.Errorf("heap %d has no type of memory", heap)
		}
	}
}
