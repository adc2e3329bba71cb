//go:build full && linux && amd64

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mkbundle/e2e/internal/harness"
)

func TestEightFirstStartsCompileOnce(t *testing.T) {
	m := nvidia(t, "STANDIN_COMPILE_SECONDS=1")
	var starts []*harness.Process
	for range 8 {
		starts = append(starts, m.command(oneToken...).Start(t))
	}
	for _, start := range starts {
		got := start.Wait(t)
		got.OK(t)
		says(t, got.Stderr, "all 5 layers on Emulated")
	}
	m.wantCompiles(1)
}

func TestAnInterruptedCompile(t *testing.T) {
	m := nvidia(t, "STANDIN_COMPILER=hang")
	for signal, code := range map[os.Signal]int{os.Kill: -1, os.Interrupt: 130} {
		start := m.command(oneToken...).Start(t)
		start.Await(t, &start.Stderr, "compiling")
		start.Send(t, signal)
		if got := start.Wait(t); got.Code != code || got.Stdout != "" || withoutProgress(got.Stderr) != "" {
			t.Errorf("after %v: %+v", signal, got)
		}
	}
	m.set("STANDIN_COMPILER=")
	m.onGPU()
	if left, _ := filepath.Glob(m.library() + ".build*"); len(left) > 0 {
		t.Errorf("%v was left", left)
	}
}

func TestADamagedEntry(t *testing.T) {
	m := nvidia(t)
	m.onCPU([]string{"--nocompile"}, "--nocompile forbids")
	m.onGPU()
	m.onGPU("--nocompile")
	must(t, os.Truncate(m.library(), 5000))
	m.onGPU()
	m.wantCompiles(2)

	// An entry that is whole but no longer loads, as when its toolkit's libraries go.
	const text = "not a library"
	must(t, os.WriteFile(m.library(), []byte(text), 0o644))
	must(t, os.WriteFile(m.library()+".json", fmt.Appendf(nil, `{"sha256": "%x"}`, sha256.Sum256([]byte(text))), 0o644))
	m.onGPU()
	m.wantCompiles(3)
	m.onGPU("--recompile")
	m.wantCompiles(4)
}

func TestAChangedGPUOrDriver(t *testing.T) {
	m := nvidia(t)
	m.onGPU()
	// The entry outlives its toolkit.
	m.set("PATH=", "STANDIN_DRIVER=13010")
	m.onGPU()
	// A new driver is tested before it is trusted.
	m.set("STANDIN_DRIVER=13020", "STANDIN_FAULT=abort")
	m.onCPU(nil, "crashed in the self-test")
	m.wantCompiles(1)

	m.env = []string{"STANDIN_ARCH=sm_89"}
	says(t, m.onGPU(), "kernels for sm_89")
	m.wantCompiles(2)
}

func TestChangedSources(t *testing.T) {
	m := nvidia(t)
	m.onGPU()

	// A packer whose kernels differ by a comment stands for the next release.
	source := filepath.Join(m.standins.Kernels, "hip", "names.h")
	text, err := os.ReadFile(source)
	must(t, err)
	next := m.rebuilt(map[string]string{source: harness.File(t, "names.h", append(text, "// new\n"...))})
	// `run` has no bundle, so this also covers the sources and the child of the packer.
	m.wrapper, m.bundle = []string{next, "run"}, harness.Model(t, gpuModel)
	m.onGPU()
	m.wantCompiles(2)
}

// unprivileged makes file modes bind the bundle, also when root runs the tests.
func (m *machine) unprivileged() {
	if os.Geteuid() == 0 {
		m.wrapper = []string{"/usr/bin/setpriv", "--bounding-set=-all", "--inh-caps=-all"}
	}
}

func TestHomesThatTakeNoCache(t *testing.T) {
	m := nvidia(t, "HOME=")
	m.unprivileged()
	m.onGPU()
	must(t, os.Mkdir(m.path("locked"), 0o555))
	m.set("HOME=" + m.path("locked"))
	m.onGPU()
	says(t, m.onGPU("--cache-dir", m.path("locked")), "cannot keep kernels in", "permission denied", "using "+m.path("tmp"))
	m.wantCompiles(1)

	m.set("TMPDIR=" + m.path("locked"))
	m.onCPU(nil, "cannot keep kernels in", "--cache-dir")
	m.onGPU("--cache-dir", m.path("own"))
	m.wantCompiles(2)

	// A cache that was filled, then made read-only, still serves.
	must(t, os.Chmod(m.path("own/gpu"), 0o500))
	defer os.Chmod(m.path("own/gpu"), 0o700) //nolint:errcheck // for the clean-up, which reports
	m.onGPU("--cache-dir", m.path("own"))
	m.wantCompiles(2)
}

func TestANoexecCache(t *testing.T) {
	m := nvidia(t)
	var shm unix.Statfs_t
	cache := m.path("tmp")
	if unix.Statfs("/dev/shm", &shm) == nil && shm.Flags&unix.ST_NOEXEC != 0 {
		// Containers have this mount, and seldom may make another.
		var err error
		cache, err = os.MkdirTemp("/dev/shm", "mkbundle-e2e")
		must(t, err)
		defer os.RemoveAll(cache)
	} else {
		m.wrapper = []string{"/usr/bin/unshare", "-rm", "sh", "-c", `mount -t tmpfs -o noexec none "$0" && exec "$@"`, cache}
	}
	if said := m.onGPU("--cache-dir", cache); strings.Contains(said, "note:") {
		t.Errorf("it said:\n%s", said)
	}
}
