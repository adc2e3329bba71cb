//go:build full && linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/testkit/sysroot"
)

func TestFailuresEndOnTheCPU(t *testing.T) {
	for setting, test := range map[string]struct{ flags, cause string }{
		"STANDIN_COMPILER=fail":    {"", "was told to fail; its log is"},
		"STANDIN_COMPILER=hang":    {"--compile-timeout 2s", "did not finish in 2s"},
		"STANDIN_FAULT=abort":      {"", "crashed in the self-test (SIGABRT"},
		"STANDIN_FAULT=hang":       {"--gpu-timeout 3s", "the driver hung"},
		"STANDIN_FAULT=wrong":      {"", "failed the self-test against the CPU"},
		"STANDIN_FAULT=init-abort": {"", "crashed in the search for GPUs"},
		"STANDIN_FAULT=init-hang":  {"--gpu-timeout 1s", "the search for GPUs did not finish in 1s"},
		"STANDIN_INIT=803":         {"", "restart the machine"},
		"STANDIN_DRIVER=11080":     {"", "too new for a driver of CUDA 11.8"},
		"STANDIN_ARCH=sm_52":       {"", "need 6.1 or later"},
		"PATH=":                    {"", "nvcc was not found"},
		"MKBUNDLE_EMULATE=":        {"", "is the tests' emulator"},
	} {
		t.Run(setting, func(t *testing.T) {
			m := nvidia(t, setting)
			flags := strings.Fields(test.flags)
			m.onCPU(flags, test.cause)
			got := m.run(with(flags, "--gpu", "NVIDIA")...)
			got.Stderr = withoutProgress(got.Stderr)
			got.Refused(t, 1, "--gpu nvidia", test.cause)
		})
	}
}

func TestDoctorTestsAFailedGPUAgain(t *testing.T) {
	m := ryzen(t, "STANDIN_FAULT=wrong")
	m.onCPU(nil, "failed the self-test", "HSA_ENABLE_SDMA")
	says(t, m.command("doctor").Run(t).OK(t), "self-test: failed", "not used: it failed", "layers on the CPU")
	m.set("STANDIN_FAULT=")
	m.onCPU(nil, "at an earlier start", "`doctor` tests it again")
	says(t, m.command("doctor").Run(t).OK(t), "self-test: passed", "usable, with", "HSA_OVERRIDE_GFX_VERSION makes it gfx900")
	m.onGPU()
}

func TestOverlapIsGivenUpIfItComputesWrongly(t *testing.T) {
	m := nvidia(t, "STANDIN_ARCH=sm_90", "STANDIN_FAULT=overlap-wrong")
	m.agrees("cuda")
	says(t, m.command("doctor").Run(t).OK(t), "self-test: passed", "they run one at a time")
}

func TestAnEmulatedLibraryIsNeverUsedByAccident(t *testing.T) {
	m := ryzen(t)
	m.onGPU()
	m.set("MKBUNDLE_EMULATE=")
	m.onCPU(nil, "is the tests' emulator")
}

func TestNoPermissionOnKFD(t *testing.T) {
	m := ryzen(t)
	m.unprivileged()
	must(t, os.Chmod(m.path("dev/kfd"), 0))
	m.onCPU(nil, "no permission to open /dev/kfd", "render")
	m.wantCompiles(0)
}

// newerGlibc has math.h declare what it does from glibc 2.42 on, against CUDA's headers.
const newerGlibc = `#include_next <bits/math-vector.h>
#ifdef __USE_GNU
extern double rsqrt(double) __THROW;
#endif
`

func TestTheRealLibraryWithoutADriver(t *testing.T) {
	check := func(m *machine, cause string) {
		m.onCPU(nil, cause)
		if library, err := os.ReadFile(m.library()); err != nil || strings.Contains(string(library), "mkbundle-emulated") {
			m.Errorf("the library is not a real one: %v", err)
		}
		if said := m.run().Stderr; strings.Contains(said, "compiling") {
			m.Errorf("the second start said:\n%s", said)
		}
	}
	t.Run("hipcc", func(t *testing.T) {
		// The real ROCm must find no GPU, also on a machine that has one.
		m := ryzen(t, "ROCR_VISIBLE_DEVICES=GPU-000000000000abc0")
		// Left to itself, hipcc would hand the work to this nvcc.
		m.set("PATH=/usr/bin:/bin:" + installed(t, "cuda13/bin"))
		check(m, "ROCm finds no GPU")
	})
	t.Run("nvcc", func(t *testing.T) {
		// The stand-in libcuda shows a GPU, but is no driver to NVIDIA's runtime.
		m := nvidia(t, "PATH=/usr/bin:/bin", "CUDA_PATH="+filepath.Dir(installed(t, "cuda13/bin")))
		must(t, sysroot.WriteFiles(m.root, map[string]string{"include/bits/math-vector.h": newerGlibc}))
		m.set("CPATH=" + m.path("include"))
		check(m, "update the driver")
		log, err := os.ReadFile(m.library() + ".log")
		must(t, err)
		says(t, string(log), "exception specification is incompatible")
	})
}
