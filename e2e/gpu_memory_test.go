//go:build full && linux && amd64

package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/sysroot"
	"mkbundle/internal/testkit/testmodel"
)

// The real story has 5.15 GiB of weights and 512 MB of video memory.
const carveOut = 170000

// smallCarveOut returns a 5600G whose kernel serves it from a carve-out of that size.
func smallCarveOut(t *testing.T, bytes int64, env ...string) *machine {
	t.Helper()
	m := ryzen(t, append(env, fmt.Sprint("STANDIN_VRAM=", bytes))...)
	must(t, sysroot.Write(m.root, sysroot.GPU{Version: sysroot.Ryzen5600G.Version, VRAM: bytes, GTT: 8 << 30}))
	return m
}

func TestRyzen5600G(t *testing.T) {
	m := smallCarveOut(t, carveOut)
	said := m.agrees("hip", "-ngl", "9999")
	const story = `^compiling the GPU kernels for gfx900 .*\n(.*all 5 layers on .* of video memory and .* of unified memory.*\n.*listening on .*\n)`
	if !regexp.MustCompile(story).MatchString(said) {
		t.Errorf("it said:\n%s", said)
	}
	if m.count("compile hipcc gfx900 ") != 1 || m.count("advise ok") == 0 || m.count("graph ") == 0 {
		t.Errorf("the stand-ins recorded %q", m.standins.Records())
	}
	if again := m.onGPU("-ngl", "9999"); strings.Count(again, "\n") != 1 {
		t.Errorf("the second start said:\n%s", again)
	}
	m.wantCompiles(1)

	var d diagnosis
	harness.Decode(t, m.command("doctor", "--json").Run(t).OK(t), &d)
	if g := d.GPUs[0]; g.Chip != "gfx90c" || g.Target != "gfx900" || !g.Usable || !g.Unified || g.Attempts[0].SelfTest != "passed" ||
		g.Attempts[0].Entry.Path != m.library() || d.Compilers["hipcc"][0].Version != "6.3" || d.Placement.GPULayers != 5 {
		t.Errorf("got %+v", d)
	}
}

func TestRyzenWhenTheAdviceFails(t *testing.T) {
	m := smallCarveOut(t, carveOut, "STANDIN_ADVICE=fail")
	says(t, m.agrees("hip", "-ngl", "9999"), "all 5 layers", "unified memory")
	if m.count("advise failed") == 0 {
		t.Error("no advice was tried")
	}
}

func TestRyzenWithoutManagedMemory(t *testing.T) {
	m := smallCarveOut(t, 1500000, "STANDIN_MANAGED=0")
	says(t, m.agrees("hip", "-ngl", "9999"), "of 5 layers on", "on the CPU: no more fit")
	m.set(fmt.Sprint("STANDIN_VRAM=", carveOut))
	m.onCPU([]string{"-ngl", "9999", "--recompile"}, "memory")
}

func TestUMAAsADefault(t *testing.T) {
	m := smallCarveOut(t, 1500000)
	m.bundle = harness.Pack(t, harness.Model(t, gpuModel), "--no-ptx", "--", "--uma", "off")
	says(t, m.run().Stderr, "video memory", "on the CPU: no more fit")
	if m.count("alloc 0 managed") > 0 {
		t.Error("--uma off took managed memory")
	}
	says(t, m.onGPU("--uma", "auto"), "unified memory")
}

func TestUMAOnNVIDIA(t *testing.T) {
	m := nvidia(t)
	says(t, m.onGPU(), "video memory")
	// On a Jetson or a Spark the driver's figure leaves out the file cache.
	m.set("STANDIN_INTEGRATED=1", "STANDIN_FREE=4096")
	says(t, m.onGPU(), "unified memory")
	if m.count("alloc 0 managed") > 0 {
		t.Error("managed memory was taken")
	}
	m.env = []string{fmt.Sprint("STANDIN_VRAM=", carveOut)}
	says(t, m.agrees("cuda", "--uma", "on"), "all 5 layers", "unified memory")
}

// A shortWriter takes only the start of what is written.
type shortWriter struct {
	io.Writer
	left int
}

var errEnough = errors.New("enough")

func (w *shortWriter) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		return 0, errEnough
	}
	return w.Writer.Write(p)
}

// hollowModel writes a model's header, and leaves a hole of 64 GiB for its weights.
func hollowModel(m *machine, o testmodel.Options) string {
	file, err := os.Create(m.path("hollow.gguf"))
	must(m.T, err)
	defer file.Close()
	if err := testmodel.Write(&shortWriter{file, 16 << 20}, o); !errors.Is(err, errEnough) {
		m.Fatal(err)
	}
	must(m.T, file.Truncate(64<<30))
	return file.Name()
}

func TestStrixHalo(t *testing.T) {
	const gib = 1 << 30
	m := amd(t, nil, "STANDIN_ARCH=gfx1030", "HSA_OVERRIDE_GFX_VERSION=10.3.0", "STANDIN_INTEGRATED=1")
	// 60 GB of weights.
	large := hollowModel(m, testmodel.Options{Layers: 85, Width: 8192, Heads: 64, KVHeads: 8, FeedForward: 28672, Type: gpuModel.Type})
	plan := func(vram, gtt, served, available int64) (summary string, free int64) {
		must(t, sysroot.Write(m.root, sysroot.GPU{Version: 110501, VRAM: vram, GTT: gtt}))
		must(t, sysroot.WriteMemory(m.root, available))
		m.set(fmt.Sprint("STANDIN_VRAM=", served))
		var d diagnosis
		harness.Decode(t, m.command("doctor", "--json", "-m", large).Run(t).OK(t), &d)
		return d.Placement.Summary, d.GPUs[0].Free
	}

	summary, _ := plan(96*gib, 16*gib, 96*gib, 28*gib)
	if says(t, summary, "all 86 layers on Emulated", "GiB of video memory)"); strings.Contains(summary, "unified") {
		t.Errorf("the host's memory is used: %s", summary)
	}
	before := m.count("alloc 0 managed")
	says(t, m.agrees("hip"), "all 5 layers", "video memory")
	if taken := m.count("alloc 0 managed") - before; taken > 2 {
		t.Errorf("%d managed allocations, beyond the child's and the parent's trial", taken)
	}

	summary, _ = plan(48*gib, 40*gib, 48*gib, 76*gib)
	says(t, summary, "all 86 layers on Emulated", "47.5 GiB of video memory and ")

	// With a small carve-out the driver's memory is GTT, which is the same RAM.
	summary, free := plan(gib/2, 32*gib, 32*gib, 50*gib)
	if says(t, summary, "of 86 layers on Emulated", "no more fit"); free != 50*gib {
		t.Errorf("%d bytes are thought free, of the %d that the system has", free, 50*gib)
	}
}
