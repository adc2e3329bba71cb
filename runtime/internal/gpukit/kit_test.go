//go:build full

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/testkit/mesa"
	"mkbundle/internal/testkit/standin"
)

func speed(rate float64) string {
	return fmt.Sprintf(`{"decode_bytes_per_second": %g, "prefill_multiply_adds_per_second": %g}`, rate, rate)
}

func TestKitOnTheStandIns(t *testing.T) {
	folder := t.TempDir()
	s, err := standin.Install(folder)
	if err != nil {
		t.Fatal(err)
	}
	builder, kit := filepath.Join(folder, "builder"), filepath.Join(folder, "kit")
	if output, err := exec.Command("go", "build", "-o", builder, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := func(variables, program string, args ...string) (string, error) {
		command := exec.Command(program, args...)
		// The sanitized builds are the ones that the backend's tests have cached.
		command.Env = append(s.Env(), "HOME="+folder, "TMPDIR="+folder, "STANDIN_ARCH=sm_90", "STANDIN_SANITIZE=1")
		command.Env = append(command.Env, strings.Split(variables, "\n")...)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	if output, err := run("STANDIN_NVCC_VERSION=12.4", builder, "pack", kit, "sm_90", "compute_90"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if output, err := exec.Command("go", "build", "-o", kit, "mkbundle/cmd/mkbundle").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if err := os.Remove(builder); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		name, variable, args string
		passed               int
		want                 string
	}{
		{"without a compiler", "PATH=", "-routes library,ptx -stages conformance,compare,bench", 6, "a step of 32 rows"},
		{"a bundle", `MKBUNDLE_EMULATE_TIMINGS={"upload_bytes_per_second": 1e12, "gpu": ` + speed(1e13) + `, "cpu": ` + speed(1e11) + `}`,
			"-routes library -stages bundle", 1, "long prompts stream"},
		{"AMD", "STANDIN_ARCH=gfx900", "-amd gfx900 -routes library -uma -stages compare", 1, "Emulated gfx900"},
		{"Vulkan", strings.Join(append(mesa.Lavapipe(t), mesa.Unoptimized), "\n"), "-routes vulkan -stages compare,bench", 2, "cooperative matrices"},
		{"wrong numbers", "STANDIN_FAULT=wrong", "-routes ptx -stages conformance,compare", 0, "failed: conformance through ptx, compare through ptx"},
		{"a hang", "STANDIN_FAULT=hang", "-routes ptx -stages bench -timeout 500ms", 0, "deadline exceeded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			output, err := run(c.variable, filepath.Join(kit, "gpukit"), strings.Fields("-small "+c.args)...)
			t.Log(output)
			if (err == nil) != (c.passed > 0) || strings.Count(output, "\npassed in") != c.passed || !strings.Contains(output, c.want) {
				t.Errorf("got %v, want %d stages to pass and %q", err, c.passed, c.want)
			}
		})
	}
}
