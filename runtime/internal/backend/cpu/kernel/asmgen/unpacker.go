package main

import "math/bits"

// A consumer takes over the vectors of one block of a strip.
type consumer interface {
	// codes has values 4*step to 4*step+3 of each row.
	codes(plane, step int, v vec)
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
	subScale func(group int) vec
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
	u.loop(blocks, 1, func() {
		for at := 0; at < size; at += cacheLine {
			for row := range u.lanes() {
				u.prefetches = append(u.prefetches, u.rows.at(row, lead+at))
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
	switch shift := from - bits.TrailingZeros8(mask); {
	case shift == 0:
		u.op("VMOVDQU", source, v)
	case shift < 0:
		u.op("VPSLLW", -shift, u.inRegister(source, v), v)
	default:
		u.op("VPSRLW", shift, u.inRegister(source, v), v)
	}
	return u.update("VPAND", u.constant(mask), v)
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
	field := u.field(source, from, mask)
	defer u.free(field)
	return u.update("VPOR", field, v)
}

// spillWords puts words on the stack, where the few AVX2 registers call for it.
func (u *unpacker) spillWords(offset int) []operand {
	var slots []operand
	for _, v := range u.words(offset) {
		slots = append(slots, u.spill(v))
	}
	return slots
}
