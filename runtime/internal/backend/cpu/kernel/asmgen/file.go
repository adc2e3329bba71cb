package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
)

const constants = "constants<>"

// A file collects the kernels of one instruction set.
type file struct {
	isa
	text, declarations bytes.Buffer
	constants          []string // each a whole vector
}

func (f *file) assembly() []byte {
	var out bytes.Buffer
	out.WriteString(header + "#include \"textflag.h\"\n\n")
	for i, c := range f.constants {
		for at := 0; at < len(c); at += 8 {
			fmt.Fprintf(&out, "DATA constants<>+%d(SB)/8, $0x%016x\n", i*f.bytes+at, binary.LittleEndian.Uint64([]byte(c[at:])))
		}
	}
	fmt.Fprintf(&out, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", len(f.constants)*f.bytes)
	out.Write(f.text.Bytes())
	return out.Bytes()
}

// constant returns a vector in memory that repeats the pattern.
func (f *file) constant(pattern ...byte) operand {
	c := strings.Repeat(string(pattern), f.bytes/len(pattern))
	if !slices.Contains(f.constants, c) {
		f.constants = append(f.constants, c)
	}
	return address{symbol: constants, base: "SB", offset: slices.Index(f.constants, c) * f.bytes}
}

func (f *file) int16s(n uint16) operand {
	return f.constant(binary.LittleEndian.AppendUint16(nil, n)...)
}

func (f *file) int32s(values ...uint32) operand {
	var pattern []byte
	for _, n := range values {
		pattern = binary.LittleEndian.AppendUint32(pattern, n)
	}
	return f.constant(pattern...)
}

func (f *file) floats(x float64) operand { return f.int32s(math.Float32bits(float32(x))) }

// zeroByte, in a lane shuffle, stands for a zero in place of a byte.
const zeroByte = 0x80

// laneShuffle returns the VPSHUFB control that picks these four bytes within every 32-bit lane.
func (f *file) laneShuffle(picks ...int) operand {
	var control []byte
	for lane := range 4 {
		for _, pick := range picks {
			control = append(control, byte(pick+4*lane))
		}
	}
	return f.constant(control...)
}

// function emits a kernel and its Go declaration, and returns its name. The
// signature gives every parameter its own type: "y *float32, n int".
func (f *file) function(name, parameters, results string, body func(*asm)) string {
	name = f.name + name
	a := f.newAsm()
	size := a.declare(parameters, 0)
	if results != "" {
		size = a.declare(results, roundUp(size, 8))
		results = "(" + results + ")"
	}
	body(a)

	fmt.Fprintf(&f.declarations, "\n//go:noescape\nfunc %s(%s) %s\n", name, parameters, results)
	fmt.Fprintf(&f.text, "\n// func %s(%s)%s\n", name, parameters, strings.TrimRight(" "+results, " "))
	f.enclose(a, name, size)
	return name
}

// enclose writes a kernel's body between its entry and its return.
func (f *file) enclose(a *asm, name string, argumentBytes int) {
	if a.slots == 0 {
		fmt.Fprintf(&f.text, "TEXT ·%s(SB), NOSPLIT, $0-%d\n", name, argumentBytes)
	} else { // a slot more, since Go aligns frames to 8 bytes only
		fmt.Fprintf(&f.text, "TEXT ·%s(SB), $%d-%d\n", name, (a.slots+1)*f.bytes, argumentBytes)
		if f.arm() {
			fmt.Fprintf(&f.text, "\tADD $16, RSP, %s\n", frame)
		} else {
			fmt.Fprintf(&f.text, "\tLEAQ %d(SP), %s\n\tANDQ $-%d, %[2]s\n", f.bytes-1, frame, f.bytes)
		}
	}
	if f.arm() {
		fmt.Fprintf(&f.text, "\tMOVD $%s(SB), %s\n%s\tRET\n", constants, constantBase, &a.body)
	} else {
		fmt.Fprintf(&f.text, "%s\tVZEROUPPER\n\tRET\n", &a.body)
	}
}

// declare lays out arguments from an offset, and returns where they end.
func (a *asm) declare(list string, offset int) int {
	for argument := range strings.SplitSeq(list, ", ") {
		name, typ, _ := strings.Cut(argument, " ")
		size := 8
		if typ == "float32" {
			size = 4
		}
		offset = roundUp(offset, size)
		a.arguments[name] = offset
		offset += size
	}
	return offset
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
