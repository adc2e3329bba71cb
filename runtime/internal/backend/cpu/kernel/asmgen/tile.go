package main

import (
	"fmt"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// A tile multiplies panels by a few tokens. Each step loads two weight vectors
// (two strips, or two planes of one), broadcasts each token's four codes from
// memory, and adds to a sum for each pair of them.
type tile struct {
	*asm
	t              weightType
	layout         panelLayout
	tokens, strips int
	panel, x, next gpr
	sums           [layout.TileTokens][2]sum
	// results (float32) and totals (int32) are by token and strip. Those that
	// find no register live on the stack, at the cost of one store a block.
	results, totals [layout.TileTokens][2]operand
}

// tiles emits those that take that many of a panel's strips.
func (f *file) tiles(t weightType, strips int) string {
	const parameters = "y *float32, yStride int, panel *byte, x *byte, blocks int, panels int, resume int, next *byte, pace int"
	return variants(layout.TileTokens, func(tokens int) string {
		return f.function(fmt.Sprintf("Tile%sx%dx%d", t.label(), strips, tokens), parameters, "", func(a *asm) {
			(&tile{asm: a, t: t, layout: t.panel(a.isa), tokens: tokens, strips: strips}).emit()
		})
	})
}

func (t *tile) emit() {
	y := t.rowSet(t.tokens, "yStride")
	t.point(y, t.argument("y"))
	t.panel, t.x = t.loadArgument("panel"), t.gpr()
	t.next = t.loadArgument("next")
	blocks := t.gpr()
	if t.t.super() || t.t.run(t.isa) < t.t.steps() {
		t.each(func(token, strip int) { t.totals[token][strip] = t.place() })
	}
	t.each(func(token, strip int) { t.results[token][strip] = t.place() })

	t.loop(t.argument("panels"), 1, func() {
		t.start(y)
		t.op("MOVQ", t.argument("x"), t.x)
		t.op("MOVQ", t.argument("blocks"), blocks)
		t.loop(blocks, 1, func() {
			if t.t.super() {
				t.superBlock()
			} else {
				t.block()
			}
			t.advance(t.layout.place(t.layout.vectors)*t.bytes, t.panel)
			t.advance(t.tokens*t.t.record().bytes, t.x)
		})
		t.each(func(token, strip int) { t.move(t.results[token][strip], y.at(token, strip*t.bytes)) })
		t.advance(t.strips*t.bytes, y.bases...)
	})
}

func (t *tile) each(do func(token, strip int)) {
	for token := range t.tokens {
		for strip := range t.strips {
			do(token, strip)
		}
	}
}

// place returns a register if that leaves enough for the sums and their operands, or else a stack slot.
func (t *tile) place() operand {
	working := 4
	if t.t.super() || t.t.center == 0 {
		working++
	}
	if t.arm() { // for the tokens' quads
		working += 2
	}
	if t.t.run(t.isa) > 1 {
		working += 2 * t.tokens
	} else { // for the sub-scales
		working++
	}
	if t.unusedVecs() > working {
		return t.vec()
	}
	return t.slot()
}

// move copies between registers and memory, in any combination.
func (t *tile) move(from, to operand) {
	_, fromRegister := from.(vec)
	if _, toRegister := to.(vec); fromRegister || toRegister {
		t.op("VMOVDQU", from, to)
		return
	}
	t.store(t.load(from), to)
}

func (t *tile) clear(places *[layout.TileTokens][2]operand) {
	zero := t.zero()
	t.each(func(token, strip int) { t.move(zero, places[token][strip]) })
	t.free(zero)
}

// start sets the results to zero, or when a long row is resumed, to what y holds.
func (t *tile) start(y rowSet) {
	t.clear(&t.results)
	for token := 0; token < t.tokens && !t.arm(); token++ {
		t.op("PREFETCHT0", y.at(token, 0))
	}
	fresh := t.label()
	t.op("CMPQ", t.argument("resume"), 0)
	t.op("JEQ", fresh)
	t.each(func(token, strip int) { t.move(y.at(token, strip*t.bytes), t.results[token][strip]) })
	t.mark(fresh)
}

// at addresses a vector of a strip, relative to a pointer into the panel.
func (t *tile) at(pointer gpr, strip, index int) operand {
	return pointer.at((t.layout.place(index) + strip) * t.bytes)
}

// fetchNext brings in a little of the next tile's records, which a large batch does not keep in
// the core's caches. It runs once for each block, or each 32 values of a super-block.
func (t *tile) fetchNext() {
	if t.arm() || t.tokens < layout.TileTokens {
		return
	}
	for line := range max(1, t.strips*t.lanes()/16) {
		t.op("PREFETCHT1", t.next.at(line*cacheLine))
	}
	t.advance(t.argument("pace"), t.next)
}

// multiply adds one run of steps to the sums.
func (t *tile) multiply(panel, x gpr, first int) {
	if t.i8mm {
		t.multiplyPaired(panel, x, first)
		return
	}
	for step := first; step < first+t.t.run(t.isa); step++ {
		var weights []vec
		for plane := range t.t.planes(t.isa) {
			weights = append(weights, t.loadStrips(panel, t.t.codesAt(plane, step))...)
		}
		for token := range t.tokens {
			t.multiplyEach(t.sums[token][:], weights, t.activations(x, token*t.t.record().bytes, step))
		}
		t.freeAll(weights)
	}
}

// loadStrips loads the same vector of each strip.
func (t *tile) loadStrips(pointer gpr, index int) (vectors []vec) {
	for strip := range t.strips {
		vectors = append(vectors, t.load(t.at(pointer, strip, index)))
	}
	return vectors
}

func (t *tile) blockRun(first int) {
	t.multiply(t.panel, t.x, first)
	for token := 0; token < t.tokens && t.t.coarse(); token++ {
		t.center(t.x.at(token*coarseRecord.bytes+coarseCenters(first)), t.sums[token][:t.strips]...)
	}
}

func (t *tile) block() {
	run := t.t.run(t.isa)
	twoRuns := run < t.t.steps()
	t.fetchNext()
	t.blockRun(0)
	if twoRuns {
		t.each(func(token, strip int) {
			t.store(t.widenPlane(&t.sums[token][strip], 0), t.totals[token][strip])
		})
		t.blockRun(run)
	}

	scales := t.loadStrips(t.panel, t.layout.scale)
	for token := range t.tokens {
		xScale, xOffset := t.blockFactors(t.t, t.x, token*t.t.record().bytes)
		for strip, scale := range scales {
			var sum total
			for plane := range t.t.planes(t.isa) {
				t.addTo(&sum, t.widenPlane(&t.sums[token][strip+plane], plane))
			}
			if twoRuns {
				t.update("VPADDD", t.totals[token][strip], sum.vec)
			}
			var offset operand
			if t.t.center == 0 {
				offset = t.at(t.panel, strip, t.layout.offset)
			}
			t.finishBlock(t.results[token][strip], sum.vec, scale, offset, xScale, xOffset)
		}
		t.free(xScale, xOffset)
	}
	t.freeAll(scales)
}

// superBlock loops over 32 values at a time, which keeps the code within the decoded-instruction cache.
func (t *tile) superBlock() {
	const steps = 8
	codes, x, centers, shifts, count := t.gpr(), t.gpr(), t.gpr(), t.gpr(), t.gpr()
	if t.t.graded() {
		t.op("MOVQ", t.x, shifts)
	}
	wraps := t.t.wraps(t.isa)
	if wraps {
		t.op("LEAQ", t.x.at(layout.SuperCenters), centers)
	}
	t.clear(&t.totals)
	t.op("MOVQ", t.panel, codes)
	t.op("MOVQ", t.x, x)
	t.op("MOVQ", t.t.steps(), count)
	t.loop(count, steps, func() {
		for group := range steps / t.t.groupSteps() {
			if t.t.run(t.isa) == 1 {
				t.groupByProducts(codes, x, group)
			} else {
				t.groupByRuns(codes, x, centers, shifts, group)
			}
		}
		t.fetchNext()
		t.advance(t.layout.place(t.t.codesAt(0, steps))*t.bytes, codes)
		t.advance(4*steps, x)
		if wraps {
			t.advance(steps/t.t.groupSteps()*4, centers)
		}
		if t.t.graded() {
			t.advance(4, shifts)
		}
	})

	for token := range t.tokens {
		record := token * t.t.record().bytes
		var offsets [2]total
		for pair := range t.layout.scale - t.layout.subOffsets {
			sums := t.broadcast(t.x.at(record + t.t.groupSums(pair)))
			for strip := range t.strips {
				t.addTo(&offsets[strip], t.result("VPMADDWD", t.at(t.panel, strip, t.layout.subOffsets+pair), sums))
			}
			t.free(sums)
		}
		xScale := t.broadcast(t.x.at(record + layout.SuperScale))
		for strip := range t.strips {
			t.finishSuper(t.results[token][strip], t.load(t.totals[token][strip]), offsets[strip],
				t.at(t.panel, strip, t.layout.scale), t.at(t.panel, strip, t.layout.offset), xScale)
		}
		t.free(xScale)
	}
}

// groupByRuns adds a group's products to the totals, a run at a time.
func (t *tile) groupByRuns(codes, x, centers, shifts gpr, group int) {
	for first := group * t.t.groupSteps(); first < (group+1)*t.t.groupSteps(); first += t.t.run(t.isa) {
		t.multiply(codes, x, first)
		for token := 0; token < t.tokens && t.t.wraps(t.isa); token++ {
			t.center(centers.at(token*t.t.record().bytes+4*group), t.sums[token][:t.strips]...)
		}
		subScales := t.loadStrips(codes, t.t.subScaleAt(group))
		for token := range t.tokens {
			shift := t.groupShift(t.t, shifts, token*t.t.record().bytes, group)
			for strip, subScale := range subScales {
				t.addToTotal(t.totals[token][strip], t.shiftBy(shift, t.widen(&t.sums[token][strip], subScale)))
			}
			t.free(shift)
		}
		t.freeAll(subScales)
	}
}

// groupByProducts is for runs of one step. It widens each product at once, which leaves the sums' registers to the totals.
func (t *tile) groupByProducts(codes, x gpr, group int) {
	subScales := t.loadStrips(codes, t.t.subScaleAt(group))
	for step := group * t.t.groupSteps(); step < (group+1)*t.t.groupSteps(); step++ {
		weights := t.loadStrips(codes, t.t.codesAt(0, step))
		for token := range t.tokens {
			sums := make([]sum, t.strips)
			t.multiplyEach(sums, weights, t.activations(x, token*layout.SuperBytes, step))
			for strip := range sums {
				t.addToTotal(t.totals[token][strip], t.widen(&sums[strip], subScales[strip]))
			}
		}
		t.freeAll(weights)
	}
	t.freeAll(subScales)
}
