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

// Scan takes one step of Mamba-2 on layout.Columns columns of a state, which has a
// row for each value of b, and replaces x with the result:
//
//	state = state*decay + b⊗(x*step)
//	x = c·state + x*skip
func (s *Set) Scan(x *[layout.Columns]float32, state, b, c []float32, step, decay, skip float32) {
	if s.floats != nil {
		s.floats.scan(&x[0], first(state, len(b)*layout.Columns), &b[0], first(c, len(b)), len(b), step, decay, skip)
		return
	}
	var gains [layout.Columns]float32
	for j, value := range x {
		gains[j], x[j] = value*step, value*skip
	}
	for i := range b {
		row := Rows{state, layout.Columns}.Row(i, layout.Columns)
		for j := range row {
			row[j] = row[j]*decay + b[i]*gains[j]
			x[j] += c[i] * row[j]
		}
	}
}
