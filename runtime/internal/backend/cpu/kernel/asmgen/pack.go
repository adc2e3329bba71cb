package main

// pack emits the kernel that unpacks one strip into its place in a panel.
func (f *file) pack(t weightType) string {
	return f.hoisting("Pack"+t.label(), "panel *byte, w *byte, stride int, blocks int", func(a *asm) {
		rows := a.rowSet(a.lanes(), "stride")
		u := a.unpacker(t, rows)
		p := &packer{asm: a, t: t, u: u, panel: a.loadArgument("panel"), layout: t.panel(a.isa), waiting: make(map[int]vec)}
		a.point(rows, a.argument("w"))
		u.eachBlock(a.loadArgument("blocks"), p, func() { a.advance(p.layout.place(p.layout.vectors)*a.bytes, p.panel) })
	})
}

// A packer consumes a block by storing it.
type packer struct {
	*asm
	t       weightType
	u       *unpacker
	panel   gpr
	layout  panelLayout
	waiting map[int]vec
}

func (p *packer) put(index int, v vec) { p.store(v, p.panel.at(p.layout.place(index)*p.bytes)) }

func (p *packer) codes(plane, step int, v vec) {
	if p.i8mm {
		p.putPaired(step, v)
	} else {
		p.put(p.t.codesAt(plane, step), v)
	}
	if group := step / p.t.groupSteps(); p.t.super() && step%p.t.groupSteps() == 0 {
		p.put(p.t.subScaleAt(group), p.take(p.u.subScale(group)))
	}
}

func (p *packer) repeat(steps int, body func()) {
	p.walk(p.panel, p.t.steps()/steps, p.layout.place(p.t.codesAt(0, steps))*p.bytes, body)
}

func (p *packer) subOffsets(pair int, v vec) { p.put(p.layout.subOffsets+pair, v) }

func (p *packer) factors(scale vec, offset operand) {
	p.put(p.layout.scale, scale)
	if offset != nil {
		p.put(p.layout.offset, offset.(vec))
	}
}
