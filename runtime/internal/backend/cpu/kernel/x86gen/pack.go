package main

// pack emits the kernel that unpacks one strip into its place in a panel. It
// prefetches as the vector kernel does.
func (f *file) pack(t weightType) string {
	return f.function("Pack"+t.label(), "panel *byte, w *byte, rowBytes int, blocks int, ahead uintptr", "", func(a *asm) {
		rows := a.rowSet(a.lanes(), "rowBytes")
		panel, ahead := a.loadArgument("panel"), a.loadArgument("ahead")
		u := a.unpacker(rows)
		p := &packer{asm: a, t: t, u: u, panel: panel, layout: t.panel(a.isa), prefetcher: a.prefetcher(t, ahead)}
		u.consumer = p
		a.point(rows, a.argument("w"))
		a.loop(a.loadArgument("blocks"), 1, func() {
			t.unpack(u)
			a.advance(t.BlockBytes(), rows.bases...)
			a.advance(p.layout.strips*p.layout.vectors*a.bytes, panel)
		})
	})
}

// A packer consumes a block by storing it.
type packer struct {
	*asm
	t          weightType
	u          *unpacker
	panel      gpr
	layout     panelLayout
	prefetcher *prefetcher
}

func (p *packer) put(index int, v vec) { p.store(v, p.panel.at(index*p.bytes)) }

func (p *packer) codes(plane, step int, v vec) {
	if plane == 0 {
		p.prefetcher.afterCodes(p.asm, p.t)
	}
	p.put(plane*p.t.steps()+step, v)
	if group := step / p.t.groupSteps(); p.t.super() && step%p.t.groupSteps() == 0 {
		p.put(p.layout.subScales+group, p.u.subScale(group))
	}
}

func (p *packer) subOffsets(pair int, v vec) { p.put(p.layout.subOffsets+pair, v) }

func (p *packer) factors(scale vec, offset operand) {
	p.put(p.layout.scale, scale)
	if offset != nil {
		p.put(p.layout.offset, offset.(vec))
	}
}
