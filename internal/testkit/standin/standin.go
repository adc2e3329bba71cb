// Package standin installs a make-believe nvcc, hipcc and libcuda.so.1 for tests.
// They run the real kernel sources on the emulator in kernels/emu, and need bash,
// g++ and an x86-64 Linux with AVX2.
//
// These variables steer them. ARCH, INTEGRATED and VRAM also take a list with commas,
// which has a value for each GPU.
//
//	STANDIN_DEVICES=N          how many GPUs (1); GPU i is at PCI 0000:0(i+1):00.0
//	STANDIN_ARCH=sm_86|gfx900  what they are (the library's own target; sm_86 for libcuda)
//	STANDIN_PROCESSORS=N       their multiprocessors (4)
//	STANDIN_INTEGRATED=1       they share the host's memory
//	STANDIN_VRAM=BYTES         what each can allocate, apart from managed memory (8 GiB)
//	STANDIN_FREE=BYTES         what each claims is free
//	STANDIN_MANAGED=0          managed memory is unsupported
//	STANDIN_ADVICE=fail        memory advice fails
//	STANDIN_REFUSE=overlap     launches that overlap are refused; or graphs, or graph-memory
//	STANDIN_DRIVER=VERSION     the driver's version (13000, or 60300000 for HIP)
//	STANDIN_INIT=CODE          starting the driver fails with this code
//	STANDIN_FAULT=abort        or hang or wrong, at a launch; or overlap-wrong, init-abort or init-hang
//	STANDIN_MODULE=FILE        the emulated library that libcuda runs for real PTX
//	STANDIN_COMPILER=fail      or hang
//	STANDIN_COMPILE_SECONDS=N  the compiler sleeps first
//	STANDIN_NVCC_VERSION=12.4  or 13.0, the default; they know different targets
//	STANDIN_CAPABILITIES=90    the only targets that nvcc knows
//	STANDIN_UNKNOWN_TARGET=T   hipcc fails for this target
//	STANDIN_SANITIZE=1         build with the alignment and bounds sanitizers
package standin

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An Installation is a set of stand-ins in a folder.
type Installation struct {
	Bin string // holds nvcc and hipcc
	Lib string // holds libcuda.so.1
	Log string // the file behind Records
	// Kernels is the repository's kernels folder, in which a compiler can be run.
	Kernels string
}

// Install puts the stand-ins under dir. What g++ builds for them is kept under
// $MKBUNDLE_TOOLS for later tests.
func Install(dir string) (*Installation, error) {
	root, err := exec.Command("go", "list", "-f", "{{.Dir}}", "mkbundle/kernels").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the kernels with go list: %w", err)
	}
	home, _ := os.UserHomeDir()
	cache := filepath.Join(cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(home, ".cache", "mkbundle-ci")), "standin")
	s := &Installation{
		Bin: filepath.Join(dir, "bin"), Lib: filepath.Join(dir, "lib"), Log: filepath.Join(dir, "standin.log"),
		Kernels: strings.TrimSpace(string(root)),
	}
	for _, folder := range []string{s.Bin, s.Lib} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, err
		}
	}
	// The test cache only knows of files that the test itself has looked at.
	emulator, _ := filepath.Glob(filepath.Join(s.Kernels, "emu", "*"))
	for _, file := range emulator {
		_, _ = os.Stat(file)
	}
	compiler := filepath.Join(s.Kernels, "emu", "compiler.sh")
	for _, name := range []string{"nvcc", "hipcc"} {
		script := fmt.Sprintf("#!/bin/sh\nSTANDIN_CACHE=%s exec %s %s \"$@\"\n", quote(cache), quote(compiler), name)
		if err := os.WriteFile(filepath.Join(s.Bin, name), []byte(script), 0o755); err != nil {
			return nil, err
		}
	}
	build := exec.Command(compiler, "libcuda", "-o", filepath.Join(s.Lib, "libcuda.so.1"))
	build.Env = append(os.Environ(), "STANDIN_CACHE="+cache)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the stand-in libcuda: %w\n%s", err, output)
	}
	return s, nil
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Env returns the variables under which a program finds and accepts the stand-ins.
func (s *Installation) Env() []string {
	return []string{"PATH=" + s.Bin + ":/usr/bin:/bin", "LD_LIBRARY_PATH=" + s.Lib, "STANDIN_LOG=" + s.Log, "MKBUNDLE_EMULATE=1"}
}

// Records returns a line for each thing that the stand-ins have done:
//
//	compile NAME TARGET ARGUMENTS...
//	alloc DEVICE device|managed|pinned BYTES ok|refused
//	advise ok|failed
//	module
//	stream
//	graph LAUNCHES
func (s *Installation) Records() []string {
	text, _ := os.ReadFile(s.Log) // there is no file until they do something
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}
