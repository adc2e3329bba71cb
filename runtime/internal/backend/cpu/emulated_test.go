//go:build full && linux && amd64

package cpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend/cpu/kernel"
)

// TestArm64 runs the kernels under qemu-user, on a CPU for each instruction set.
// The sets share their float kernels, so the long suite runs on one.
func TestArm64(t *testing.T) {
	for _, c := range []struct{ model, best, suite string }{
		{"max", "i8mm", "-short"},
		{"neoverse-n1", "sdot", "-short=false"},
		{"cortex-a72", "neon", "-short"},
	} {
		t.Run(c.model, func(t *testing.T) {
			t.Parallel()
			command := exec.Command("go", "test", "-v", "-exec", "qemu-aarch64-static -cpu "+c.model, c.suite,
				"-run", "^Test(Conformance|Multiply)$/^"+c.best+"$", ".", "./kernel")
			command.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
			out, err := command.CombinedOutput()
			for _, test := range []string{"TestConformance/", "TestMultiply/"} {
				if err != nil || !strings.Contains(string(out), "--- PASS: "+test+c.best+" ") {
					t.Fatalf("%v\n%s", err, out)
				}
			}
		})
	}
}

// TestSetsThatThisCPULacks runs the other x86 kernels under Bochs.
func TestSetsThatThisCPULacks(t *testing.T) {
	lacking := slices.DeleteFunc([]string{"avx512vnni", "avx512", "avxvnni", "avx2"}, func(name string) bool {
		return slices.ContainsFunc(kernel.Available(), func(s *kernel.Set) bool { return s.Name == name })
	})
	if len(lacking) == 0 {
		t.Skip("this CPU has every set")
	}
	t.Parallel()
	command := exec.Command("go", "test", "-v", "-short", "-count=1", "-exec", filepath.Join(os.Getenv("MKBUNDLE_TOOLS"), "bochs", "emulate"),
		"-run", "^TestConformance$/^("+strings.Join(lacking, "|")+")$", ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := command.CombinedOutput()
	for _, name := range lacking {
		if err != nil || !strings.Contains(string(out), "--- PASS: TestConformance/"+name+" ") {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
	}
}
