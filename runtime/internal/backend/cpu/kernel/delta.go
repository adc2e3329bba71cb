package kernel

import "mkbundle/runtime/internal/backend/cpu/kernel/layout"

// Delta takes one step of the gated delta rule on layout.Columns columns of a
// state, which has a row for each value of k, and replaces v with the result:
//
//	d = (v - decay * k·state) * rate
//	state = state*decay + k⊗d
//	v = q·state
func (s *Set) Delta(v *[layout.Columns]float32, state, q, k []float32, decay, rate float32) {
	if s.floats != nil {
		s.floats.delta(&v[0], first(state, len(k)*layout.Columns), first(q, len(k)), &k[0], len(k), decay, rate)
		return
	}
	var d [layout.Columns]float32
	rows := Rows{state, layout.Columns}
	for i, key := range k {
		for j, old := range rows.Row(i, layout.Columns) {
			d[j] += key * old
		}
	}
	for j, recalled := range &d {
		d[j], v[j] = (v[j]-decay*recalled)*rate, 0
	}
	for i, key := range k {
		row := rows.Row(i, layout.Columns)
		for j := range row {
			row[j] = row[j]*decay + key*d[j]
			v[j] += q[i] * row[j]
		}
	}
}
