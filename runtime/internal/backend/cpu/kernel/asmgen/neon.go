package main

import "math/bits"

// The kernels are described in x86's mnemonics. This file lowers each of those
// to arm64, with the same result for vectors of 16 bytes.

// These registers are never handed out.
var (
	loaded = vec{30, 16} // holds an operand from memory
	spare  = vec{31, 16}
)

const (
	constantBase gpr = "R19"
	spareGPR     gpr = "R20"
)

// plainForms are the mnemonics that become one instruction on the same operands.
var plainForms = map[string]form{
	"VPAND": and, "VPOR": orr, "VPXOR": eor, "VPSHUFB": tbl,
	"VPUNPCKLWD": zip1Shorts, "VPUNPCKHWD": zip2Shorts,
	"VPUNPCKLDQ": zip1Words, "VPUNPCKHDQ": zip2Words, "VPUNPCKLQDQ": zip1Longs, "VPUNPCKHQDQ": zip2Longs,
	"VPACKSSDW": uzp1Shorts, "VPACKSSWB": uzp1Bytes, // nothing that is packed needs saturating
	"VPADDD": add, "VPSUBD": sub, "VPSUBB": subBytes, "VPSUBUSW": uqsubShorts, "VPMULLD": mul, "VPMAXSD": smax, "VPSLLVD": ushl,
	"VPUNPCKLBW": zip1Bytes, "VPUNPCKHBW": zip2Bytes, "VPADDW": addShorts, "VPMULLW": mulShorts, "VPMINUB": uminBytes,
	"VPHADDD": addp, "VPHADDW": addpShorts, "VHADDPS": faddp,
	"VADDPS": fadd, "VSUBPS": fsub, "VMULPS": fmul, "VMULSS": fmul, "VDIVPS": fdiv, "VDIVSS": fdiv, "VMINPS": fmin, "VMAXPS": fmax,
	"VFMADD231PS": fmla, "VCVTDQ2PS": scvtf, "VCVTPS2DQ": fcvtns, "VCVTPH2PS": fcvtl, "VPMOVZXWD": uxtl, "VPMOVSXBW": sxtlBytes, "SMMLA": smmla,
}

// narrowMoves has the move for each mnemonic whose memory operand is less than a vector.
var narrowMoves = map[string]string{
	"VCVTPH2PS": "FMOVD", "VCVTPS2PH": "FMOVD", "VPMOVZXWD": "FMOVD", "VMOVQ": "FMOVD",
	"VPMOVSXBW": "FMOVS", "VPMOVSXBD": "FMOVS", "VMOVSS": "FMOVS", "VMOVD": "FMOVS", "VBROADCASTSS": "FMOVS", "VPBROADCASTD": "FMOVS",
}

// lower emits an instruction whose operands are in Go's order.
func (a *asm) lower(name string, o []operand) {
	last := o[len(o)-1]
	d, toRegister := last.(vec)
	switch f, plain := plainForms[name]; {
	case name == "VPXOR" && o[0] == o[1]:
		a.encode(moviZero, d)
	case plain && len(o) == 2:
		a.encode(f, d, a.fetch(name, o[0], d))
	case plain:
		a.encode(f, d, o[1].(vec), a.fetch(name, o[0], loaded))
	case shifts[name].size > 0:
		a.shift(shifts[name], o[0].(int), d, o[1].(vec))
	case toRegister:
		a.lowerVector(name, o, d)
	case name == "VCVTPS2PH":
		a.encode(fcvtn, spare, o[1].(vec))
		a.line(moveFor(name), floatName(spare), last)
	case name[0] == 'V':
		a.line(moveFor(name), floatName(o[0].(vec)), last)
	default:
		a.lowerScalar(name, o)
	}
}

func moveFor(name string) string {
	if move, narrow := narrowMoves[name]; narrow {
		return move
	}
	return "FMOVQ"
}

// fetch returns an operand that is a register, and loads any other into the given one.
func (a *asm) fetch(name string, o operand, into vec) vec {
	at, inMemory := o.(address)
	if !inMemory {
		return o.(vec)
	}
	if at.symbol == constants {
		at = address{base: constantBase, offset: at.offset}
	}
	a.line(moveFor(name), a.withoutIndex(at), floatName(into))
	return into
}

// withoutIndex adds up an address that has an index, and so no offset.
func (a *asm) withoutIndex(at address) address {
	if at.index == "" {
		return at
	}
	a.lowerScalar("LEAQ", []operand{at, spareGPR})
	return address{base: spareGPR}
}

func (a *asm) copyVec(to, from vec) {
	if to.number != from.number {
		a.encode(orr, to, from, from)
	}
}

func (a *asm) lowerVector(name string, o []operand, d vec) {
	switch name {
	case "VMOVDQU", "VMOVD":
		a.copyVec(d, a.fetch(name, o[0], d))
	case "VBROADCASTSS", "VPBROADCASTD":
		a.encode(dupLane(0), d, a.fetch(name, o[0], d))
	case "VPBROADCASTW":
		a.line("MOVHU", o[0], spareGPR)
		a.line("VDUP", spareGPR, vectorName(d, "H8"))
	case "VPINSRW":
		a.line("MOVHU", o[1], spareGPR)
		a.line("VMOV", spareGPR, vectorName(d, "H[%d]", o[0]))
	case "VPINSRD":
		a.line("VLD1", a.withoutIndex(o[1].(address)), vectorName(d, "S[%d]", o[0]))
	case "VPMOVSXBD":
		a.encode(sxtlBytes, d, a.fetch(name, o[0], d))
		a.encode(sxtlShorts, d, d)
	case "VPSHUFD":
		if source := o[1].(vec); o[0] == swapPairs {
			a.encode(extHalf, d, source, source)
		} else {
			a.encode(rev64, d, source)
		}
	case "VPMADDWD":
		m := a.fetch(name, o[0], loaded)
		a.encode(smullShorts, spare, o[1].(vec), m)
		a.encode(smull2Shorts, d, o[1].(vec), m)
		a.encode(addp, d, spare, d)
	case "VFMADD213PS", "VFNMADD213PS": // d = o[0] ± o[1]*d
		a.copyVec(spare, a.fetch(name, o[0], spare))
		a.encode(map[string]form{"VFMADD213PS": fmla, "VFNMADD213PS": fmls}[name], spare, o[1].(vec), d)
		a.copyVec(d, spare)
	case "VFMSUB132PS": // d = d*o[0] - o[1]
		a.encode(fneg, spare, o[1].(vec))
		a.encode(fmla, spare, d, a.fetch(name, o[0], loaded))
		a.copyVec(d, spare)
	default:
		panic("no arm64 form of " + name)
	}
}

// dotLane adds to each lane of total its four signed bytes of w, times those in one lane of x.
func (a *asm) dotLane(total, w vec, x activations) {
	if a.sdot {
		a.encode(sdotLane(x.lane), total, w, x.vec)
		return
	}
	a.encode(dupLane(x.lane), spare, x.vec)
	a.encode(smullBytes, loaded, w, spare)
	a.encode(smull2Bytes, spare, w, spare)
	a.encode(addpShorts, spare, loaded, spare)
	a.encode(sadalp, total, spare)
}

// inGPR returns an operand that is no address, and otherwise loads it.
func (a *asm) inGPR(o operand) operand {
	if _, inMemory := o.(address); !inMemory {
		return o
	}
	a.line("MOVD", o, spareGPR)
	return spareGPR
}

func (a *asm) lowerScalar(name string, o []operand) {
	switch name {
	case "MOVQ":
		if _, toMemory := o[1].(address); toMemory {
			a.line("MOVD", o[0], spareGPR)
			o = []operand{spareGPR, o[1]}
		}
		a.line("MOVD", o...)
	case "LEAQ":
		switch at := o[0].(address); {
		case at.symbol != "":
			a.line("MOVD", "$"+at.String(), o[1])
		case at.index != "":
			a.line("ADD", shifted(at.index, bits.TrailingZeros(uint(at.scale))), at.base, o[1])
		default:
			a.line("ADD", at.offset, at.base, o[1])
		}
	case "ADDQ":
		a.line("ADD", a.inGPR(o[0]), o[1])
	case "SUBQ":
		r := a.inGPR(o[1])
		if a.line("SUBS", o[0], r); r != o[1] {
			a.line("MOVD", r, o[1])
		}
	case "IMULQ":
		a.line("MOVD", o[0], spareGPR)
		a.line("MUL", spareGPR, o[1])
	case "CMPQ":
		a.line("CMP", o[1], a.inGPR(o[0]))
	case "CMOVQLT":
		a.line("CSEL", "LT", o[0], o[1], o[1])
	case "PREFETCHT0":
		a.line("PRFM", a.withoutIndex(o[0].(address)), "PLDL1KEEP")
	default:
		a.line(map[string]string{
			"MOVLQSX": "MOVW", "MOVWLZX": "MOVHU", "SHLQ": "LSL", "TESTQ": "TST", "JGT": "BGT", "JNE": "BNE", "JEQ": "BEQ", "PCALIGN": "PCALIGN",
		}[name], o...)
	}
}
