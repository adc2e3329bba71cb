//go:build full

package gpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/testkit/standin"
	"mkbundle/kernels"
)

func install(t *testing.T) *standin.Installation {
	t.Helper()
	s, err := standin.Install(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("STANDIN_LOG", s.Log)
	return s
}

// compile runs a compiler as the JIT does, and returns the file and what it printed.
func compile(t *testing.T, folder, compiler string, args []string) (file, output string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "kernels")
	command := exec.Command(compiler, append(args, "-o", file)...)
	command.Dir = folder
	printed, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, printed)
	}
	return file, string(printed)
}

// emulated builds the kernels for a target with the sanitizers, and opens the
// stand-in driver for them. A "compute_" target goes through libcuda.
func emulated(t *testing.T, s *standin.Installation, target string, types []string) (_ *driver.Driver, ptx []byte) {
	t.Helper()
	t.Setenv("STANDIN_SANITIZE", "1")
	compiler := "nvcc"
	if target[0] == 'g' {
		compiler = "hipcc"
	}
	file, _ := compile(t, s.Kernels, filepath.Join(s.Bin, compiler), kernels.Args(target, types))
	if target[0] != 'c' {
		return must(driver.OpenLibrary(file))(t), nil
	}
	t.Setenv("STANDIN_ARCH", "sm_"+target[len("compute_"):])
	return must(driver.OpenCUDA(filepath.Join(s.Lib, "libcuda.so.1")))(t), must(os.ReadFile(file))(t)
}

// open gives every buffer an allocation, and so a guard page, of its own.
func open(t *testing.T, d *driver.Driver, index int, ptx []byte, o Options) *device {
	t.Helper()
	dev := must(New(must(d.Open(index, ptx))(t), o))(t).(*device)
	dev.packBytes = 0
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Error(err)
		}
	})
	return dev
}
