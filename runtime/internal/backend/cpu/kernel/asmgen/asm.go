package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// An operand is a vec, a gpr, an int (an immediate), an address or a string (anything else).
type operand any

// A gpr is a general register.
type gpr string

// frame points to a kernel's aligned stack slots.
const frame gpr = "R13"

// An address is symbol + offset + base + index*scale.
type address struct {
	symbol      string
	base, index gpr
	offset      int
	scale       int
}

func (at address) String() string {
	text := fmt.Sprintf("%d(%s)", at.offset, at.base)
	if at.symbol != "" {
		return at.symbol + "+" + text
	}
	if at.index != "" {
		text += fmt.Sprintf("(%s*%d)", at.index, at.scale)
	}
	return text
}

func (r gpr) at(offset int) operand { return address{base: r, offset: offset} }

func (r gpr) indexed(offset int, index gpr, scale int) operand {
	return address{base: r, index: index, offset: offset, scale: scale}
}

// A vec is a vector register, seen at some width.
type vec struct{ number, bytes int }

func (v vec) String() string {
	return fmt.Sprint(map[int]string{16: "X", 32: "Y", 64: "Z"}[v.bytes], v.number)
}
func (v vec) xmm() vec  { return vec{v.number, 16} }
func (v vec) ymm() vec  { return vec{v.number, 32} }
func (v vec) half() vec { return vec{v.number, v.bytes / 2} }

// An asm emits the body of one kernel, and hands out its registers and stack slots.
// Operands are in Go's order: sources last to first, then the destination.
type asm struct {
	*file
	body            bytes.Buffer
	arguments       map[string]int
	taken           []bool
	generals, slots int
	labels          int
	quads           map[operand]*quad

	// These serve hoist.go. repeats is how often the current instruction runs for each block.
	mostVecs, repeats int
	uses              map[address]int
	hoisted           map[address]vec
}

func (f *file) newAsm() *asm {
	return &asm{
		file: f, arguments: make(map[string]int), taken: make([]bool, f.registers), quads: make(map[operand]*quad),
		repeats: 1, uses: make(map[address]int), hoisted: make(map[address]vec),
	}
}

// evexNames has the instructions that AVX-512 spells differently.
var evexNames = map[string]string{"VPAND": "VPANDD", "VPOR": "VPORD", "VPXOR": "VPXORD", "VMOVDQU": "VMOVDQU32", "VINSERTI128": "VINSERTI32X4"}

func (a *asm) op(name string, operands ...operand) {
	a.hoist(name, operands)
	if evex, ok := evexNames[name]; ok && a.wide() {
		name = evex
	}
	if a.arm() {
		a.lower(name, operands)
	} else {
		a.line(name, operands...)
	}
}

// line emits an instruction as it is.
func (a *asm) line(name string, operands ...operand) {
	var text []string
	for _, o := range operands {
		if n, ok := o.(int); ok {
			o = fmt.Sprint("$", n)
		}
		text = append(text, fmt.Sprint(o))
	}
	fmt.Fprintf(&a.body, "\t%s %s\n", name, strings.Join(text, ", "))
}

// result emits an instruction whose destination is a new register.
func (a *asm) result(name string, sources ...operand) vec {
	v := a.vec()
	a.op(name, append(sources, v)...)
	return v
}

// update emits "v = v op source".
func (a *asm) update(name string, source operand, v vec) vec {
	a.op(name, source, v, v)
	return v
}

func (a *asm) vec() vec {
	i := slices.Index(a.taken, false)
	if i < 0 {
		panic("out of vector registers in " + a.name)
	}
	a.taken[i] = true
	a.mostVecs = max(a.mostVecs, i+1)
	return vec{i, a.bytes}
}

// free releases those of the operands that are vector registers.
func (a *asm) free(operands ...operand) {
	for _, o := range operands {
		if v, ok := o.(vec); ok {
			a.taken[v.number] = false
		}
	}
}

func (a *asm) freeAll(vectors []vec) {
	for _, v := range vectors {
		a.free(v)
	}
}

func (a *asm) unusedVecs() int {
	return len(slices.DeleteFunc(slices.Clone(a.taken), func(taken bool) bool { return taken }))
}

func (a *asm) zero() vec {
	v := a.vec()
	a.op("VPXOR", v, v, v)
	return v
}

func (a *asm) load(from operand) vec      { return a.result("VMOVDQU", from) }
func (a *asm) broadcast(from operand) vec { return a.result("VPBROADCASTD", from) }

// take returns the operand if it is a register, or else loads it into a new one.
func (a *asm) take(o operand) vec {
	if v, ok := o.(vec); ok {
		return v
	}
	return a.load(o)
}

// store writes a register to memory and releases it.
func (a *asm) store(v vec, to operand) {
	a.op("VMOVDQU", v, to)
	a.free(v)
}

func (a *asm) slot() operand {
	a.slots++
	return frame.at((a.slots - 1) * a.bytes)
}

// spill moves a register to the stack.
func (a *asm) spill(v vec) operand {
	slot := a.slot()
	a.store(v, slot)
	return slot
}

func (a *asm) gpr() gpr {
	a.generals++
	return a.generalRegisters()[a.generals-1]
}

// argument returns an argument's place in memory, where a rarely used counter may stay.
func (a *asm) argument(name string) operand {
	offset, ok := a.arguments[name]
	if !ok {
		panic("no argument " + name)
	}
	return address{symbol: name, base: "FP", offset: offset}
}

// loadArgument returns a new register that holds an argument.
func (a *asm) loadArgument(name string) gpr {
	r := a.gpr()
	a.op("MOVQ", a.argument(name), r)
	return r
}

func (a *asm) label() string {
	a.labels++
	return fmt.Sprint("label", a.labels)
}

func (a *asm) mark(label string) { fmt.Fprintf(&a.body, "%s:\n", label) }

// loop runs the body, takes step from the counter, and goes on while that is positive.
func (a *asm) loop(counter operand, step int, body func()) {
	top := a.label()
	a.op("PCALIGN", 32)
	a.mark(top)
	body()
	a.op("SUBQ", step, counter)
	a.op("JGT", top)
}

// walk runs the body several times, moves the pointer on after each, and at last puts it back.
func (a *asm) walk(pointer gpr, times, by int, body func()) {
	counter := a.slot()
	a.op("MOVQ", times, counter)
	a.repeats *= times
	a.loop(counter, 1, func() {
		body()
		a.advance(by, pointer)
	})
	a.repeats /= times
	a.advance(-times*by, pointer)
}

// advance adds the same amount to several pointers.
func (a *asm) advance(by operand, pointers ...gpr) {
	for _, p := range pointers {
		a.op("ADDQ", by, p)
	}
}

const cacheLine = 64

// lead is how many bytes ahead a row of weights is prefetched, at least.
const lead = 320

// reduce combines all lanes of v into its first with an instruction such as VADDPS.
func (a *asm) reduce(name string, v vec) {
	t := a.vec()
	defer a.free(t)
	if v.bytes == 64 {
		a.op("VEXTRACTF64X4", 1, v, t.ymm())
		a.update(name, t.ymm(), v.ymm())
	}
	if v.bytes > 16 {
		a.op("VEXTRACTF128", 1, v.ymm(), t.xmm())
		a.update(name, t.xmm(), v.xmm())
	}
	for _, swap := range []int{swapPairs, swapNeighbours} {
		a.op("VPSHUFD", swap, v.xmm(), t.xmm())
		a.update(name, t.xmm(), v.xmm())
	}
}

// Controls that reorder each four lanes.
const (
	swapNeighbours = 0b10_11_00_01
	swapPairs      = 0b01_00_11_10
)
