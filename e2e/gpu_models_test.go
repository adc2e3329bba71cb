//go:build full && linux && amd64

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

// Each model has a weight type that the other lacks, and the GPU holds all of only one.
func TestAConfinedServerLoadsModelsOnAGPU(t *testing.T) {
	m := nvidia(t)
	folder, half := t.TempDir(), gpuModel
	half.Type, half.Layers = quant.F16, 2
	place(t, folder, "a.gguf", harness.Model(t, gpuModel))
	place(t, folder, "b.gguf", harness.Model(t, half))
	m.bundle = harness.Mkbundle(t)
	flags := []string{"--server", "--models-dir", folder, "--gpu", "nvidia", "-c", "64", "-ub", "8", "-np", "1", "-n", "1", "--temp", "0"}

	s := m.command(with(flags, "--models-max", "1", "-v")...).Serve(t)
	says(t, s.Stderr.String(), "confinement: seccomp")
	compiles := m.count("compile ")
	first := result(t, s, "/completion", "a")
	result(t, s, "/completion", "b")
	if again := result(t, s, "/completion", "a"); again != first {
		t.Errorf("loaded again, it gave %s, and at first %s", again, first)
	}
	s.Await(t, &s.Stderr, `(?s)model=a .*all 5 layers on Emulated.*model=b .*all 3 layers on Emulated.*model=a .*all 5 layers on Emulated`)
	m.wantCompiles(compiles)

	m.set("STANDIN_VRAM=3500000")
	s = m.command(flags...).Serve(t)
	result(t, s, "/completion", "a")
	result(t, s, "/completion", "b")
	s.Await(t, &s.Stderr, `(?s)all 5 layers on Emulated.*unloaded" model=a.*all 3 layers on Emulated`)
	wantStatuses(t, s, "a unloaded, b loaded")

	m.bundle = harness.Pack(t, filepath.Join(folder, "a.gguf"), filepath.Join(folder, "b.gguf"), "--no-ptx")
	chat := m.command("chat", "--gpu", "nvidia", "-c", "64", "-ub", "8", "-n", "1")
	chat.Stdin = strings.NewReader("/model b\nHi\n")
	got := chat.Run(t)
	got.OK(t)
	says(t, got.Stderr, "a: all 5 layers on Emulated", "b: all 3 layers on Emulated")
}

func TestDoctorObeysCPUMoE(t *testing.T) {
	m := ryzen(t)
	m.bundle = harness.Pack(t, harness.Model(t, testmodel.Options{Architecture: "qwen3moe", Width: 64, Heads: 2, KVHeads: 1, Type: quant.F16}), "--no-ptx")
	summary := m.diagnose("--cpu-moe", "-c", "64", "-ub", "16").Placement.Summary
	says(t, summary, "apart from")
	says(t, m.run("--cpu-moe", "-c", "64").Stderr, summary)
}

func TestTheLibraryOnAGPU(t *testing.T) {
	m := nvidia(t)
	bundle := m.bundle
	m.bundle = buildOutside(t, checkout(t))
	if got := m.command(bundle, "gpu").Run(t); !strings.Contains(got.OK(t), `"backend":"cuda"`) || got.Stderr != "" {
		t.Errorf("got %+v", got)
	}
}
