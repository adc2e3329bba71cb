// Package vulkan holds the Vulkan shaders as SPIR-V, which is generated from the GLSL
// beside it. docs/development/vulkan.md describes them.
package vulkan

//go:generate go run ../internal/spirvgen

import (
	"embed"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"mkbundle/internal/quant"
)

//go:embed spirv/*.spv
var modules embed.FS

// Digest is the SHA-256, in hexadecimal, of the sources that the SPIR-V was made from.
//
//go:embed spirv/sources.sha256
var Digest string

// What every shader keeps within, or needs.
const (
	SharedBytes      = 32 << 10
	MostThreads      = 256
	SmallestSubgroup = 4
	LargestSubgroup  = 64
	WidestPanel      = 64
	WidestTensorHead = 128
)

// Constants are the specialization constants of dialect.glsl, in order.
type Constants struct {
	GroupSize, Threads, Subgroup, Size uint32
	Types                              [2]quant.Type
	Dot                                uint32
	Matrix                             Matrix
}

// A Matrix is the shape of a cooperative matrix product: M by K times K by N.
type Matrix struct{ M, N, K uint32 }

// Fits reports whether multiply_tensor.comp can divide its panels among subgroups of a
// size. attend_tensor.comp then can too.
func (m Matrix) Fits(subgroup uint32) bool {
	subgroups := MostThreads / subgroup
	tokenWays := min(subgroups/4, 4)
	takes := func(n, most uint32) bool { return (n == 8 || n == 16) && n <= most }
	return takes(m.M, 32/tokenWays) && takes(m.N, 128*tokenWays/subgroups) && takes(m.K, 16)
}

// A Shader is the code of a kernel.
type Shader struct {
	Code []uint32
	// Size is the number that ends the kernel's name, as in multiply_vectors_4.
	Size uint32
	// Heavy shaders need many registers, and so the narrowest subgroup that a GPU has.
	Heavy bool
}

// Find returns the shader for one of the kernels of kernels/cuda.
func Find(kernel string) (Shader, error) {
	// The cache's types are constants here.
	name := strings.TrimSuffix(kernel, "_q8")
	stem := strings.TrimRight(name, "0123456789")
	size, _ := strconv.Atoi(name[len(stem):]) // most have none
	stem = strings.TrimSuffix(stem, "_")
	data, err := modules.ReadFile("spirv/" + stem + ".spv")
	if err != nil {
		return Shader{}, fmt.Errorf("there is no shader for %s", kernel)
	}
	s := Shader{Code: make([]uint32, len(data)/4), Size: uint32(size)}
	for i := range s.Code {
		s.Code[i] = binary.LittleEndian.Uint32(data[4*i:])
	}
	s.Heavy = stem == "delta_rule" || stem == "selective_scan" || strings.HasPrefix(stem, "attend") || strings.HasPrefix(stem, "multiply") && size > 2
	return s, nil
}
