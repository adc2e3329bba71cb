//go:build linux

package jit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"mkbundle/internal/testkit/sysroot"
)

// A machine has no compilers but those that a test installs, and an empty home.
type machine struct {
	*testing.T
	root string
}

func newMachine(t *testing.T) machine {
	m := machine{t, t.TempDir()}
	for _, name := range strings.Fields("CUDA_PATH CUDA_HOME HIP_PATH ROCM_PATH XDG_CACHE_HOME MKBUNDLE_CACHE") {
		t.Setenv(name, "")
	}
	t.Setenv("MKBUNDLE_SYSROOT", m.root)
	t.Setenv("PATH", m.path("bin"))
	t.Setenv("HOME", m.path("home"))
	t.Setenv("TMPDIR", m.path("tmp"))
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// install makes a compiler of a script. It knows the listed targets, and runs body
// before it writes its own path and arguments to the output.
func (m machine) install(name, version, targets, body string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.must(os.WriteFile(m.path(name), fmt.Appendf(nil, `#!/bin/sh
PATH=/usr/bin:/bin
case "$1" in
--version) echo "release %[1]s, HIP version: %[1]s"; exit;;
--list-gpu-*) echo %[2]s; exit;;
esac
echo >> %[3]q
%[4]s
for output; do :; done
[ -d cuda ] && echo "$0 $*" > "$output"
`, version, targets, m.path("compiles"), body), 0o755))
}

func (m machine) compiles() int {
	data, _ := os.ReadFile(m.path("compiles"))
	return len(data)
}

func (m machine) build(r Request) *Entry {
	m.Helper()
	entry, err := OpenCache("").Build(m.Context(), r)
	m.must(err)
	return entry
}

func (m machine) refuse(r Request, phrases ...string) error {
	m.Helper()
	_, err := OpenCache("").Build(m.Context(), r)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.ContainsAny(err.Error(), "\n\x1b") {
			m.Errorf("got %v, want one line with %q", err, phrase)
		}
	}
	return err
}

var sm86 = Request{Target: "sm_86", Types: []string{"Q4_0"}}

func TestWhatCompilesAgain(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "12.4", "sm_86 sm_90", "")
	var progress bytes.Buffer
	first := m.build(Request{Target: "sm_86", Types: []string{"Q4_0"}, Progress: &progress})
	if !first.Fresh || first.Compiler.Version != "12.4" || !strings.Contains(progress.String(), "sm_86") ||
		filepath.Dir(first.Path) != m.path("home/.cache/mkbundle/gpu") {
		t.Errorf("got %+v after %q", first, &progress)
	}
	nothing := func() error { return nil }
	for _, step := range []struct {
		name     string
		change   func() error
		request  Request
		compiles int
	}{
		{"the same", nothing, sm86, 0},
		{"another GPU", nothing, Request{Target: "sm_90", Types: sm86.Types}, 1},
		{"other weights", nothing, Request{Target: "sm_86", Types: []string{"Q8_0"}}, 1},
		{"on request", nothing, Request{Target: "sm_86", Types: sm86.Types, Recompile: true}, 1},
		{"a short library", func() error { return os.Truncate(first.Path, 9) }, sm86, 1},
		{"a short record", func() error { return os.Truncate(first.Path+".json", 9) }, sm86, 1},
		{"a lost library", func() error { return os.Remove(first.Path) }, sm86, 1},
		{"no toolkit any more", func() error { return os.Remove(m.path("bin/nvcc")) }, sm86, 0},
	} {
		m.must(step.change())
		before := m.compiles()
		if entry := m.build(step.request); m.compiles()-before != step.compiles || entry.Fresh != (step.compiles == 1) {
			t.Errorf("%s: compiled %d times, want %d", step.name, m.compiles()-before, step.compiles)
		}
	}
}

func TestSimultaneousBuildsCompileOnce(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "12.4", "sm_86", "sleep 0.2")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, err := OpenCache("").Build(t.Context(), sm86); err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); m.compiles() != 1 {
		t.Errorf("compiled %d times", m.compiles())
	}
}

func TestChoiceOfCompiler(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "11.8", "sm_61 sm_86", "")
	m.install("toolkit/bin/nvcc", "13.0", "sm_86 sm_90 sm_120", "")
	m.install("usr/local/cuda-12.4/bin/nvcc", "12.4", "sm_86 sm_90", "")
	m.install("bin/hipcc", "5.2", "", `case "$*" in *gfx1103*) echo "error: cannot find ROCm device library for gfx1103"; exit 1;; esac`)
	m.install("opt/rocm/bin/hipcc", "6.3", "", "")
	t.Setenv("CUDA_HOME", m.path("toolkit"))
	for _, test := range []struct{ target, driver, want string }{
		{"sm_86", "13.0", "11.8"}, {"sm_90", "13.1", "13.0"}, {"sm_90", "12.2", "12.4"},
		{"gfx900", "", "5.2"}, {"gfx1103", "", "6.3"},
	} {
		if got := m.build(Request{Target: test.target, Driver: test.driver, Recompile: true}).Compiler; got.Version != test.want {
			t.Errorf("%+v was built by %v", test, got)
		}
	}
	err := m.refuse(Request{Target: "sm_120", Driver: "12.8"}, "11.8 does not support sm_120", "13.0 is too new for a driver of CUDA 12.8")
	if !errors.Is(err, ErrNoCompiler) {
		t.Errorf("%v does not wrap ErrNoCompiler", err)
	}
}

func TestNothingToCompileWith(t *testing.T) {
	m := newMachine(t)
	m.install("here/nvcc", "12.4", "sm_86", "")
	t.Chdir(m.root)
	t.Setenv("PATH", "here")
	_ = m.refuse(sm86, "nvcc was not found", "CUDA_PATH")
	_ = m.refuse(Request{Target: "gfx900"}, "hipcc was not found", "ROCm")
	t.Setenv("PATH", m.path("here"))
	_ = m.refuse(Request{Target: "sm_86", NoCompile: true}, "--nocompile")
	_ = m.refuse(Request{Target: "sm_86/../x"}, "not a GPU target")
	if m.compiles() != 0 {
		t.Error("a compiler ran")
	}
}

func TestFailingCompilers(t *testing.T) {
	for body, want := range map[string]string{
		`printf 'note: hello\nk.cu(3): \033[1merror: no\n'; exit 1`:    "k.cu(3): [1merror: no; its log is",
		`echo "fatal error: 'cmath' file not found" >&2; exit 1`:       "libstdc++",
		`echo "gcc: No such file or directory"; exit 1`:                "install g++",
		`echo "/usr/include/c++/15/type_traits(5): error: no"; exit 1`: "-ccbin",
		`echo "error: unsupported GNU version"; exit 1`:                "unsupported GNU version; its log is",
		`kill -9 $$`: "signal: killed",
		`exit 0`:     "wrote no output",
		`sleep 600`:  "did not finish in 1s",
	} {
		m := newMachine(t)
		m.install("bin/nvcc", "12.4", "sm_86", body)
		request := sm86
		if strings.HasPrefix(body, "sleep") {
			request.Timeout = time.Second
		}
		_ = m.refuse(request, want)

		m.install("bin/nvcc", "12.4", "sm_86", "echo a warning")
		entry := m.build(sm86)
		log, _ := os.ReadFile(entry.Log)
		if left, _ := filepath.Glob(entry.Path + ".build*"); len(left) > 0 || !bytes.Contains(log, []byte("a warning")) {
			t.Errorf("%s: left %v, and the log is %q", body, left, log)
		}
	}
}

func TestASystemThatIsNewerThanNvcc(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "12.4", "sm_86", `
case "$*" in *-allow-unsupported-compiler*) ;; *) echo "#error -- unsupported GNU version!"; exit 1;; esac
case "$*" in *-U_GNU_SOURCE*) ;; *) echo "mathcalls.h(79): error: exception specification is incompatible"; exit 1;; esac`)
	if m.build(sm86); m.compiles() != 3 {
		t.Errorf("compiled %d times", m.compiles())
	}
}

func TestALibraryIsToldWhereROCmIs(t *testing.T) {
	m := newMachine(t)
	m.install("sdk/bin/hipcc", "6.3", "", "")
	m.must(sysroot.WriteFiles(m.root, map[string]string{"sdk/lib/libamdhip64.so": "", "bin/.keep": ""}))
	m.must(os.Symlink(m.path("sdk/bin/hipcc"), m.path("bin/hipcc")))
	if args, _ := os.ReadFile(m.build(Request{Target: "gfx900"}).Path); !strings.Contains(string(args), " -Wl,-rpath,"+m.path("sdk/lib")+" ") {
		t.Errorf("it was built by %s", args)
	}
}

func TestInterruption(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "12.4", "sm_86", "sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for m.compiles() == 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	if _, err := OpenCache("").Build(ctx, sm86); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWhereTheCacheGoes(t *testing.T) {
	m := newMachine(t)
	temporary := m.path(fmt.Sprint("tmp/mkbundle-gpu-", os.Getuid()))
	expect := func(dir, want, problem string) {
		t.Helper()
		got, err := OpenCache(dir).Dir()
		if got != want || (err == nil) != (problem == "") || !strings.Contains(fmt.Sprint(err), problem) {
			t.Errorf("got %q, %v; want %q, %s", got, err, want, problem)
		}
	}
	expect(m.path("own"), m.path("own/gpu"), "")
	m.must(os.Chmod(m.path("own/gpu"), 0o777))
	expect(m.path("own"), m.path("home/.cache/mkbundle/gpu"), "other users can write")
	m.must(os.Chmod(m.path("home/.cache"), 0o777))
	expect("", temporary, "other users can write")
	t.Setenv("HOME", "")
	expect("", temporary, "")
	t.Setenv("MKBUNDLE_CACHE", m.path("set"))
	expect("", m.path("set/gpu"), "")

	t.Setenv("MKBUNDLE_CACHE", "/dev/null")
	t.Setenv("TMPDIR", "/dev/null")
	expect("", "", "--cache-dir")
	m.install("bin/nvcc", "12.4", "sm_86", "")
	_ = m.refuse(sm86, "cannot keep kernels in /dev/null/gpu")
}

func asBundle(members map[string][]byte) fstest.MapFS {
	bundle := fstest.MapFS{}
	for name, data := range members {
		bundle[name] = &fstest.MapFile{Data: data}
	}
	return bundle
}

func TestOnlyTheRuntimesOwnSourcesAreCompiled(t *testing.T) {
	m := newMachine(t)
	m.install("bin/nvcc", "12.4", "sm_86", "")
	members, err := SourceMembers()
	m.must(err)
	m.build(Request{Target: "sm_86", Bundle: asBundle(members)})
	for name := range members {
		changed, missing := asBundle(members), asBundle(members)
		changed[name].Data = append([]byte("// new\n"), members[name]...)
		delete(missing, name)
		_ = m.refuse(Request{Target: "sm_86", Bundle: changed}, "not those of its runtime")
		_ = m.refuse(Request{Target: "sm_86", Bundle: missing}, "not those of its runtime")
	}
}

func TestPTX(t *testing.T) {
	m := newMachine(t)
	request := Request{Types: []string{"Q4_0"}, Recompile: true}
	if _, err := PTXMembers(t.Context(), "", request); !errors.Is(err, ErrNoCompiler) {
		t.Errorf("got %v without nvcc", err)
	}
	m.install("bin/nvcc", "13.0", "compute_75 compute_80 compute_90", "")
	m.install("opt/cuda/bin/nvcc", "12.4", "compute_75 compute_80", "")
	members, err := PTXMembers(t.Context(), "", request)
	m.must(err)
	for target, compiler := range map[string]string{"compute_61": "", "compute_80": m.path("opt/cuda/bin/nvcc"), "compute_90": m.path("bin/nvcc")} {
		ptx, err := FindPTX(asBundle(members), target)
		if got, _, _ := strings.Cut(string(ptx), " "); err != nil || got != compiler {
			t.Errorf("%s came from %q (%v), want %q", target, got, err, compiler)
		}
	}
	if got := PTXTargets("sm_86"); got[0] != "compute_80" || len(PTXTargets("sm_120")) != len(ptxTargets) {
		t.Errorf("sm_86 takes %v", got)
	}
}
