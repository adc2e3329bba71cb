//go:build full && linux && amd64

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// create packs gpuModel on the machine, and returns the bundle and what was said.
func (m *machine) create(packer, name string, flags ...string) (bundle, said string) {
	m.Helper()
	command := m.command()
	command.Path, command.Args = packer, with([]string{"create", harness.Model(m, gpuModel), "-o", m.path(name)}, flags...)
	got := command.Run(m)
	got.OK(m)
	return m.path(name), got.Stderr
}

func (m *machine) carriedPTX() []string {
	m.Helper()
	var d diagnosis
	harness.Decode(m, m.command("doctor", "--json", "--gpu", "disable").Run(m).OK(m), &d)
	return d.PTX
}

func TestABundleWithPTXNeedsOnlyTheDriver(t *testing.T) {
	m := nvidia(t)
	m.bundle, _ = m.create(harness.Mkbundle(t), "first.bin")
	second, _ := m.create(harness.Mkbundle(t), "second.bin", "--ptx")
	m.wantCompiles(3)
	a, _ := os.ReadFile(m.bundle)
	if b, _ := os.ReadFile(second); !bytes.Equal(a, b) {
		t.Error("equal inputs gave different bundles")
	}
	if got := m.carriedPTX(); !slices.Equal(got, []string{"compute_90", "compute_80", "compute_75"}) {
		t.Errorf("the bundle carries %v", got)
	}

	m.env = []string{"PATH=", "HOME=" + t.TempDir()}
	if said := m.agrees("cuda"); strings.Contains(said, "note:") || m.count("module") == 0 {
		t.Errorf("it said:\n%s", said)
	}
	m.wantCompiles(3)
	m.set("STANDIN_ARCH=sm_120")
	m.onGPU()
	m.set("STANDIN_ARCH=sm_61")
	m.onCPU(nil, "nvcc was not found", "no PTX for it")

	m.env = []string{"STANDIN_COMPILER=fail"}
	says(t, m.onGPU(), "was told to fail", "using the bundle's PTX")
}

func TestDriver535WithoutAToolkit(t *testing.T) {
	m := nvidia(t, "STANDIN_CAPABILITIES=80")
	m.bundle, _ = m.create(harness.Mkbundle(t), "model.bin", "--ptx")
	m.env = []string{"PATH=", "HOME=" + t.TempDir(), "STANDIN_DRIVER=12020"}
	m.agrees("cuda")
	m.wantCompiles(1)
	// That is driver 520.
	m.set("STANDIN_DRIVER=11080")
	m.onCPU(nil, "the PTX is newer than the driver", "525")
}

func TestAToolkitThatIsNewerThanTheDriver(t *testing.T) {
	m := nvidia(t, "STANDIN_NVCC_VERSION=13.0", "STANDIN_DRIVER=12020")
	says(t, m.onGPU(), "kernels for compute_80")
	m.wantCompiles(1)
}

func TestAReleaseBuildNeedsNoNvcc(t *testing.T) {
	// Every type is built. This is the one such build that the backend's tests have cached.
	m := nvidia(t, "STANDIN_CAPABILITIES=90", "STANDIN_SANITIZE=1")
	// What `make ptx` does, but into a folder that the build sees through an overlay.
	m.goCommand("build", "-o", m.path("releaseptx"), "./gpu/jit/internal/releaseptx")
	command := m.command()
	command.Path, command.Args = m.path("releaseptx"), []string{m.root}
	command.Run(t).OK(t)
	files, _ := filepath.Glob(m.path("*.ptx.zst"))
	overlay := map[string]string{}
	for _, file := range files {
		overlay[filepath.Join(m.standins.Kernels, "../gpu/jit/release", filepath.Base(file))] = file
	}
	release := m.rebuilt(overlay)

	m.env = []string{"STANDIN_ARCH=sm_90", "STANDIN_DRIVER=12020", "PATH=", "HOME=" + t.TempDir()}
	m.bundle, _ = m.create(release, "model.bin", "--ptx")
	m.onGPU()
	m.bundle, _ = m.create(release, "bare.bin", "--no-ptx")
	m.onCPU(nil, "no PTX for it")
	m.wrapper, m.bundle = []string{release, "run"}, harness.Model(t, gpuModel)
	m.onGPU()
}

func TestCreateWithAnNvccThatFails(t *testing.T) {
	m := nvidia(t, "STANDIN_COMPILER=fail")
	var said string
	m.bundle, said = m.create(harness.Mkbundle(t), "model.bin")
	says(t, said, "gets no PTX", "was told to fail")
	if got := m.carriedPTX(); len(got) > 0 {
		t.Errorf("the bundle carries %v", got)
	}
	before := m.count("compile ")
	m.create(harness.Mkbundle(t), "model.bin", "--no-ptx")
	m.wantCompiles(before)
}

func TestAToolkitThatIsOlderThanTheGPU(t *testing.T) {
	m := nvidia(t, "STANDIN_NVCC_VERSION=12.4", "STANDIN_ARCH=sm_120")
	says(t, m.onGPU(), "kernels for compute_90")
	m.onGPU()
	m.wantCompiles(1)
}
