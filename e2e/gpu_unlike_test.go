//go:build full && linux && amd64

package e2e

import (
	"strings"
	"testing"

	"mkbundle/internal/testkit/sysroot"
)

var (
	raphael = sysroot.GPU{Version: 100306, VRAM: 512 << 20, GTT: 16 << 30}
	rx6800  = sysroot.GPU{Version: 100300, VRAM: 16 << 30, Card: true}
	rx6700  = sysroot.GPU{Version: 100301, VRAM: 12 << 30, Card: true}
)

// amd returns a machine with these GPUs, which env must describe to the stand-ins too.
func amd(t *testing.T, gpus []sysroot.GPU, env ...string) *machine {
	t.Helper()
	m := nvidia(t, append([]string{"LD_LIBRARY_PATH="}, env...)...)
	// A real hipcc would be tried for a target that the stand-in refuses.
	m.set("PATH=" + m.standins.Bin)
	must(t, sysroot.Write(m.root, gpus...))
	return m
}

func TestACardBehindAnIntegratedGPU(t *testing.T) {
	// ROCm has no device library for many an integrated GPU.
	m := amd(t, []sysroot.GPU{raphael, rx6800},
		"STANDIN_DEVICES=2", "STANDIN_ARCH=gfx1036,gfx1030", "STANDIN_INTEGRATED=1,0", "STANDIN_UNKNOWN_TARGET=gfx1036")
	says(t, m.agrees("hip"), "all 5 layers on Emulated gfx1030", "video memory")
	if m.count("alloc 0 ") > 0 {
		t.Error("the integrated GPU was opened")
	}
	for _, order := range []string{"HIP_VISIBLE_DEVICES=0,1", "ROCR_VISIBLE_DEVICES=1,0", "HIP_VISIBLE_DEVICES=1,0"} {
		m.set(order)
		says(t, m.onGPU(), "Emulated gfx1030")
	}
	m.wantCompiles(1)

	m.set("STANDIN_UNKNOWN_TARGET=", "HIP_VISIBLE_DEVICES=1")
	says(t, m.onGPU(), "Emulated gfx1036")
}

func TestACardAndAnIntegratedGPUTogether(t *testing.T) {
	m := amd(t, []sysroot.GPU{raphael, rx6800}, "STANDIN_DEVICES=2", "STANDIN_ARCH=gfx1036,gfx1030", "STANDIN_INTEGRATED=1,0")
	says(t, m.agrees("hip", "-ts", "2,3"), "2 of 5 layers on Emulated gfx1036", "3 of 5 layers on Emulated gfx1030")
	m.wantCompiles(1)
}

func TestTwoUnlikeCards(t *testing.T) {
	m := amd(t, []sysroot.GPU{raphael, rx6700, rx6800},
		"STANDIN_DEVICES=3", "STANDIN_ARCH=gfx1036,gfx1031,gfx1030", "STANDIN_INTEGRATED=1,0", halfTheModel)
	if said := m.agrees("hip"); strings.Count(said, "of 5 layers on Emulated gfx103") != 2 || strings.Contains(said, "on the CPU") {
		t.Errorf("it said:\n%s", said)
	}
	m.wantCompiles(1)
}

func TestACardBehindOneThatTheCompilerDoesNotKnow(t *testing.T) {
	m := amd(t, []sysroot.GPU{rx6700, rx6800}, "STANDIN_DEVICES=2", "STANDIN_ARCH=gfx1031,gfx1030", "STANDIN_UNKNOWN_TARGET=gfx1031")
	says(t, m.onGPU(), "cannot use AMD gfx1031", "invalid target ID", "all 5 layers on Emulated gfx1030")
}
