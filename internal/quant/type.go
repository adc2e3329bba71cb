// Package quant defines the weight types of GGUF files and converts between
// them and float32 in plain Go. It is the definition that tuned kernels are
// tested against.
package quant

import "fmt"

// Type is a tensor's storage format, by ggml's number for it.
type Type uint32

// The types that Decode understands.
//
//nolint:revive // Users and files know the types by ggml's names.
const (
	F32     Type = 0
	F16     Type = 1
	Q4_0    Type = 2
	Q4_1    Type = 3
	Q5_0    Type = 6
	Q5_1    Type = 7
	Q8_0    Type = 8
	Q2_K    Type = 10
	Q3_K    Type = 11
	Q4_K    Type = 12
	Q5_K    Type = 13
	Q6_K    Type = 14
	IQ2_XXS Type = 16
	IQ2_XS  Type = 17
	IQ3_XXS Type = 18
	IQ1_S   Type = 19
	IQ4_NL  Type = 20
	IQ3_S   Type = 21
	IQ2_S   Type = 22
	IQ4_XS  Type = 23
	IQ1_M   Type = 29
	BF16    Type = 30
	TQ1_0   Type = 34
	TQ2_0   Type = 35
	MXFP4   Type = 39
	NVFP4   Type = 40
	Q1_0    Type = 41
	Q2_0    Type = 42
	F8_E4M3 Type = 43
)

// layout is what a file reader needs to know about a type.
type layout struct {
	name        string
	blockValues int
	blockBytes  int
}

// layouts lists unsupported types too, so that their files can be parsed and
// then refused by name.
var layouts = [...]layout{
	F32:     {"F32", 1, 4},
	F16:     {"F16", 1, 2},
	Q4_0:    {"Q4_0", 32, 18},
	Q4_1:    {"Q4_1", 32, 20},
	Q5_0:    {"Q5_0", 32, 22},
	Q5_1:    {"Q5_1", 32, 24},
	Q8_0:    {"Q8_0", 32, 34},
	9:       {"Q8_1", 32, 36},
	Q2_K:    {"Q2_K", 256, 84},
	Q3_K:    {"Q3_K", 256, 110},
	Q4_K:    {"Q4_K", 256, 144},
	Q5_K:    {"Q5_K", 256, 176},
	Q6_K:    {"Q6_K", 256, 210},
	15:      {"Q8_K", 256, 292},
	IQ2_XXS: {"IQ2_XXS", 256, 66},
	IQ2_XS:  {"IQ2_XS", 256, 74},
	IQ3_XXS: {"IQ3_XXS", 256, 98},
	IQ1_S:   {"IQ1_S", 256, 50},
	IQ4_NL:  {"IQ4_NL", 32, 18},
	IQ3_S:   {"IQ3_S", 256, 110},
	IQ2_S:   {"IQ2_S", 256, 82},
	IQ4_XS:  {"IQ4_XS", 256, 136},
	24:      {"I8", 1, 1},
	25:      {"I16", 1, 2},
	26:      {"I32", 1, 4},
	27:      {"I64", 1, 8},
	28:      {"F64", 1, 8},
	IQ1_M:   {"IQ1_M", 256, 56},
	BF16:    {"BF16", 1, 2},
	31:      {"Q4_0_4_4", 32, 18},
	32:      {"Q4_0_4_8", 32, 18},
	33:      {"Q4_0_8_8", 32, 18},
	TQ1_0:   {"TQ1_0", 256, 54},
	TQ2_0:   {"TQ2_0", 256, 66},
	MXFP4:   {"MXFP4", 32, 17},
	NVFP4:   {"NVFP4", 64, 36},
	Q1_0:    {"Q1_0", 128, 18},
	Q2_0:    {"Q2_0", 64, 18},
	F8_E4M3: {"F8_E4M3", 1, 1},
}

// Types returns the supported types.
func Types() []Type {
	return []Type{
		F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K,
		Q2_K, Q3_K, IQ4_NL, IQ4_XS, MXFP4, NVFP4, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, IQ1_S, IQ1_M,
		TQ1_0, TQ2_0, Q1_0, Q2_0, F8_E4M3,
	}
}

func (t Type) layout() layout {
	if t >= Type(len(layouts)) {
		return layout{}
	}
	return layouts[t]
}

// Known reports whether the type's name and block size are known.
func (t Type) Known() bool { return t.layout().name != "" }

// Supported reports whether Decode understands the type.
func (t Type) Supported() bool { return floatDecoder(t) != nil || t.Quantized() }

// Quantized reports whether Unpack understands the type, as it does every
// supported type but the floats.
func (t Type) Quantized() bool { return blockUnpacker(t) != nil }

// HasOffsets reports whether Unpack gives the type offsets other than zero.
func (t Type) HasOffsets() bool {
	return t == Q4_1 || t == Q5_1 || t == Q2_K || t == Q4_K || t == Q5_K
}

// String returns ggml's name for the type.
func (t Type) String() string {
	if !t.Known() {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return t.layout().name
}

// BlockValues is the number of weights in a block: 1 for floats, 0 if unknown.
func (t Type) BlockValues() int { return t.layout().blockValues }

// BlockBytes is the size of a block, or 0 if the type is unknown.
func (t Type) BlockBytes() int { return t.layout().blockBytes }

// RowBytes is the size of n weights of a known type. n must be a multiple of
// BlockValues.
func (t Type) RowBytes(n int) int { return n / t.BlockValues() * t.BlockBytes() }
