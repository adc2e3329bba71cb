//go:build full && linux

package main

import (
	"os/exec"
	"testing"

	"mkbundle/internal/testkit/mesa"
)

func TestSPIRVIsWhatGlslangMakes(t *testing.T) {
	fresh := t.TempDir()
	if err := compile(mesa.Installed(t, "vulkan/bin/glslang"), shaders, fresh); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("diff", "-rq", "-x", "*.sha256", fresh, shaders+"/spirv").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
