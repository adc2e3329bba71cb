package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/sysroot"
)

// eightTokens are default arguments that make a bundle say something and end.
var eightTokens = with(greedy, "-p", "Hello", "-n", "8")

// answer returns what the model says to eightTokens, without any bundle.
func answer(t *testing.T) string {
	t.Helper()
	return harness.Run(t, harness.Mkbundle(t), with([]string{"run", harness.Model(t, tiny)}, eightTokens...)...).OK(t)
}

// answers checks that a command gives the answer, and says nothing else.
func answers(t *testing.T, want string, command harness.Command) {
	t.Helper()
	if got := command.Run(t); got != (harness.Result{Stdout: want}) || want == "" {
		t.Errorf("%s %q: got %+v, want %q", command.Path, command.Args, got, want)
	}
}

func namesALoader(t *testing.T, path string) bool {
	t.Helper()
	file, err := elf.Open(path)
	must(t, err)
	defer file.Close()
	return slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func TestABundleStartsHoweverItIsReached(t *testing.T) {
	t.Parallel()
	want, bundle := answer(t), harness.Bundle(t, tiny, eightTokens...)
	if namesALoader(t, bundle) {
		t.Error("the bundle needs a loader")
	}
	folder, links := filepath.Join(t.TempDir(), "my módels $x"), t.TempDir()
	odd := filepath.Join(folder, "-le modèle 'un'")
	must(t, os.Mkdir(folder, 0o755))
	must(t, os.Rename(bundle, odd))
	must(t, os.Symlink(odd, filepath.Join(links, "llm")))
	// With a GPU's device file, the bundle also has to find itself again under the loader.
	withGPU := t.TempDir()
	must(t, sysroot.WriteFiles(withGPU, map[string]string{"dev/nvidiactl": ""}))
	for _, command := range []harness.Command{
		{Path: odd},
		{Path: "./" + filepath.Base(odd), Dir: folder},
		{Path: filepath.Join(links, "llm")},
		{Path: "/bin/sh", Args: []string{"-c", "llm"}, Env: []string{"PATH=" + links}},
	} {
		path := command.Env
		command.Env = with(path, "MKBUNDLE_SYSROOT="+links)
		answers(t, want, command)
		command.Env = with(path, "MKBUNDLE_SYSROOT="+withGPU, "CUDA_VISIBLE_DEVICES=")
		if got := command.Run(t); got.OK(t) != want || strings.Contains(got.Stderr, "glibc") {
			t.Errorf("%s, restarted: %+v", command.Path, got)
		}
	}
}

// With cgo, os/user calls into C, which ends a static process.
func TestNothingImportsOSUser(t *testing.T) {
	t.Parallel()
	file, err := elf.Open(harness.Mkbundle(t))
	must(t, err)
	defer file.Close()
	symbols, err := file.Symbols()
	must(t, err)
	if i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return strings.HasPrefix(s.Name, "os/user.") }); i >= 0 {
		t.Errorf("mkbundle has %s", symbols[i].Name)
	}
}

func procFile(t *testing.T, pid int, name string) string {
	t.Helper()
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	must(t, err)
	return string(data)
}

func TestTheCLibraryIsLoadedOnlyForAGPU(t *testing.T) {
	t.Parallel()
	bundle, withGPU := harness.Bundle(t, tiny), t.TempDir()
	must(t, sysroot.WriteFiles(withGPU, map[string]string{"dev/nvidiactl": ""}))
	for _, c := range []struct {
		root, gpu string
		loaded    bool
	}{{t.TempDir(), "auto", false}, {withGPU, "disable", false}, {withGPU, "auto", true}} {
		env := []string{"MKBUNDLE_SYSROOT=" + c.root, "CUDA_VISIBLE_DEVICES="}
		server := harness.Command{Path: bundle, Args: []string{"--gpu", c.gpu}, Env: env}.Serve(t)
		if loaded := strings.Contains(procFile(t, server.Pid, "maps"), "/libc.so"); loaded != c.loaded {
			t.Errorf("%+v: the C library is loaded: %v", c, loaded)
		}
		says(t, server.Stderr.String(), "model.bin: listening")
		says(t, procFile(t, server.Pid, "comm"), "model.bin")
	}
}

// filters returns how many seccomp filters each thread of a process has.
func filters(t *testing.T, pid int) (counts []string) {
	t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, thread := range threads {
		if status, err := os.ReadFile(thread); err == nil {
			_, rest, _ := strings.Cut(string(status), "Seccomp_filters:")
			counts = append(counts, strings.Fields(rest + " none")[0])
		}
	}
	return slices.Compact(counts)
}

func TestEveryThreadIsConfinedUnlessAskedNotToBe(t *testing.T) {
	t.Parallel()
	bundle := endless(t)
	inherited := filters(t, os.Getpid()) // A container may have a filter of its own.
	writing := harness.Command{Path: bundle, Args: []string{"-p", "Once"}}.Start(t)
	writing.Await(t, &writing.Stdout, `.`)
	if got := filters(t, writing.Pid); len(got) != 1 || slices.Equal(got, inherited) {
		t.Errorf("a completion's threads have %v filters", got)
	}
	must(t, writing.Kill())
	if got := filters(t, harness.Serve(t, bundle).Pid); len(got) != 1 || slices.Equal(got, inherited) {
		t.Errorf("a server's threads have %v filters", got)
	}
	if got := filters(t, harness.Serve(t, bundle, "--unsecure").Pid); !slices.Equal(got, inherited) {
		t.Errorf("with --unsecure they have %v filters", got)
	}
	says(t, harness.Run(t, bundle, "doctor", "--gpu", "disable").OK(t), "seccomp: no programs", "Landlock")
	says(t, harness.Run(t, bundle, "doctor", "--gpu", "disable", "--unsecure").OK(t), "not in force: --unsecure")
}
