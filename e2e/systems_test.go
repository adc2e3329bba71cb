//go:build full && linux && amd64

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/sysroot"
)

// onPath returns the path of a program that .ci/install has installed.
func onPath(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; .ci/run installs it", err)
	}
	return path
}

// buildWith builds mkbundle with other settings.
func buildWith(t *testing.T, path string, env []string, flags ...string) string {
	t.Helper()
	command := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", path}, flags, []string{"./cmd/mkbundle"})...)
	command.Dir, command.Env = "..", slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, env)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

var cgoMutex sync.Mutex

// cgoPacker returns a shared mkbundle that was built with cgo.
func cgoPacker(t *testing.T) string {
	t.Helper()
	cgoMutex.Lock()
	defer cgoMutex.Unlock()
	path := harness.Shared("mkbundle-cgo")
	if _, err := os.Stat(path); err != nil {
		buildWith(t, path, []string{"CGO_ENABLED=1"})
	}
	return path
}

// packWith packs the tiny model to give eightTokens, and returns what was said.
func packWith(t *testing.T, packer, output string, flags ...string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(output), 0o755))
	got := harness.Run(t, packer, slices.Concat([]string{"create", harness.Model(t, tiny), "--no-ptx", "-o", output}, flags, []string{"--"}, eightTokens)...)
	got.OK(t)
	return got.Stderr
}

func copyInto(t *testing.T, root, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, to)), 0o755))
	must(t, os.WriteFile(filepath.Join(root, to), data, 0o755))
}

// inRoot runs a program with a folder as its read-only root, without /proc or /dev.
func inRoot(t *testing.T, root string, args ...string) harness.Command {
	const script = `mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec chroot "$0" "$@"`
	return harness.Command{
		Path: onPath(t, "unshare"), Args: with([]string{"--map-root-user", "--mount", "sh", "-c", script, root}, args...),
		Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "MKBUNDLE_SYSROOT=/"},
	}
}

func TestABundleNeedsNothingOfTheSystem(t *testing.T) {
	t.Parallel()
	want := answer(t)
	for name, packer := range map[string]string{
		"without cgo": harness.Mkbundle(t),
		"with cgo":    cgoPacker(t),
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			bundle := filepath.Join(root, "bin/model")
			packWith(t, packer, bundle)
			answers(t, want, inRoot(t, root, "/bin/model"))
			answers(t, want, inRoot(t, root, "model"))
			var reply struct{ Content string }
			server := inRoot(t, root, "model", "--host", "127.0.0.1").Serve(t)
			if server.Call(t, "/completion", harness.JSON{"prompt": "Hello", "n_predict": 2}, &reply); reply.Content == "" {
				t.Error("the server says nothing")
			}

			// Alpine's C library and shell, on a machine with a GPU.
			copyInto(t, root, "/lib/ld-musl-x86_64.so.1", "lib/ld-musl-x86_64.so.1")
			copyInto(t, root, onPath(t, "busybox"), "bin/sh")
			must(t, sysroot.WriteFiles(root, map[string]string{"dev/nvidiactl": "", "dev/null": ""}))
			got := inRoot(t, root, "sh", "-c", "model").Run(t)
			if says(t, got.Stderr, "needs glibc", "is not on this system; using the CPU"); got.OK(t) != want {
				t.Errorf("on musl it says %q", got.Stdout)
			}
			inRoot(t, root, "model", "--gpu", "nvidia").Run(t).Refused(t, 1, "needs glibc")
			// Some systems put another loader in the place of glibc's.
			copyInto(t, root, "/lib/ld-musl-x86_64.so.1", "lib64/ld-linux-x86-64.so.2")
			if got := inRoot(t, root, "model").Run(t); got.OK(t) != want {
				t.Errorf("with musl's loader as glibc's: %+v", got)
			}
		})
	}
}

// The other tests of GPUs restart a bundle that was built without cgo.
func TestABundleBuiltWithCgoRestartsForAGPU(t *testing.T) {
	m := nvidia(t)
	m.bundle, _ = m.create(cgoPacker(t), "model.bin", "--no-ptx")
	if namesALoader(t, m.bundle) {
		t.Error("the bundle needs a loader")
	}
	m.agrees("cuda")
}

func TestAStrippedPackerFallsBackToGlibc(t *testing.T) {
	t.Parallel()
	packer, bundle := buildWith(t, filepath.Join(t.TempDir(), "mkbundle"), nil, "-ldflags=-s"), filepath.Join(t.TempDir(), "model.bin")
	says(t, packWith(t, packer, bundle), "will need glibc", "no symbol table")
	answers(t, answer(t), harness.Command{Path: bundle})
}

// A Go release could rename a hook. The patch would then miss it, and only a trial tells.
func TestAPatchThatDoesNotWorkIsNotUsed(t *testing.T) {
	t.Parallel()
	program, err := os.ReadFile(harness.Mkbundle(t))
	must(t, err)
	renamed := harness.File(t, "mkbundle", bytes.ReplaceAll(program, []byte("_cgo_init\x00"), []byte("_cgo-init\x00")))
	bundle := filepath.Join(t.TempDir(), "model.bin")
	says(t, packWith(t, harness.Mkbundle(t), bundle, "--runtime", renamed), "will need glibc", "fails as a static program")
	answers(t, answer(t), harness.Command{Path: bundle})
}

func TestOpenSSLAgreesOnSignatures(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	shell := func(script string) {
		harness.Command{Path: "/bin/sh", Args: []string{"-ec", script}, Dir: folder, Env: []string{"PATH=/usr/bin:/bin"}}.Run(t).OK(t)
	}
	shell("openssl genpkey -algorithm ed25519 -out key.pem; openssl pkey -in key.pem -pubout -out public.pem")
	bundle := filepath.Join(folder, "model.bin")
	packWith(t, harness.Mkbundle(t), bundle, "--sign", filepath.Join(folder, "key.pem"))
	harness.Run(t, harness.Mkbundle(t), "verify", bundle, "--key", filepath.Join(folder, "public.pem")).OK(t)
	shell(`unzip -zq model.bin >seal; head -n 1 seal >message; tail -n 1 seal | cut -d ' ' -f 3 | busybox xxd -r -p >signature
		openssl pkeyutl -verify -pubin -inkey public.pem -rawin -in message -sigfile signature`)
}
