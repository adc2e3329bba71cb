//go:build linux

package startup

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/sysroot"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
)

// These tests cover the ways to fail. Success takes the emulator, and is in e2e.

func TestMain(m *testing.M) {
	if os.Getenv(ChildVariable) == "" {
		m.Run()
		return
	}
	root := os.Getenv("MKBUNDLE_SYSROOT")
	log, _ := os.OpenFile(filepath.Join(root, "probes"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	fmt.Fprintln(log)
	reply := probeReply{Libraries: []stamp{stampOf(filepath.Join(root, "libamdhip64.so"))}}
	send := func() {
		data, _ := json.Marshal(reply)
		fmt.Printf("%s\n%s%s\n", strings.Repeat("the driver's log ", 1e5), replyMark, data)
	}
	switch os.Getenv("CHILD") {
	case "real":
		os.Exit(Child(nil, os.Stdin, os.Stdout, os.Stderr))
	case "wrong":
		reply.Done, reply.Failure = true, judge(AMD, []backendtest.Result{{Name: "Norm", Err: errors.New("is off by 3")}})
		send()
		return
	case "late abort":
		reply.Passed, reply.Findings.Timings.Upload = true, 5
		fallthrough
	case "abort":
		send()
		fallthrough
	case "early abort":
		fmt.Fprintln(os.Stderr, "one line\nMemory access fault by GPU node-1")
		_ = syscall.Kill(os.Getpid(), syscall.SIGABRT)
	case "killed":
		send()
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "hang":
		send()
	}
	time.Sleep(time.Hour)
}

// A machine has the given GPUs, and a hipcc whose output is no library.
type machine struct {
	*testing.T
	root string
	Options
}

func newMachine(t *testing.T, gpus ...sysroot.GPU) *machine {
	m := &machine{t, t.TempDir(), Defaults()}
	m.CacheDir = filepath.Join(m.root, "cache")
	for _, setting := range append(driverEnvironment(), "ROCM_PATH=", "GPU_DEVICE_ORDINAL=") {
		name, _, _ := strings.Cut(setting, "=")
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	t.Setenv("MKBUNDLE_SYSROOT", m.root)
	t.Setenv("PATH", m.root)
	if err := sysroot.Write(m.root, gpus...); err != nil {
		t.Fatal(err)
	}
	m.installCompiler("5.2")
	return m
}

func (m *machine) installCompiler(version string) {
	m.write("hipcc", fmt.Sprintf(`#!/bin/sh
[ "$1" = --version ] && echo "HIP version: %s" && exit
echo >> "$MKBUNDLE_SYSROOT/compiles"
for output; do :; done
echo $$ > "$output"
`, version))
}

func (m *machine) write(name, text string) {
	if err := os.WriteFile(filepath.Join(m.root, name), []byte(text), 0o755); err != nil {
		m.Fatal(err)
	}
}

func (m *machine) count(name string) int {
	data, _ := os.ReadFile(filepath.Join(m.root, name))
	return len(data)
}

// start returns the notes of a start that opens no GPU, or else its error.
func (m *machine) start() string {
	m.Helper()
	result, err := Open(m.Context(), Request{Options: m.Options, Types: []quant.Type{quant.Q4_0}})
	if len(result.Devices) > 0 {
		m.Fatal("a GPU was opened")
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(result.Notes, "\n")
}

func TestWhatIsSaidWithoutAGPU(t *testing.T) {
	const none = "no GPU was found; using the CPU"
	for name, test := range map[string]struct {
		set    func(*Options)
		hidden bool
		want   string
	}{
		"no wish":        {func(*Options) {}, false, ""},
		"-ngl 99":        {func(o *Options) { o.Layers = plan.AtMost(99) }, false, none},
		"--uma on":       {func(o *Options) { o.UMA = On }, false, none},
		"disabled":       {func(o *Options) { o.GPU, o.UMA = None, On }, false, ""},
		"-ngl 0":         {func(o *Options) { o.GPU, o.Layers = AMD, plan.AtMost(0) }, false, ""},
		"--gpu amd":      {func(o *Options) { o.GPU = AMD }, false, "error: GPU amd: no AMD GPU was found; leave the flag out to use the CPU"},
		"hidden":         {func(*Options) {}, true, ""},
		"hidden, wanted": {func(o *Options) { o.UMA = On }, true, "cannot use AMD gfx90c: HIP_VISIBLE_DEVICES hides it; using the CPU"},
	} {
		t.Run(name, func(t *testing.T) {
			var gpus []sysroot.GPU
			if test.hidden {
				gpus = append(gpus, sysroot.Ryzen5600G)
			}
			m := newMachine(t, gpus...)
			t.Setenv("HIP_VISIBLE_DEVICES", "-1")
			test.set(&m.Options)
			if got := m.start(); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if _, err := os.Stat(m.CacheDir); err == nil || m.count("probes") > 0 {
				t.Error("a cache was made or a child started")
			}
		})
	}
}

func TestWhichFailuresAreRemembered(t *testing.T) {
	for child, test := range map[string]struct {
		phrase string
		probes int
	}{
		"wrong":       {"failed the self-test against the CPU (Norm: is off by 3)", 1},
		"abort":       {"crashed in the self-test (Memory access fault by GPU node-1; SIGABRT: abort)", 1},
		"early abort": {"SIGABRT", 2},
		"killed":      {"signal: killed", 2},
		"hang":        {"did not finish in 500ms", 2},
	} {
		t.Run(child, func(t *testing.T) {
			m := newMachine(t, sysroot.Ryzen5600G)
			t.Setenv("CHILD", child)
			if child == "hang" {
				m.ProbeTimeout = 500 * time.Millisecond
			}
			first := m.start()
			m.GPU = AMD
			second := m.start()
			if !strings.Contains(first, test.phrase) || !strings.HasSuffix(first, "using the CPU") || strings.Contains(first, "\n") {
				t.Errorf("the first start said %q", first)
			}
			if !strings.Contains(second, test.phrase) || !strings.HasPrefix(second, "error: GPU amd") {
				t.Errorf("the second start said %q", second)
			}
			if remembered := strings.Contains(second, "at an earlier start"); remembered != (test.probes == 1) || m.count("compiles") != 1 {
				t.Errorf("after %d compiles, the second start said %q", m.count("compiles"), second)
			}
		})
	}
}

func TestWhatVoidsAVerdict(t *testing.T) {
	m := newMachine(t, sysroot.Ryzen5600G)
	t.Setenv("CHILD", "wrong")
	m.start()
	for name, change := range map[string]func(){
		"an HSA variable":      func() { t.Setenv("HSA_ENABLE_SDMA", "0") },
		"the UMA mode":         func() { m.UMA = Off },
		"the vendor's library": func() { m.write("libamdhip64.so", "newer") },
		"the kernel's driver":  func() { _ = sysroot.WriteFiles(m.root, map[string]string{"sys/module/amdgpu/version": "7"}) },
		"the GPU":              func() { _ = sysroot.Write(m.root, sysroot.GPU{Version: 90012, VRAM: 1 << 30}) },
	} {
		before := m.count("probes")
		change()
		m.start()
		m.start()
		if got := m.count("probes") - before; got != 1 {
			t.Errorf("%d self-tests in two starts after a change of %s", got, name)
		}
	}
}

func TestALibraryThatDoesNotLoadIsBuiltAgainOnlyIfThatMayHelp(t *testing.T) {
	m := newMachine(t, sysroot.Ryzen5600G, sysroot.Ryzen5600G)
	t.Setenv("CHILD", "real")
	for i, want := range []int{1, 1, 2, 2} {
		if i == 2 {
			m.installCompiler("6.3")
		}
		if got := m.start(); !strings.Contains(got, "the compiled kernels do not load") || strings.Contains(got, "\n") {
			t.Errorf("start %d said %q", i, got)
		}
		if got := m.count("compiles"); got != want {
			t.Errorf("%d compiles after start %d, want %d", got, i, want)
		}
	}
}

func TestJudge(t *testing.T) {
	pass, refusal := backendtest.Result{}, backendtest.Result{Err: errors.New("no"), Refused: true}
	for i, test := range []struct {
		results []backendtest.Result
		want    kind
	}{
		{[]backendtest.Result{pass, refusal}, ""},
		{[]backendtest.Result{refusal}, transient},
		{[]backendtest.Result{pass, {Err: backend.ErrOutOfMemory}}, transient},
		{[]backendtest.Result{{Err: &driver.Error{Code: 209}}}, unloadable},
		{[]backendtest.Result{pass, {Err: &driver.Error{Code: 700}}}, faulty},
	} {
		var got kind
		if f := judge(NVIDIA, test.results); f != nil {
			got = f.Kind
		}
		if got != test.want {
			t.Errorf("case %d is %q, want %q", i, got, test.want)
		}
	}
}

func TestOnlyVariantsThatPassAreKept(t *testing.T) {
	wanted := gpu.Variants{"a": "fast", "b": "fast", "c": "fast"}
	for broken, want := range map[string]string{"": "a b c", "a": "b c", "c": "a b", "a b c": ""} {
		var passed []gpu.Variants
		kept, rejected := sift(wanted, func(v gpu.Variants) bool {
			if slices.ContainsFunc(strings.Fields(broken), func(name string) bool { return v[name] != "" }) {
				return false
			}
			passed = append(passed, maps.Clone(v))
			return true
		})
		names := func(v gpu.Variants) string { return strings.Join(slices.Sorted(maps.Keys(v)), " ") }
		tested := len(kept) == 0 || slices.ContainsFunc(passed, func(v gpu.Variants) bool { return maps.Equal(v, kept) })
		if names(kept) != want || names(rejected) != broken || !tested {
			t.Errorf("with %q broken it kept %v and rejected %v, after %v passed", broken, kept, rejected, passed)
		}
	}
}

func TestACrashInAVariantCostsOnlyTheVariants(t *testing.T) {
	m := newMachine(t, sysroot.Ryzen5600G)
	t.Setenv("CHILD", "late abort")
	s := &starter{Request: Request{Options: m.Options}}
	if reply := s.probe(t.Context(), probeRequest{}); reply.Failure != nil || reply.Findings.Timings.Upload != 5 || reply.Findings.Variants != nil {
		t.Errorf("got %+v", reply)
	}
}

func TestFindingTheGPUAmongTheDrivers(t *testing.T) {
	all := []driver.Properties{{PCI: "a"}, {PCI: "b"}, {PCI: "b"}}
	for _, test := range []struct {
		route route
		want  int
	}{
		{route{View: view{Index: 0, Peers: 3}, PCI: "b"}, 1},
		{route{View: view{Index: 2, Peers: 3}, PCI: "b"}, 2},
		{route{View: view{Index: 1, Peers: 3}, PCI: "c"}, 1},
		{route{View: view{Index: 1, Peers: 4}, PCI: "c"}, -1},
	} {
		got, err := test.route.find(all)
		if err != nil {
			got = -1
		}
		if got != test.want {
			t.Errorf("%+v is number %d, want %d", test.route, got, test.want)
		}
	}
}

func BenchmarkOpenWithoutAGPU(b *testing.B) {
	b.Setenv("MKBUNDLE_SYSROOT", b.TempDir())
	for b.Loop() {
		if _, err := Open(b.Context(), Request{Options: Defaults()}); err != nil {
			b.Fatal(err)
		}
	}
}

// Most PCs have some GPU with Vulkan, and the weakest must not be used for want of figures.
func TestAGPUThatCannotFinishItsTimingIsSlow(t *testing.T) {
	s := &starter{Request: Request{Options: Defaults(), Program: &op.Program{}}}
	if untimed, overdue := s.tooSlow(&GPU{}), s.tooSlow(&GPU{Findings: Findings{Overdue: true}}); untimed != "" || !strings.Contains(overdue, "slower than the CPU") {
		t.Errorf("got %q and %q", untimed, overdue)
	}
}
