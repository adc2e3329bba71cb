//go:build full && linux && amd64

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/mesa"
	"mkbundle/internal/testkit/sysroot"
)

// lavapipe returns a machine with Mesa's software driver, and with no compiler and no other GPU.
func lavapipe(t *testing.T, env ...string) *machine {
	t.Helper()
	return nvidia(t, with(append(mesa.Lavapipe(t), "PATH="), env...)...)
}

var buildLoader sync.Once

// ryzenWithMesa returns a Ryzen 5600G without ROCm, whose Vulkan driver is lavapipe in disguise.
func ryzenWithMesa(t *testing.T, env ...string) *machine {
	t.Helper()
	folder := harness.Shared("vulkan-loader")
	m := lavapipe(t, with([]string{"LD_LIBRARY_PATH=" + folder, "MKBUNDLE_EMULATE="}, env...)...)
	buildLoader.Do(func() {
		must(t, os.Mkdir(folder, 0o755))
		genuine := fmt.Sprintf("-DREAL_LOADER=%q", mesa.Installed(t, "vulkan/lib/libvulkan.so.1"))
		// lavapipe needs a newer libstdc++ than the system's.
		output, err := exec.Command("g++", "-shared", "-fPIC", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL", genuine,
			"testdata/vulkan_loader.cc", "-o", filepath.Join(folder, "libvulkan.so.1")).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	})
	must(t, sysroot.Write(m.root, sysroot.Ryzen5600G))
	return m
}

func TestVulkanOnASoftwareDriver(t *testing.T) {
	m := lavapipe(t, "MKBUNDLE_EMULATE=")
	if got := m.run(); got.OK(t) == "" || got.Stderr != "" {
		t.Errorf("it said %q", got.Stderr)
	}
	m.run("--gpu", "vulkan").Refused(t, 1, "--gpu vulkan", "llvmpipe", "software driver")

	m.set("MKBUNDLE_EMULATE=1")
	says(t, m.agrees("vulkan", "-v"), "all 5 layers on llvmpipe", "[emulated]", "confinement: seccomp")
	says(t, m.agrees("vulkan", "--gpu", "vk", "-ngl", "3"), "3 of 5 layers on llvmpipe")
	says(t, m.agrees("vulkan", "-nkvo", "-v"), "4 ops run apart")
	if kept, _ := filepath.Glob(m.path("home/.cache/mkbundle/gpu/*")); len(kept) != 2 || !strings.Contains(kept[0], "pipelines-") {
		t.Errorf("the cache has %v, want the pipelines and a verdict", kept)
	}

	for variable, phrase := range map[string]string{
		"GGML_VK_VISIBLE_DEVICES=1": "GGML_VK_VISIBLE_DEVICES hides it", "VK_DRIVER_FILES=/none.json": "no Vulkan driver can use a GPU",
	} {
		other := *m
		other.env = with(m.env, variable)
		other.run("--gpu", "vulkan").Refused(t, 1, phrase)
	}
	m.set("CUDA_VISIBLE_DEVICES=-1")
	m.onCPU([]string{"-ngl", "99"}, "no GPU was found")
}

func TestARyzenWithoutROCm(t *testing.T) {
	lost := filepath.Join(t.TempDir(), "lost")
	// The model fits neither heap beside the driver's own needs.
	m := ryzenWithMesa(t, "STANDIN_OWN_HEAP=2500000", "STANDIN_LOST="+lost)
	m.onCPU(nil, "cannot use Stand-in Radeon: hipcc was not found", "and through Vulkan, it measured slower than the CPU")
	said := m.agrees("vulkan", "-ngl", "99")
	if says(t, said, "all 5 layers on Stand-in Radeon", "unified memory"); strings.Contains(said, "hipcc") {
		t.Errorf("it said:\n%s", said)
	}

	s := m.command(with(smallServer, "-ngl", "99")...).Serve(t)
	request := harness.JSON{"prompt": "Hello", "n_predict": 1}
	s.Call(t, "/completion", request, new(completion))
	must(t, os.WriteFile(lost, nil, 0o600))
	for _, c := range []struct {
		path   string
		body   harness.JSON
		status int
	}{{"/completion", request, http.StatusInternalServerError}, {"/health", nil, http.StatusServiceUnavailable}, {"/completion", request, http.StatusInternalServerError}} {
		if status, text := s.Fetch(t, c.path, c.body); status != c.status || !strings.Contains(text, "the GPU was lost: Stand-in Radeon") {
			t.Errorf("%s: status %d: %s", c.path, status, text)
		}
	}
	must(t, os.Remove(lost))

	m.set("HIP_VISIBLE_DEVICES=-1")
	m.onCPU([]string{"-ngl", "99"}, "HIP_VISIBLE_DEVICES hides it")
}

func TestVulkanRetreatsFromBadMatrices(t *testing.T) {
	m := ryzenWithMesa(t, "STANDIN_BAD_MATRICES=1", "STANDIN_OWN_HEAP=8000000")
	d := m.diagnose("-ngl", "99", "--uma", "off")
	if len(d.GPUs) != 1 || d.Placement.Backend != "vulkan" {
		t.Fatalf("got %+v", d)
	}
	g := d.GPUs[0]
	if g.API != "vulkan" || g.Vendor != "AMD" || !g.Integrated || g.Free > 8000000 || strings.Contains(g.Arithmetic, "matrices") || len(g.Attempts) != 2 ||
		g.Attempts[1].SelfTest != "passed" || !strings.Contains(g.Attempts[1].Problem, "cooperative matrices failed") {
		t.Errorf("got %+v", g)
	}
}

func TestHIPGoesBeforeVulkanAndTheGPUCountsOnce(t *testing.T) {
	m := ryzenWithMesa(t, "HSA_OVERRIDE_GFX_VERSION=9.0.0", "STANDIN_ARCH=gfx900", "STANDIN_INTEGRATED=1", "MKBUNDLE_EMULATE=1")
	m.set(m.standins.Env()[0])
	if d := m.diagnose(); len(d.GPUs) != 1 || d.GPUs[0].API != "hip" || d.Placement.Backend != "hip" {
		t.Errorf("got %+v", d)
	}
}

func TestRealModelOnVulkan(t *testing.T) {
	const (
		prompt    = "The history of the canal begins in the eighteenth century, when merchants of the city first asked the"
		positions = 64
	)
	flags := []string{"-c", "128", "-ub", "32", "-np", "1"}
	t.Run("F16", func(t *testing.T) {
		m := lavapipe(t)
		m.bundle = harness.RealBundle(t, "f16")
		gpu := m.agreesWithin(1e-4, prompt, positions, "vulkan", flags)
		says(t, gpu.Stderr.String(), "all 31 layers on llvmpipe")
		m.agreesWithin(1e-4, "The capital of France is", 4, "vulkan", with(flags, "-ngl", "8", "-nkvo"))
	})
	t.Run("Q8_0", func(t *testing.T) {
		m := lavapipe(t)
		m.bundle = harness.RealBundle(t, "q8_0")
		// The reference has the same weights, and rounds no activations to 8 bits.
		widened := harness.Pack(t, realWeights(t, "q8_0"), "--quant", "f16")
		reference, cpu := harness.Serve(t, widened, greedy...), harness.Serve(t, m.bundle, greedy...)
		gpu, context := m.command(with(greedy, flags...)...).Serve(t), tokenize(t, cpu, prompt)
		says(t, gpu.Stderr.String(), "all 31 layers on llvmpipe")
		want := write(t, reference, context, positions)
		ofGPU, ofCPU := divergence(want, follow(t, gpu, context, want)), divergence(want, follow(t, cpu, context, want))
		if t.Logf("mean divergence: %.2g, and the CPU's %.2g", ofGPU, ofCPU); !(ofGPU < 1.5*ofCPU) {
			t.Fail()
		}

		// Unified memory holds the weights, so the file's pages must be gone.
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", gpu.Pid))
		must(t, err)
		if resident := residentOf(t, string(maps), m.bundle); resident > 48<<10 {
			t.Errorf("%.0f KiB of the bundle are resident", resident)
		}

		chat := m.command(with(flags, "chat", "--temp", "0", "-n", "8", "--system-prompt", "")...)
		chat.Stdin = strings.NewReader("What is the capital of France?\n")
		answer := chat.Run(t)
		says(t, answer.OK(t)+answer.Stderr, "Paris", "all 31 layers on llvmpipe")
	})
}

// residentOf adds up the resident KiB of a file's mappings in /proc/PID/smaps.
func residentOf(t *testing.T, smaps, path string) (total float64) {
	mappings := strings.Split(smaps, " "+path+"\n")[1:]
	if len(mappings) == 0 {
		t.Fatalf("%s is not mapped", path)
	}
	for _, fields := range mappings {
		total += number(t, fields, `Rss:\s+(\d+) kB`)
	}
	return total
}
