//go:build full && linux && amd64

package cpu

import (
	"os"
	"os/exec"
	"strings"
	"testing"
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
