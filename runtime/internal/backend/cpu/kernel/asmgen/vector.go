package main

import (
	"fmt"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// vectors emits the kernels that multiply the weights where they lie. Every type has one for one token.
// On x86 the common types have them for up to three, as many as check a short draft: with a
// panel, memory and arithmetic would take turns, and two tokens cost twice as much as one.
func (f *file) vectors(t weightType) string {
	most := 1
	if common := []quant.Type{quant.Q4_0, quant.Q8_0, quant.Q4_K, quant.Q5_K, quant.Q6_K}; slices.Contains(common, t.Type) && !f.arm() {
		most = 3
	}
	// That saves splitting each byte. AVX-512 lacks the instruction.
	t.movesSigns = t.Type == quant.Q8_0 && t.planes(f.isa) == 2 && !f.wide()
	return variants(most, func(tokens int) string { return f.vector(t, tokens) })
}

// After each strip, its rows move on by their length and then by skip bytes.
func (f *file) vector(t weightType, tokens int) string {
	const parameters = "y *float32, yStride int, w *byte, stride int, skip int, x *byte, blocks int, strips int"
	return f.hoisting(fmt.Sprintf("Vector%sx%d", t.label(), tokens), parameters, func(a *asm) {
		rows := a.rowSet(a.lanes(), "stride")
		y, x, blocks := a.loadArgument("y"), a.gpr(), a.gpr()
		m := &multiplier{asm: a, t: t, u: a.unpacker(t, rows), x: x, tokens: make([]tokenSums, tokens)}
		a.point(rows, a.argument("w"))
		a.loop(a.argument("strips"), 1, func() {
			for i := range m.tokens {
				m.tokens[i] = tokenSums{record: i * t.record().bytes, sums: make(map[int]*sum), result: m.setAside(a.zero())}
			}
			a.op("MOVQ", a.argument("x"), x)
			a.op("MOVQ", a.argument("blocks"), blocks)
			m.u.eachBlock(blocks, m, func() { a.advance(tokens*t.record().bytes, x) })
			a.op("MOVQ", y, x)
			for _, s := range m.tokens {
				a.store(a.take(s.result), x.at(0))
				a.advance(a.argument("yStride"), x)
			}
			a.advance(a.bytes, y)
			a.advance(a.argument("skip"), rows.bases...)
		})
	})
}

// A multiplier consumes a block by multiplying it with the tokens' records.
type multiplier struct {
	*asm
	t      weightType
	u      *unpacker
	x      gpr
	tokens []tokenSums
	// planes are those of the current step that have come.
	planes []vec
}

// tokenSums are one token's. The totals are nil until they have a term.
type tokenSums struct {
	record                     int
	sums                       map[int]*sum // by group or plane
	total, offsetTotal, result operand
}

// setAside moves a vector that is seldom needed to the stack, unless it is one of few or registers are many.
func (m *multiplier) setAside(v vec) operand {
	if len(m.tokens) == 1 || m.t.movesSigns || m.wide() && len(m.tokens) == 2 {
		return v
	}
	return m.spill(v)
}

func (m *multiplier) accumulate(total *operand, v vec) {
	if *total == nil {
		*total = m.setAside(v)
	} else {
		m.addToTotal(*total, v)
	}
}

// signedCodes reaches the same total as two planes would.
func (m *multiplier) signedCodes(step int, v vec) {
	magnitudes := m.result("VPABSB", v)
	for i := range m.tokens {
		token := &m.tokens[i]
		if step == 0 {
			m.accumulate(&token.total, m.broadcast(m.x.at(token.record+layout.BlockValues+layout.BlockByteSum)))
		}
		x := m.update("VPSIGNB", v, m.activations(m.x, token.record, step).vec)
		m.op("VPMADDUBSW", x, magnitudes, x)
		m.accumulate(&token.total, m.update("VPMADDWD", m.int16s(1), x))
	}
	m.free(v, magnitudes)
}

func (m *multiplier) codes(_, step int, v vec) {
	if m.t.movesSigns {
		m.signedCodes(step, v)
		return
	}
	if m.planes = append(m.planes, v); len(m.planes) < m.t.planes(m.isa) {
		return
	}
	group := step / m.t.groupSteps()
	for some := range slices.Chunk(m.tokens, max(1, 2/len(m.planes))) {
		var sums []*sum
		var weights []vec
		var xs []activations
		for _, token := range some {
			x := m.activations(m.x, token.record, step)
			for plane, w := range m.planes {
				if token.sums[group+plane] == nil {
					token.sums[group+plane] = &sum{}
				}
				sums, weights, xs = append(sums, token.sums[group+plane]), append(weights, w), append(xs, x)
			}
		}
		m.multiplyAll(sums, weights, xs)
	}
	m.freeAll(m.planes)
	for plane := range m.planes {
		if m.tokens[0].sums[group+plane].terms == m.t.run(m.isa) {
			m.endRun(plane, step)
		}
	}
	m.planes = nil
}

// endRun adds the sums that a step has filled to the totals.
func (m *multiplier) endRun(plane, step int) {
	group := step / m.t.groupSteps()
	var subScale operand
	if m.t.super() {
		subScale = m.u.subScale(group)
		defer m.free(subScale)
	}
	for i := range m.tokens {
		token := &m.tokens[i]
		s := token.sums[group+plane]
		if m.t.wraps(m.isa) {
			m.center(m.x.at(token.record+layout.SuperCenters+4*group), *s)
		} else if m.t.coarse() {
			m.center(m.x.at(token.record+coarseCenters(step)), *s)
		}
		if !m.t.super() {
			m.accumulate(&token.total, m.widenPlane(s, plane))
			continue
		}
		shift := m.groupShift(m.t, m.x, token.record, group)
		m.accumulate(&token.total, m.shiftBy(shift, m.widen(s, subScale)))
		m.free(shift)
	}
}

func (m *multiplier) repeat(steps int, body func()) {
	for i := range m.tokens {
		m.accumulate(&m.tokens[i].total, m.zero())
	}
	m.walk(m.x, m.t.steps()/steps, 4*steps, body)
}

func (m *multiplier) subOffsets(pair int, v vec) {
	for i := range m.tokens {
		token := &m.tokens[i]
		m.accumulate(&token.offsetTotal, m.update("VPMADDWD", v, m.broadcast(m.x.at(token.record+m.t.groupSums(pair)))))
	}
	m.free(v)
}

func (m *multiplier) factors(scale vec, offset operand) {
	defer m.free(scale, offset)
	for i := range m.tokens {
		token := &m.tokens[i]
		sum := m.take(token.total)
		if m.t.super() {
			var offsets total
			if token.offsetTotal != nil {
				m.addTo(&offsets, m.take(token.offsetTotal))
			}
			xScale := m.broadcast(m.x.at(token.record + layout.SuperScale))
			m.finishSuper(token.result, sum, offsets, scale, offset, xScale)
			m.free(xScale)
		} else {
			xScale, xOffset := m.blockFactors(m.t, m.x, token.record)
			m.finishBlock(token.result, sum, scale, offset, xScale, xOffset)
			m.free(xScale, xOffset)
		}
		token.total, token.offsetTotal = nil, nil
	}
}
