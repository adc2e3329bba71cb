//go:build full && linux && amd64

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// halfTheModel is video memory for the self-test, but not for all of gpuModel.
const halfTheModel = "STANDIN_VRAM=1500000"

func TestPlacement(t *testing.T) {
	m := nvidia(t)
	says(t, m.agrees("cuda"), "all 5 layers on")
	says(t, m.agrees("cuda", "-ngl", "3"), "3 of 5 layers on", "2 on the CPU: -ngl 3")
	says(t, m.agrees("cuda", "-nkvo", "-v"), "4 ops run apart", "--no-kv-offload")
	m.set(halfTheModel)
	says(t, m.agrees("cuda"), "on the CPU: no more fit")
	m.set("STANDIN_FREE=8000000000")
	says(t, m.agrees("cuda", "-ngl", "all"), "on the CPU: the GPU ran out of memory")
	m.set("STANDIN_FREE=4096")
	says(t, m.run().Stderr, "all 5 layers on the CPU")
	m.run("--gpu", "nvidia").Refused(t, 1, "can hold no part")
	m.wantCompiles(1)
}

func TestTwoGPUs(t *testing.T) {
	m := nvidia(t, "STANDIN_DEVICES=2")
	says(t, m.agrees("cuda", "-ts", "2,3", "-v"), "GPU 0 (Emulated sm_86 [emulated]): blocks 0 to 1;", "GPU 1 (Emulated sm_86 [emulated]): blocks 2 to 3, the output;")
	says(t, m.onGPU("-mg", "1", "-v"), "GPU 0 (Emulated sm_86 [emulated]): not used")
	m.run("-mg", "2").Refused(t, 1, "--main-gpu 2", "0 to 1")
	m.set(halfTheModel)
	if said := m.agrees("cuda"); strings.Count(said, "of 5 layers on") != 2 || strings.Contains(said, "on the CPU") {
		t.Errorf("it said:\n%s", said)
	}
	m.wantCompiles(1)
	m.set("CUDA_VISIBLE_DEVICES=-1")
	if got := m.run(); got.Stderr != "" {
		t.Errorf("with all GPUs hidden it said %q", got.Stderr)
	}
	m.onCPU([]string{"-ngl", "99"}, "CUDA_VISIBLE_DEVICES")
}

func TestADeviceThatRefusesRandomOps(t *testing.T) {
	m := nvidia(t)
	for seed := range 3 {
		m.set(fmt.Sprint("MKBUNDLE_EMULATE_REFUSE=", seed))
		says(t, m.agrees("cuda", "-v"), "ops run apart", "refused at random")
	}
}

func TestRealModelOnTheEmulator(t *testing.T) {
	for name, test := range map[string]struct {
		machine        func(*testing.T, ...string) *machine
		backend, quant string
		limit          float64
	}{
		"NVIDIA F16": {nvidia, "cuda", "f16", 1e-4},
		// After so short a prompt, rounding to 8 bits alone puts each side up to
		// 0.011 from the ref backend; see docs/development/gpu-kernels.md.
		"AMD Q8_0": {ryzen, "hip", "q8_0", 0.03},
	} {
		t.Run(name, func(t *testing.T) {
			m := test.machine(t)
			m.bundle = harness.RealBundle(t, test.quant)
			gpu := m.agreesWithin(test.limit, "The capital of France is", 3, test.backend, smallServer)
			says(t, gpu.Stderr.String(), "all 31 layers on Emulated")

			if test.backend == "hip" {
				// Unified memory holds the weights, so the file's pages must be gone.
				status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", gpu.Pid))
				must(t, err)
				if resident := number(t, string(status), `RssFile:\s+(\d+) kB`) / 1024; resident > 64 {
					t.Errorf("%.0f MiB of files are resident", resident)
				}
			}
		})
	}
}
