package main

import (
	"fmt"
	"strings"
)

// Go's assembler lacks most of NEON, so vector instructions are written as
// words. Each has its text beside it, which a test gives to llvm-mc.

// A form is an instruction without its registers, which the text calls D, N and M.
type form struct {
	bits uint32
	text string
}

func same(bits uint32, name, lanes string) form {
	return form{bits, fmt.Sprintf("%s D.%s, N.%[2]s, M.%[2]s", name, lanes)}
}

var (
	and, orr, eor           = same(0x4e201c00, "and", "16b"), same(0x4ea01c00, "orr", "16b"), same(0x6e201c00, "eor", "16b")
	zip1Shorts, zip2Shorts  = same(0x4e403800, "zip1", "8h"), same(0x4e407800, "zip2", "8h")
	zip1Words, zip2Words    = same(0x4e803800, "zip1", "4s"), same(0x4e807800, "zip2", "4s")
	zip1Longs, zip2Longs    = same(0x4ec03800, "zip1", "2d"), same(0x4ec07800, "zip2", "2d")
	zip1Bytes, zip2Bytes    = same(0x4e003800, "zip1", "16b"), same(0x4e007800, "zip2", "16b")
	addShorts, mulShorts    = same(0x4e608400, "add", "8h"), same(0x4e609c00, "mul", "8h")
	uminBytes, ushl         = same(0x6e206c00, "umin", "16b"), same(0x6ea04400, "ushl", "4s")
	uzp1Shorts, uzp1Bytes   = same(0x4e401800, "uzp1", "8h"), same(0x4e001800, "uzp1", "16b")
	add, sub, subBytes      = same(0x4ea08400, "add", "4s"), same(0x6ea08400, "sub", "4s"), same(0x6e208400, "sub", "16b")
	uqsubShorts, mul, smax  = same(0x6e602c00, "uqsub", "8h"), same(0x4ea09c00, "mul", "4s"), same(0x4ea06400, "smax", "4s")
	addp, addpShorts, faddp = same(0x4ea0bc00, "addp", "4s"), same(0x4e60bc00, "addp", "8h"), same(0x6e20d400, "faddp", "4s")
	fadd, fsub, fmul, fdiv  = same(0x4e20d400, "fadd", "4s"), same(0x4ea0d400, "fsub", "4s"), same(0x6e20dc00, "fmul", "4s"), same(0x6e20fc00, "fdiv", "4s")
	fmin, fmax, fmla, fmls  = same(0x4ea0f400, "fmin", "4s"), same(0x4e20f400, "fmax", "4s"), same(0x4e20cc00, "fmla", "4s"), same(0x4ea0cc00, "fmls", "4s")

	tbl          = form{0x4e000000, "tbl D.16b, {N.16b}, M.16b"}
	extHalf      = form{0x6e004000, "ext D.16b, N.16b, M.16b, #8"}
	smullBytes   = form{0x0e20c000, "smull D.8h, N.8b, M.8b"}
	smull2Bytes  = form{0x4e20c000, "smull2 D.8h, N.16b, M.16b"}
	smullShorts  = form{0x0e60c000, "smull D.4s, N.4h, M.4h"}
	smull2Shorts = form{0x4e60c000, "smull2 D.4s, N.8h, M.8h"}
	smmla        = form{0x4e80a400, "smmla D.4s, N.16b, M.16b"}
	sadalp       = form{0x4e606800, "sadalp D.4s, N.8h"}
	scvtf        = form{0x4e21d800, "scvtf D.4s, N.4s"}
	fcvtns       = form{0x4e21a800, "fcvtns D.4s, N.4s"}
	fcvtl        = form{0x0e217800, "fcvtl D.4s, N.4h"}
	fcvtn        = form{0x0e216800, "fcvtn D.4h, N.4s"}
	fneg         = form{0x6ea0f800, "fneg D.4s, N.4s"}
	rev64        = form{0x4ea00800, "rev64 D.4s, N.4s"}
	uxtl         = form{0x2f10a400, "uxtl D.4s, N.4h"}
	sxtlBytes    = form{0x0f08a400, "sxtl D.8h, N.8b"}
	sxtlShorts   = form{0x0f10a400, "sxtl D.4s, N.4h"}
	moviZero     = form{0x6f00e400, "movi D.2d, #0"}
)

func dupLane(lane int) form {
	return form{0x4e040400 | uint32(lane)<<19, fmt.Sprintf("dup D.4s, N.s[%d]", lane)}
}

func sdotLane(lane int) form {
	return form{0x4f80e000 | uint32(lane&1<<21|lane>>1<<11), fmt.Sprintf("sdot D.4s, N.16b, M.4b[%d]", lane)}
}

// encode emits a form with the registers D, N and M, or as many as it has.
func (a *asm) encode(f form, registers ...vec) {
	for i, r := range registers {
		f.bits |= uint32(r.number) << []int{0, 5, 16}[i]
		f.text = strings.Replace(f.text, "DNM"[i:i+1], fmt.Sprint("v", r.number), 1)
	}
	fmt.Fprintf(&a.body, "\tWORD $0x%08x // %s\n", f.bits, f.text)
}

// A shiftForm shifts lanes of size bits by an immediate.
type shiftForm struct {
	name string
	size int
}

var shifts = map[string]shiftForm{
	"VPSLLW": {"shl", 16}, "VPSRLW": {"ushr", 16}, "VPSRAW": {"sshr", 16},
	"VPSLLD": {"shl", 32}, "VPSRLD": {"ushr", 32}, "VPSRAD": {"sshr", 32},
}

func (a *asm) shift(s shiftForm, by int, d, n vec) {
	if by == 0 {
		a.copyVec(d, n)
		return
	}
	amount := 2*s.size - by
	if s.name == "shl" {
		amount = s.size + by
	}
	bits := map[string]uint32{"shl": 0x4f005400, "ushr": 0x6f000400, "sshr": 0x4f000400}[s.name]
	lanes := map[int]string{16: "8h", 32: "4s"}[s.size]
	a.encode(form{bits | uint32(amount)<<16, fmt.Sprintf("%s D.%s, N.%[2]s, #%d", s.name, lanes, by)}, d, n)
}

// These spell operands for Go's assembler.

func floatName(v vec) operand { return fmt.Sprint("F", v.number) }

func vectorName(v vec, lanes string, index ...any) operand {
	return fmt.Sprintf("V%d.%s", v.number, fmt.Sprintf(lanes, index...))
}

func shifted(r gpr, by int) operand { return fmt.Sprintf("%s<<%d", r, by) }
