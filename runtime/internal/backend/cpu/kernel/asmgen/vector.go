package main

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// vector emits the kernel for one token, which reads the weights where they lie.
// After each strip, its rows move on by their length and then by skip bytes.
func (f *file) vector(t weightType) string {
	const parameters = "y *float32, w *byte, stride int, skip int, x *byte, blocks int, strips int"
	return f.hoisting("Vector"+t.label(), parameters, func(a *asm) {
		rows := a.rowSet(a.lanes(), "stride")
		y, x, blocks := a.loadArgument("y"), a.gpr(), a.gpr()
		u := a.unpacker(t, rows)
		a.point(rows, a.argument("w"))
		a.loop(a.argument("strips"), 1, func() {
			result := a.zero()
			a.op("MOVQ", a.argument("x"), x)
			a.op("MOVQ", a.argument("blocks"), blocks)
			u.eachBlock(blocks, &multiplier{asm: a, t: t, u: u, x: x, result: result, sums: make(map[int]*sum)}, func() {
				a.advance(t.record().bytes, x)
			})
			a.store(result, y.at(0))
			a.advance(a.bytes, y)
			a.advance(a.argument("skip"), rows.bases...)
		})
	})
}

// A multiplier consumes a block by multiplying it with one token's record.
type multiplier struct {
	*asm
	t      weightType
	u      *unpacker
	x      gpr
	result vec

	current            activations  // of the current step, kept for its second plane
	sums               map[int]*sum // by group or plane
	total, offsetTotal total
}

func (m *multiplier) codes(plane, step int, v vec) {
	if plane == 0 {
		m.current = m.activations(m.x, 0, step)
	}
	group := step / m.t.groupSteps()
	if m.sums[group+plane] == nil {
		m.sums[group+plane] = &sum{}
	}
	s := m.sums[group+plane]
	m.multiplyAdd(s, v, m.current)
	m.free(v)
	if plane == m.t.planes(m.isa)-1 {
		m.release(m.current)
	}
	switch {
	case s.terms < m.t.run(m.isa):
	case m.t.super():
		if m.t.wraps(m.isa) {
			m.center(m.x.at(layout.SuperCenters+4*group), *s)
		}
		subScale := m.u.subScale(group)
		shift := m.groupShift(m.t, m.x, 0, group)
		m.addTo(&m.total, m.shiftBy(shift, m.widen(s, subScale)))
		m.free(subScale, shift)
	default:
		if m.t.coarse() {
			m.center(m.x.at(coarseCenters(step)), *s)
		}
		m.addTo(&m.total, m.widenPlane(s, plane))
	}
}

func (m *multiplier) repeat(steps int, body func()) {
	m.addTo(&m.total, m.zero())
	m.walk(m.x, m.t.steps()/steps, 4*steps, body)
}

func (m *multiplier) subOffsets(pair int, v vec) {
	sums := m.broadcast(m.x.at(m.t.groupSums(pair)))
	m.addTo(&m.offsetTotal, m.update("VPMADDWD", sums, v))
	m.free(sums)
}

func (m *multiplier) factors(scale vec, offset operand) {
	defer m.free(scale, offset)
	m.total.started = false
	if m.t.super() {
		xScale := m.broadcast(m.x.at(layout.SuperScale))
		m.finishSuper(m.result, m.total.vec, m.offsetTotal, scale, offset, xScale)
		m.free(xScale)
		return
	}
	xScale, xOffset := m.blockFactors(m.t, m.x, 0)
	m.finishBlock(m.result, m.total.vec, scale, offset, xScale, xOffset)
	m.free(xScale, xOffset)
}
