//go:build full && linux

package jit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/quant"
)

// A driver has the assembler of its own CUDA release, which for 535 is 12.2.
// .ci/install/gpu-compilers.sh installs that and the two toolkits.
func TestDriver535AssemblesThePTX(t *testing.T) {
	tools := cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "mkbundle-ci"))
	builds := []struct{ toolkit, target string }{
		{"cuda12", "compute_61"}, {"cuda12", "compute_80"}, {"cuda12", "compute_90"}, {"cuda13", "compute_75"}, {"cuda13", "compute_90"},
	}
	for i, b := range builds {
		t.Run(b.toolkit+"/"+b.target, func(t *testing.T) {
			m := newMachine(t)
			t.Setenv("PATH", filepath.Join(tools, b.toolkit, "bin")+":/usr/bin:/bin")
			// Between them the builds have every type.
			var types []string
			for j := i; j < len(quant.Types()); j += len(builds) {
				types = append(types, quant.Types()[j].String())
			}
			entry := m.build(Request{Target: b.target, Types: types, Driver: "12.2"})
			// Optimizing takes most of the time, and refuses nothing.
			ptxas := exec.Command(filepath.Join(tools, "cuda535", "bin", "ptxas"),
				"-O0", "-arch="+strings.Replace(b.target, "compute", "sm", 1), "-o", m.path("cubin"), entry.Path)
			if output, err := ptxas.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", ptxas, err, output)
			}
		})
	}
}
