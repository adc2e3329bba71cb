// Package kernels holds the GPU kernels' sources and says how to compile them.
// docs/development/gpu-kernels.md describes the kernels themselves.
package kernels

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"mkbundle/internal/quant"
)

//go:embed cuda hip
var sources embed.FS

// Sources returns the folders cuda and hip.
func Sources() fs.FS { return sources }

// Args returns all of a compiler's arguments but "-o FILE", for a compiler that
// runs in a copy of Sources. A target such as "sm_90" (nvcc) or "gfx900" (hipcc)
// gives the shared library, and one such as "compute_75" (nvcc) gives PTX.
// AMD's targets may be joined, as in "gfx1030,gfx1100".
//
// Only the named weight types, such as "Q4_K", get kernels; nil means all.
func Args(target string, types []string) []string {
	args := []string{"-O3", "-std=c++17"}
	if types != nil {
		args = append(args, fmt.Sprintf("-DWEIGHT_TYPES=%#xull", typeBits(types)))
	}
	switch {
	case strings.HasPrefix(target, "gfx"):
		for one := range strings.SplitSeq(target, ",") {
			args = append(args, "--offload-arch="+one)
		}
		return append(args, "-shared", "-fPIC", "cuda/library.cu")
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
