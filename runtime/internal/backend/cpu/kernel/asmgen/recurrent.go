package main

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// delta emits one step of the gated delta rule, as Set.Delta describes it.
func (f *file) delta() string {
	const parameters = "v *float32, state *float32, q *float32, k *float32, width int, decay float32, rate float32"
	return f.function("Delta", parameters, "", func(a *asm) {
		v, q, k, state, rows := a.loadArgument("v"), a.loadArgument("q"), a.gpr(), a.gpr(), a.gpr()
		eachRow := func(body func(key vec)) {
			a.op("MOVQ", a.argument("k"), k)
			a.op("MOVQ", a.argument("state"), state)
			a.op("MOVQ", a.argument("width"), rows)
			a.loop(rows, 1, func() {
				key := a.broadcast(k.at(0))
				body(key)
				a.free(key)
				a.advance(4, k)
				a.advance(4*layout.Columns, state)
			})
		}
		sums := a.zeros(2, layout.Columns/a.lanes())
		errors, results := sums[0], sums[1]
		eachRow(func(key vec) {
			for i, recalled := range errors {
				a.op("VFMADD231PS", state.at(i*a.bytes), key, recalled)
			}
		})
		decay, rate := a.broadcastArgument("decay"), a.broadcastArgument("rate")
		for i, e := range errors {
			a.op("VFNMADD213PS", v.at(i*a.bytes), decay, e)
			a.update("VMULPS", rate, e)
		}
		eachRow(func(key vec) {
			query := a.broadcast(q.at(0))
			for i, e := range errors {
				s := a.result("VMULPS", state.at(i*a.bytes), decay)
				a.op("VFMADD231PS", e, key, s)
				a.op("VFMADD231PS", s, query, results[i])
				a.store(s, state.at(i*a.bytes))
			}
			a.advance(4, q)
		})
		a.storeSums([][]vec{results}, v, 0)
	})
}

// scan emits one step of Mamba-2, as Set.Scan describes it.
func (f *file) scan() string {
	const parameters = "x *float32, state *float32, b *float32, c *float32, rows int, step float32, decay float32, skip float32"
	return f.function("Scan", parameters, "", func(a *asm) {
		x, state, b, c := a.loadArgument("x"), a.loadArgument("state"), a.loadArgument("b"), a.loadArgument("c")
		step, skip := a.broadcastArgument("step"), a.broadcastArgument("skip")
		var gains, results []vec
		for i := range layout.Columns / a.lanes() {
			gains, results = append(gains, a.result("VMULPS", x.at(i*a.bytes), step)), append(results, a.result("VMULPS", x.at(i*a.bytes), skip))
		}
		a.free(step, skip)
		decay := a.broadcastArgument("decay")
		a.loop(a.loadArgument("rows"), 1, func() {
			write, read := a.broadcast(b.at(0)), a.broadcast(c.at(0))
			for i, gain := range gains {
				s := a.result("VMULPS", state.at(i*a.bytes), decay)
				a.op("VFMADD231PS", gain, write, s)
				a.op("VFMADD231PS", s, read, results[i])
				a.store(s, state.at(i*a.bytes))
			}
			a.advance(4, b, c)
			a.advance(4*layout.Columns, state)
		})
		a.storeSums([][]vec{results}, x, 0)
	})
}
