// Package harness builds mkbundle, packs bundles with it and runs them, for
// tests that see only what a user sees.
package harness

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/testkit/testmodel"
)

// scratch holds what the tests of a package share.
var scratch string

// Main is the TestMain of every package that uses the harness.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "mkbundle-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// Shared returns the path of a file that lasts until the package's last test.
func Shared(name string) string { return filepath.Join(scratch, name) }

// executable adds the extension that the system wants.
func executable(path string) string {
	if runtime.GOOS == "windows" {
		return path + ".exe"
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "mkbundle").Output()
	if err != nil {
		return "", fmt.Errorf("finding the main module: %w", err)
	}
	path := executable(Shared("mkbundle"))
	command := exec.Command("go", "build", "-o", path, "./cmd/mkbundle")
	command.Dir = strings.TrimSpace(string(root))
	if os.Getenv("CGO_ENABLED") == "" {
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building mkbundle: %w\n%s", err, output)
	}
	return path, nil
})

// dependOnSources lists the main module's folders, which makes `go test` run
// the tests again when a file in them changes. It cannot see through `go build`.
var dependOnSources = sync.OnceFunc(func() {
	_, file, _, _ := runtime.Caller(0)
	for _, folder := range []string{"bundler", "cmd", "embedded", "gpu", "internal", "kernels", "runtime"} {
		_ = filepath.WalkDir(filepath.Join(file, "../../../..", folder), func(string, fs.DirEntry, error) error { return nil })
	}
})

// Mkbundle returns the path of the packer, which is built on first use.
func Mkbundle(t testing.TB) string {
	t.Helper()
	dependOnSources()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Model writes a generated model and returns its path.
func Model(t testing.TB, o testmodel.Options) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := testmodel.WriteFile(path, o); err != nil {
		t.Fatal(err)
	}
	return path
}

// Pack makes a bundle of a model, alone in a folder, and returns its path.
// createArgs follow `create MODEL -o FILE`, so default arguments go after "--".
func Pack(t testing.TB, model string, createArgs ...string) string {
	t.Helper()
	path := executable(filepath.Join(t.TempDir(), "model.bin"))
	Run(t, Mkbundle(t), append([]string{"create", model, "-o", path}, createArgs...)...).OK(t)
	return path
}

// Bundle packs a generated model with default arguments, and returns its path.
func Bundle(t testing.TB, o testmodel.Options, defaults ...string) string {
	t.Helper()
	return Pack(t, Model(t, o), append([]string{"--"}, defaults...)...)
}

// Extract copies the weights out of a bundle, as any ZIP reader can.
func Extract(t testing.TB, bundle, path string) {
	t.Helper()
	archive, err := zip.OpenReader(bundle)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	member, err := archive.Open("model.gguf")
	if err != nil {
		t.Fatal(err)
	}
	defer member.Close()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := io.Copy(file, member); err != nil {
		t.Fatal(err)
	}
}

// File writes a file into a folder of its own, and returns its path.
func File(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
