package main

// An isa is an instruction set.
type isa struct {
	name      string
	arch      string // as GOARCH
	bytes     int    // in a vector
	registers int
	// dots sum four byte products straight into 32 bits.
	dots bool
	// sdot does that in one instruction on arm64, and i8mm for two tokens at once.
	sdot, i8mm bool
	// These name the sets whose kernels this one uses for floats, to round activations, and if any, for 16-bit integers.
	floatsOf, roundingOf, shortsOf string
}

// isas are in order of preference. Rounding is too small a share of the time to be worth a wider twin.
var isas = []isa{
	{name: "avx512vnni", arch: "amd64", bytes: 64, registers: 32, dots: true, floatsOf: "avx512", roundingOf: "avx2", shortsOf: "avx512vnni"},
	{name: "avx512", arch: "amd64", bytes: 64, registers: 32, floatsOf: "avx512", roundingOf: "avx2"},
	{name: "avxvnni", arch: "amd64", bytes: 32, registers: 16, dots: true, floatsOf: "avx2", roundingOf: "avx2", shortsOf: "avx2"},
	{name: "avx2", arch: "amd64", bytes: 32, registers: 16, floatsOf: "avx2", roundingOf: "avx2", shortsOf: "avx2"},
	{name: "i8mm", arch: "arm64", bytes: 16, registers: 30, dots: true, sdot: true, i8mm: true, floatsOf: "neon", roundingOf: "neon"},
	{name: "sdot", arch: "arm64", bytes: 16, registers: 30, dots: true, sdot: true, floatsOf: "neon", roundingOf: "neon"},
	{name: "neon", arch: "arm64", bytes: 16, registers: 30, dots: true, floatsOf: "neon", roundingOf: "neon"},
}

func (i isa) lanes() int { return i.bytes / 4 }
func (i isa) wide() bool { return i.bytes == 64 }
func (i isa) arm() bool  { return i.arch == "arm64" }

func (i isa) generalRegisters() []gpr {
	if i.arm() {
		return []gpr{"R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12", "R14", "R15"}
	}
	return []gpr{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R14"}
}
