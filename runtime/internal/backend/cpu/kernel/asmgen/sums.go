package main

import (
	"fmt"
	"slices"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A sum is a running dot product of codes: int32 with isa.dots, otherwise int16
// pairs, which weightType.run keeps from overflowing.
type sum struct {
	vec
	terms int
}

// activations are four codes of a token: in every lane on x86, and on arm64 in one.
type activations struct {
	vec
	lane int
	quad *quad
}

// A quad is four steps' codes in a register, which is kept until each has been used.
type quad struct {
	vec
	unused int
}

// activations loads a step's codes from the record at an offset.
func (a *asm) activations(x gpr, record, step int) activations {
	if !a.arm() {
		return activations{vec: a.broadcast(x.at(record + 4*step))}
	}
	at := x.at(record + step/4*16)
	if a.quads[at] == nil || a.quads[at].unused == 0 {
		a.quads[at] = &quad{a.load(at), 4}
	}
	return activations{a.quads[at].vec, step % 4, a.quads[at]}
}

func (a *asm) release(x activations) {
	if x.quad != nil {
		if x.quad.unused--; x.quad.unused > 0 {
			return
		}
	}
	a.free(x.vec)
}

// multiplyAdd adds the products of weights, unsigned on x86, and signed activations.
func (a *asm) multiplyAdd(s *sum, weights vec, x activations) {
	if !a.dots {
		a.addPairs(s, a.result("VPMADDUBSW", x.vec, weights))
		return
	}
	s.terms++
	if s.terms == 1 {
		s.vec = a.zero()
	}
	if a.arm() {
		a.dotLane(s.vec, weights, x)
	} else {
		a.dotBytes(s.vec, weights, x.vec)
	}
}

// multiplyAll is multiplyAdd for each sum, and releases the activations. Neighbours may share theirs.
// Zen spreads the work over its pipes best when the products come before the additions.
func (a *asm) multiplyAll(sums []*sum, weights []vec, xs []activations) {
	var products []vec
	for i, x := range xs {
		switch last := i+1 == len(xs) || xs[i+1] != x; {
		case a.dots:
			if a.multiplyAdd(sums[i], weights[i], x); last {
				a.release(x)
			}
		case last:
			a.op("VPMADDUBSW", x.vec, weights[i], x.vec)
			products = append(products, x.vec)
		default:
			products = append(products, a.result("VPMADDUBSW", x.vec, weights[i]))
		}
	}
	for i, v := range products {
		a.addPairs(sums[i], v)
	}
}

// multiplyEach is multiplyAll for one token.
func (a *asm) multiplyEach(sums []sum, weights []vec, x activations) {
	var each []*sum
	for i := range weights {
		each = append(each, &sums[i])
	}
	a.multiplyAll(each, weights, slices.Repeat([]activations{x}, len(weights)))
}

// addPairs adds int16 products to a sum, and consumes them.
func (a *asm) addPairs(s *sum, products vec) {
	s.terms++
	if s.terms == 1 {
		s.vec = products
		return
	}
	a.update("VPADDW", products, s.vec)
	a.free(products)
}

// dotBytes emits VPDPBUSD. Go's assembler knows only its AVX-512 encoding, which
// a CPU with AVX-VNNI alone refuses, so that one is spelled out.
func (a *asm) dotBytes(total, unsigned, signed vec) {
	if a.wide() {
		a.op("VPDPBUSD", signed, unsigned, total)
		return
	}
	const vex3, map0F38, noIndex, ymmWith66, opcode, registers = 0xc4, 0x02, 0x40, 0x05, 0x50, 0xc0
	encoding := vex3 |
		(^total.number>>3&1<<7|noIndex|^signed.number>>3&1<<5|map0F38)<<8 |
		(^unsigned.number&15<<3|ymmWith66)<<16 |
		opcode<<24
	fmt.Fprintf(&a.body, "\tLONG $0x%08x; BYTE $0x%02x // {vex} vpdpbusd ymm%d, ymm%d, ymm%d\n",
		encoding, registers|total.number&7<<3|signed.number&7, total.number, unsigned.number, signed.number)
}

// center takes the weights' center out of sums that wrap.
func (a *asm) center(centers operand, sums ...sum) {
	v := a.broadcast(centers)
	for _, s := range sums {
		a.update("VPADDW", v, s.vec)
	}
	a.free(v)
}

// coarseCenters returns the offset in a coarse record of the centers for a step's run.
func coarseCenters(step int) int { return layout.BlockValues + layout.CoarseCenters + step/4*4 }

// widen ends a sum and returns it in int32, multiplied by a sub-scale: an int32
// with isa.dots, otherwise the same int16 twice. The largest super-block total,
// Q6_K's 256*63*127*128 << MaxShift, just fits.
func (a *asm) widen(s *sum, subScale operand) vec {
	s.terms = 0
	if a.dots {
		return a.update("VPMULLD", subScale, s.vec)
	}
	return a.update("VPMADDWD", subScale, s.vec)
}

// groupShift loads a group's shift from the record at an offset, or returns nil unless that is graded.
func (a *asm) groupShift(t weightType, x gpr, record, group int) operand {
	if !t.graded() {
		return nil
	}
	return a.broadcast(x.at(record + layout.GradedShifts + group*t.group/32*4))
}

func (a *asm) shiftBy(shift operand, v vec) vec {
	if shift == nil {
		return v
	}
	return a.update("VPSLLVD", shift, v)
}

// widenPlane is widen for blocks of 32, which have no sub-scale but a plane's weight.
func (a *asm) widenPlane(s *sum, plane int) vec {
	if a.dots {
		s.terms = 0
		return s.vec
	}
	return a.widen(s, a.int16s(1<<(4*plane)))
}

// A total gathers int32 vectors in the register of the first.
type total struct {
	vec
	started bool
}

func (a *asm) addTo(t *total, v vec) {
	if !t.started {
		*t = total{v, true}
		return
	}
	a.update("VPADDD", v, t.vec)
	a.free(v)
}

// addToTotal consumes v. The total is in a register or in memory.
func (a *asm) addToTotal(place operand, v vec) {
	if r, ok := place.(vec); ok {
		a.update("VPADDD", v, r)
		a.free(v)
		return
	}
	a.store(a.update("VPADDD", place, v), place)
}

// groupSums returns the offset in a super record of the activations' sums for a pair of groups.
func (t weightType) groupSums(pair int) int {
	if t.group == 16 {
		return layout.SuperSums16 + 4*pair
	}
	return layout.SuperSums32 + 4*pair
}
