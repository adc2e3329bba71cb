//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/sysroot"
)

// The tests of this file need no compiler. The other gpu files run the emulator.

// oneToken are the arguments of the shortest run that computes something.
var oneToken = with(greedy, "-p", "Hello", "-n", "1", "-c", "64", "-ub", "16")

// diagnosis is the part of `doctor --json` that tests read.
type diagnosis struct {
	CPU  struct{ Name, Kernels string }
	GPUs []struct {
		Vendor, Chip, Target, Problem string
		API, Arithmetic               string
		Integrated, Usable            bool
		Unified                       bool   `json:"unified_memory"`
		Free                          int64  `json:"free_bytes"`
		Launching                     string `json:"launch_mode"`
		Timings                       struct {
			GPU, CPU map[string]float64
			Upload   float64 `json:"upload_bytes_per_second"`
			Choices  []struct{ Name string }
		}
		Chosen   map[string]string `json:"chosen_variants"`
		Rejected map[string]string `json:"rejected_variants"`
		Attempts []struct {
			Route, Problem string
			SelfTest       string                 `json:"self_test"`
			Entry          *struct{ Path string } `json:"cache_entry"`
		}
	}
	Compilers map[string][]struct{ Path, Version string }
	PTX       []string
	Placement struct {
		Backend, Summary string
		Layers           int
		GPULayers        int `json:"gpu_layers"`
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// says checks that a text has each phrase.
func says(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func TestWithoutAGPU(t *testing.T) {
	t.Parallel()
	bundle, root := harness.Bundle(t, tiny), t.TempDir()
	run := func(args ...string) harness.Result {
		return harness.Command{Path: bundle, Args: args, Env: []string{"MKBUNDLE_SYSROOT=" + root, "HOME=" + root, "TMPDIR=" + root}}.Run(t)
	}
	want := run(oneToken...).OK(t)
	const note = "note: no GPU was found; using the CPU\n"
	for flags, said := range map[string]string{
		"": "", "--gpu DISABLE -ngl 99": "", "-ngl 0": "", "-nkvo -mg 2 -ts 1,2 --uma off": "",
		"-ngl 9999": note, "--n-gpu-layers all --uma on": note, "--uma ON": note,
	} {
		if got := run(with(oneToken, strings.Fields(flags)...)...); got.OK(t) != want || got.Stderr != said {
			t.Errorf("%s: got %q after %q", flags, got.Stdout, got.Stderr)
		}
	}
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("the runs left %v", left)
	}
	run(with(oneToken, "--gpu", "AMD")...).Refused(t, 1, "--gpu amd", "no AMD GPU")
	for _, flags := range []string{"--gpu intel", "--gpu metal", "-ngl some", "-ts 1,x", "--uma yes", "--gpu-timeout 0"} {
		run(strings.Fields(flags)...).Refused(t, 2, strings.Fields(flags)[0], "want ")
	}

	says(t, run("doctor").OK(t), "none was found", "on the CPU")
	var d diagnosis
	harness.Decode(t, run("doctor", "--json").OK(t), &d)
	if d.CPU.Kernels == "" || d.GPUs == nil || len(d.GPUs) > 0 || d.Placement.Backend != "cpu" || d.Placement.Layers != 3 {
		t.Errorf("got %+v", d)
	}
}

func TestAGPUWithoutACompiler(t *testing.T) {
	t.Parallel()
	bundle, root := harness.Bundle(t, tiny), t.TempDir()
	must(t, sysroot.Write(root, sysroot.Ryzen5600G))
	run := func(args ...string) harness.Result {
		return harness.Command{Path: bundle, Args: args, Env: []string{"MKBUNDLE_SYSROOT=" + root, "HOME=" + root}}.Run(t)
	}
	got := run(oneToken...)
	if got.OK(t); got.Stderr != "note: cannot use AMD gfx90c: hipcc was not found; install ROCm, or set HIP_PATH to its folder, or install a Vulkan driver such as Mesa's; using the CPU\n" {
		t.Errorf("it said %q", got.Stderr)
	}
	run(with(oneToken, "--gpu", "amd")...).Refused(t, 1, "hipcc was not found")
	says(t, run("doctor").OK(t), "gfx90c, integrated, 512.0 MiB", "not used: hipcc was not found")
	says(t, run("doctor", "--gpu", "disable").OK(t), "not used: --gpu disable")

	// A doctor that insists still reports.
	var d diagnosis
	got = run("doctor", "--json", "--gpu", "amd")
	if harness.Decode(t, got.Stdout, &d); got.Code != 1 || len(d.GPUs) != 1 || d.GPUs[0].Usable || !d.GPUs[0].Integrated {
		t.Errorf("got %+v with exit code %d", d, got.Code)
	}
}

func TestCreateWithoutNvcc(t *testing.T) {
	t.Parallel()
	model, output := harness.Model(t, tiny), filepath.Join(t.TempDir(), "model.bin")
	create := func(flags ...string) harness.Result {
		args := slices.Concat([]string{"create", model, "-o", output}, flags)
		return harness.Command{Path: harness.Mkbundle(t), Args: args, Env: []string{"MKBUNDLE_SYSROOT=" + t.TempDir()}}.Run(t)
	}
	// After `make ptx` the packer needs no nvcc.
	if carried, _ := filepath.Glob("../gpu/jit/release/*.zst"); len(carried) == 0 {
		create("--ptx").Refused(t, 1, "--ptx", "nvcc was not found")
	}
	create("--ptx", "--no-ptx").Refused(t, 2, "contradict")
	create("--", "--uma", "sometimes").Refused(t, 2, "--uma")
	if _, err := os.Stat(output); err == nil {
		t.Error("a refused create left a file")
	}
}
