// Package kernels holds the GPU kernels' sources and says how to compile them.
// docs/gpu-kernels.md describes the kernels themselves.
package kernels

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"mkbundle/internal/quant"
)

//go:embed cuda hip
var sources embed.FS

// Sources returns the folders cuda and hip.
func Sources() fs.FS { return sources }

// Hash identifies the names and contents of the sources.
func Hash() string { return hash() }

var hash = sync.OnceValue(func() string {
	sum := sha256.New()
	// Embedded files cannot fail to be listed or read.
	names, _ := fs.Glob(sources, "*/*")
	for _, name := range names {
		text, _ := sources.ReadFile(name)
		fmt.Fprintf(sum, "%s %d\n%s", name, len(text), text)
	}
	return hex.EncodeToString(sum.Sum(nil))
})

// PTXTargets lists the targets that differ in the instructions that the kernels
// use, oldest first. A GPU takes the newest that is not beyond it. CUDA 13 no
// longer compiles the first.
func PTXTargets() []string {
	return []string{"compute_61", "compute_75", "compute_80", "compute_90"}
}

// Args returns all of a compiler's arguments but "-o FILE", for a compiler that
// runs in a copy of Sources. A target such as "sm_90" (nvcc) or "gfx900" (hipcc)
// gives the shared library, and one such as "compute_75" (nvcc) gives PTX.
//
// Only the named weight types, such as "Q4_K", get kernels; nil means all.
func Args(target string, types []string) []string {
	args := []string{"-O3", "-std=c++17"}
	if types != nil {
		args = append(args, fmt.Sprintf("-DWEIGHT_TYPES=%#xull", typeBits(types)))
	}
	switch {
	case strings.HasPrefix(target, "gfx"):
		return append(args, "--offload-arch="+target, "-shared", "-fPIC", "cuda/library.cu")
	case strings.HasPrefix(target, "compute_"):
		return append(args, "-arch="+target, "-ptx", "cuda/kernels.cu")
	}
	return append(args, "-arch="+target, "-shared", "-Xcompiler", "-fPIC", "-cudart", "static", "cuda/library.cu")
}

func typeBits(names []string) uint64 {
	var bits uint64
	for _, t := range quant.Types() {
		if slices.Contains(names, t.String()) {
			bits |= 1 << t
		}
	}
	return bits
}
