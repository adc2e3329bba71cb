package main

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// This file has all the floating-point arithmetic of a quantized product.

// addProduct adds x*y to a result in a register or in memory, and consumes x.
func (a *asm) addProduct(result operand, x, y vec) {
	if r, ok := result.(vec); ok {
		a.op("VFMADD231PS", x, y, r)
		a.free(x)
		return
	}
	a.op("VFMADD213PS", result, y, x)
	a.store(x, result)
}

// blockFactors loads the scale of a block record, and its offset unless the sums need none.
func (a *asm) blockFactors(t weightType, x gpr, record int) (scale vec, offset operand) {
	scale = a.broadcast(x.at(record + t.record().values + layout.BlockScale))
	if t.signed(a.isa) && !t.movesSigns || t.coarse() {
		return scale, nil
	}
	if t.center == layout.ByteCenter {
		return scale, a.broadcast(x.at(record + t.record().values + layout.BlockByteOffset))
	}
	v := a.broadcast(x.at(record + t.record().values + layout.BlockOffset))
	if t.center > layout.BlockCenter {
		a.update("VMULPS", a.floats(float64(t.center/layout.BlockCenter)), v)
	}
	return scale, v
}

// finishBlock adds a block's total, which it consumes, to the result.
func (a *asm) finishBlock(result operand, total, scale vec, offset operand, xScale vec, xOffset operand) {
	a.op("VCVTDQ2PS", total, total)
	if offset == nil && xOffset != nil {
		a.op("VFMADD213PS", xOffset, xScale, total)
	} else {
		a.update("VMULPS", xScale, total)
	}
	a.addProduct(result, total, scale)
	if offset != nil {
		a.addProduct(result, a.load(offset), xOffset.(vec))
	}
}

// finishSuper adds a super-block's total, less that of any sub-offsets, to the result. It consumes both.
func (a *asm) finishSuper(result operand, sum vec, offsets total, scale, offset operand, xScale vec) {
	a.op("VCVTDQ2PS", sum, sum)
	if offsets.started {
		a.op("VCVTDQ2PS", offsets.vec, offsets.vec)
		a.op("VFMSUB132PS", scale, a.update("VMULPS", offset, offsets.vec), sum)
		a.free(offsets.vec)
	} else {
		a.update("VMULPS", scale, sum)
	}
	a.addProduct(result, sum, xScale)
}
