package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A constant in memory costs a load at each use: an instruction on arm64, and with AVX-512 a
// whole cycle of the load ports. So a kernel may keep constants in the registers that it leaves unused.

// hoisting is function for such a kernel. It runs the body twice: first to count registers and constants.
func (f *file) hoisting(name, parameters string, body func(*asm)) string {
	trial := f.newAsm()
	trial.declare(parameters, 0)
	body(trial)
	constants := slices.SortedFunc(maps.Keys(trial.uses), func(a, b address) int {
		return cmp.Or(trial.uses[b]-trial.uses[a], a.offset-b.offset)
	})
	return f.function(name, parameters, "", func(a *asm) {
		for i, c := range constants[:min(len(constants), f.registers-trial.mostVecs)] {
			v := vec{trial.mostVecs + i, f.bytes}
			a.op("VMOVDQU", c, v)
			a.hoisted[c] = v
		}
		body(a)
	})
}

// hoist replaces the constant of a full-width instruction by its register, if it has one.
func (a *asm) hoist(name string, operands []operand) {
	if result, ok := operands[len(operands)-1].(vec); !ok || result.bytes != a.bytes || strings.Contains(name, "BROADCAST") {
		return
	}
	for i, o := range operands {
		if c, ok := o.(address); ok && c.symbol == constants {
			a.uses[c] += a.repeats
			if v, ok := a.hoisted[c]; ok {
				operands[i] = v
			}
		}
	}
}
