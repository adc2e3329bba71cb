package main

import (
	"math/bits"
	"slices"
)

// A consumer takes over the vectors of one block of a strip.
type consumer interface {
	// codes has values 4*step to 4*step+3 of each row.
	codes(plane, step int, v vec)
	// repeat emits a loop over a super-block, whose body hands over that many steps as if they were the first.
	repeat(steps int, body func())
	// subOffsets has those of groups 2*pair and 2*pair+1, as int16.
	subOffsets(pair int, v vec)
	// factors comes last, in float32. A type with a center has a nil offset.
	factors(scale vec, offset operand)
}

// An unpacker turns a strip's block into vectors.
type unpacker struct {
	strip
	consumer
	t          weightType
	nibbleMask vec
	// subScale makes a group's sub-scale, in the form that widen takes. A
	// super-block type sets it before its first codes.
	subScale func(group int) operand
	// prefetches are those of this block that are still to be emitted.
	prefetches []operand
	// next moves the consumer on to the next record's worth of values.
	next func()
}

func (a *asm) unpacker(t weightType, rows rowSet) *unpacker {
	return &unpacker{strip: strip{a, rows}, t: t, nibbleMask: a.load(a.constant(0x0f))}
}

// eachBlock loops along the strip's rows, and prefetches each of them.
func (u *unpacker) eachBlock(blocks gpr, c consumer, next func()) {
	u.consumer, u.next = c, next
	size := u.t.BlockBytes()
	ahead := max(lead, 3*size&^7) // in words for arm64; a block may be read from its end
	u.loop(blocks, 1, func() {
		for at := 0; at < size; at += cacheLine {
			for row := range u.lanes() {
				u.prefetches = append(u.prefetches, u.rows.at(row, ahead+at))
			}
		}
		if size < cacheLine {
			// Small blocks prefetch now and then. The hardware fetches the few lines that this misses.
			every, skip := 2, u.label()
			if 3*size <= cacheLine {
				every = 4
			}
			u.op("TESTQ", every-1, blocks)
			u.op("JNE", skip)
			u.prefetch(len(u.prefetches))
			u.mark(skip)
		}
		u.t.unpack(u)
		u.prefetch(len(u.prefetches))
		u.advance(size, u.rows.bases...)
		next()
	})
}

func (u *unpacker) prefetch(n int) {
	for _, at := range u.prefetches[:n] {
		u.op("PREFETCHT0", at)
	}
	u.prefetches = u.prefetches[n:]
}

// codes hands a vector on. A large block's prefetches are spread among these.
func (u *unpacker) codes(plane, step int, v vec) {
	if step%(16/u.lanes()) == 0 {
		u.prefetch(min(1, len(u.prefetches)))
	}
	u.consumer.codes(plane, step, v)
}

// nibbles splits each byte of v, which it consumes.
func (u *unpacker) nibbles(v vec) (low, high vec) {
	low = u.result("VPAND", u.nibbleMask, v)
	u.op("VPSRLW", 4, v, v)
	return low, u.update("VPAND", u.nibbleMask, v)
}

// field returns the bits of each byte of source from bit "from" on, moved to those of the mask.
func (u *unpacker) field(source operand, from int, mask byte) vec {
	v := u.vec()
	u.op("VPAND", u.constant(mask), u.aligned(source, from, mask, v), v)
	return v
}

// aligned moves the bits as field does, without masking them. It returns the source or the spare register.
func (u *unpacker) aligned(source operand, from int, mask byte, spare vec) vec {
	v := u.inRegister(source, spare)
	switch shift := from - bits.TrailingZeros8(mask); {
	case shift == 0:
		return v
	case shift < 0:
		u.op("VPSLLW", -shift, v, spare)
	default:
		u.op("VPSRLW", shift, v, spare)
	}
	return spare
}

// inRegister returns the operand if it is a register, or else loads it into spare.
func (u *unpacker) inRegister(o operand, spare vec) vec {
	if v, ok := o.(vec); ok {
		return v
	}
	u.op("VMOVDQU", o, spare)
	return spare
}

// withBits adds a field to each byte of v.
func (u *unpacker) withBits(v vec, source operand, from int, mask byte) vec {
	spare := u.vec()
	u.free(spare) // merge may reuse it
	return u.merge(v, u.aligned(source, from, mask, spare), u.constant(mask))
}

// eachWord hands over n words from an offset, and reads nothing past the block.
func (u *unpacker) eachWord(offset, n int, take func(i int, word vec)) {
	for first := 0; first < n; first += 4 {
		early := roundUp(max(0, offset+4*first+16-u.t.BlockBytes()), 4) / 4
		words := u.words(offset + 4*(first-early))
		wanted := words[early:min(4, early+n-first)]
		for _, word := range words {
			if !slices.Contains(wanted, word) {
				u.free(word)
			}
		}
		for i, word := range wanted {
			take(first+i, word)
		}
	}
}

// eachBit hands over the 32 bits of a word, which it consumes, as eight vectors of a byte for each bit.
func (u *unpacker) eachBit(word vec, off, on byte, take func(i int, v vec)) {
	nibbles := [2]vec{word, u.result("VPSRLW", 4, word)}
	table := u.load(u.constant(off, on, on, 0, on, 0, 0, 0, on, 0, 0, 0, 0, 0, 0, 0))
	for i := range 8 {
		v := u.result("VPSHUFB", u.laneShuffle(i/2, i/2, i/2, i/2), nibbles[i%2])
		take(i, u.translate(u.update("VPAND", u.constant(1, 2, 4, 8), v), table))
	}
	u.free(nibbles[0], nibbles[1], table)
}

// eachBitPair is eachBit for fields of two bits, to each of which it adds a base.
func (u *unpacker) eachBitPair(word vec, base byte, take func(i int, v vec)) {
	// Each byte becomes two, with one of its nibbles at the bottom of each.
	bytes := [2]vec{u.result("VPAND", u.int16s(0xff), word), word}
	u.op("VPSRLW", 8, word, word)
	for _, v := range bytes {
		u.orShifted(v, 4)
	}
	table := u.load(u.constant(base, base+1, base+2, base+3, base+1, 0, 0, 0, base+2, 0, 0, 0, base+3, 0, 0, 0))
	for i := range 4 {
		b := i / 2 * 2
		v := u.result("VPSHUFB", u.laneShuffle(b, b, b+1, b+1), bytes[i%2])
		take(i, u.translate(u.update("VPAND", u.constant(3, 12), v), table))
	}
	u.free(bytes[0], bytes[1], table)
}

// shuffled returns the bytes of source that the control picks.
func (u *unpacker) shuffled(source, control operand) vec {
	v := u.vec()
	u.op("VPSHUFB", control, u.inRegister(source, v), v)
	return v
}

// translate replaces each byte of v, which is below 16, by that byte of a table.
func (u *unpacker) translate(v, table vec) vec {
	u.op("VPSHUFB", v, table, v)
	return v
}

// merge emits "v |= source & mask".
func (u *unpacker) merge(v, source vec, mask operand) vec {
	if u.wide() {
		const firstOrBothOthers = 0xf8
		u.op("VPTERNLOGD", firstOrBothOthers, mask, source, v)
		return v
	}
	bits := u.result("VPAND", mask, source)
	defer u.free(bits)
	return u.update("VPOR", bits, v)
}

// orShifted emits "v |= v << by".
func (u *unpacker) orShifted(v vec, by int) vec {
	shifted := u.result("VPSLLD", by, v)
	defer u.free(shifted)
	return u.update("VPOR", shifted, v)
}

// keep sets a vector aside until it is freed or the block ends: on the stack, unless registers are many and stores slow.
func (u *unpacker) keep(v vec) operand {
	if !u.wide() {
		return u.spill(v)
	}
	return v
}

func (u *unpacker) keepWords(offset int) (kept []operand) {
	for _, v := range u.words(offset) {
		kept = append(kept, u.keep(v))
	}
	return kept
}
