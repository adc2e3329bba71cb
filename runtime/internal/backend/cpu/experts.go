package cpu

import (
	"slices"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A choice is one expert that a row uses. Choices are sorted by expert into
// slots, so that each expert's products take all its rows at once.
type choice struct {
	expert, slot int
	weight       float32
}

// A routing is the state of the Experts op in progress. All such ops share one.
type routing struct {
	choices []choice // row after row
	// sources has each slot's index in choices, and starts each expert's first slot and then the end.
	sources, starts []int
	// outer has a row for each slot, first its input and then its result. inner has what lies between.
	outer, inner kernel.Rows
	// slots and the widths are the most that any op needs.
	slots, outerWidth, innerWidth int
}

func (r *routing) reserve(a *arena) {
	r.choices, r.sources = make([]choice, r.slots), make([]int, r.slots)
	a.reserveRows(r.slots, r.outerWidth, &r.outer)
	a.reserveRows(r.slots, r.innerWidth, &r.inner)
}

// A mixture is a compiled Experts op.
type mixture struct {
	*op.Experts
	*routing
	e        *executable
	selected bool
}

func (c *compiler) experts(o op.Op, f *op.Experts) {
	m, width, hidden := &mixture{f, c.routing, c.e, o.Out.Selected}, o.Out.Width, f.Up.Rows
	slots := c.e.limits.RowsOf(o.Out) * f.Used
	m.slots, m.outerWidth, m.innerWidth = max(m.slots, slots), max(m.outerWidth, width), max(m.innerWidth, hidden)

	curve := gateCurve(f.Activation)
	expand := func(expert int) product { return product{main: member(&f.Up, expert), curve: curve} }
	operands := []operand{member(&f.Up, 0)}
	if f.Gate.Weights != nil {
		expand = func(expert int) product {
			return product{main: member(&f.Gate, expert), up: member(&f.Up, expert), curve: curve}
		}
		operands = append(operands, member(&f.Gate, 0))
	}

	gather := &slotStage{mixture: m, round: c.rounding(slots, operands...)}
	c.open(gather)
	x := c.read(o.In[0])
	gather.routes = c.read(o.In[1])
	gather.input = func(slot int) []float32 {
		row := m.outer.Row(slot, width)
		copy(row, x.Row(m.sources[slot]/f.Used, width))
		return row
	}
	first := m.products(&m.outer, &m.inner, expand)
	first.banks = o.Matrices()
	c.open(first)
	c.open(&slotStage{mixture: m, round: c.rounding(slots, member(&f.Down, 0)), input: func(slot int) []float32 { return m.inner.Row(slot, hidden) }})
	c.open(m.products(&m.inner, &m.outer, func(expert int) product { return product{main: member(&f.Down, expert)} }))

	s, y := c.rowStage(m.selected), c.define(o.Out)
	s.add(func(row int) {
		sum := y.Row(row, width)
		clear(sum)
		for _, chosen := range m.choicesOf(row) {
			m.e.kernels.Blend(sum, sum, m.outer.Row(chosen.slot, width), 1, chosen.weight)
		}
	})
}

func member(b *op.Bank, expert int) operand {
	o := operand{weights: b.Expert(expert), scale: 1}
	if b.Scales != nil {
		o.scale = b.Scales[expert]
	}
	if b.Bias != nil {
		o.bias = b.Bias[expert*b.Rows:][:b.Rows]
	}
	return o
}

func (m *mixture) choicesOf(row int) []choice { return m.choices[row*m.Used:][:m.Used] }

// take reads a row's choices. One that is invalid or repeated gets another
// expert, since an expert's products have room for each row only once.
func (m *mixture) take(row int, routes []float32) {
	choices := m.choicesOf(row)
	for i := range choices {
		c := choice{weight: routes[2*i+1]}
		if expert := routes[2*i]; expert >= 0 && expert < float32(m.Count) {
			c.expert = int(expert)
		}
		for slices.ContainsFunc(choices[:i], func(earlier choice) bool { return earlier.expert == c.expert }) {
			c.expert = (c.expert + 1) % m.Count
		}
		choices[i] = c
	}
}

// sort gives each choice its slot, by counting.
func (m *mixture) sort(choices []choice) {
	m.starts = append(m.starts[:0], make([]int, m.Count+2)...)
	for _, c := range choices {
		m.starts[c.expert+2]++
	}
	for i := range m.starts[1:] {
		m.starts[i+1] += m.starts[i]
	}
	// An expert's start is one place late here, and is counted up to its end: the next one's start.
	for i := range choices {
		next := &m.starts[choices[i].expert+1]
		choices[i].slot, m.sources[*next] = *next, i
		*next++
	}
}

// products returns a stage with a product for each expert that has rows.
func (m *mixture) products(x, y *kernel.Rows, of func(expert int) product) *productStage {
	return &productStage{e: m.e, list: func(list []product) []product {
		for expert := range m.Count {
			if first, end := m.starts[expert], m.starts[expert+1]; first < end {
				p := of(expert)
				p.x, p.y, p.record, p.tokens = x.From(first, 0), y.From(first, 0), first, end-first
				list = append(list, p)
			}
		}
		return list
	}}
}

// A slotStage rounds the input of each slot.
type slotStage struct {
	*mixture
	// routes, unless nil, are first read and sorted.
	routes *kernel.Rows
	input  func(slot int) []float32
	round  rounding
}

// taskSlots makes one task, which needs no barrier, of one token's slots in most models.
const taskSlots = 8

func (s *slotStage) used() int { return s.e.step.rows(s.selected) * s.Used }

func (s *slotStage) prepare() int {
	if s.routes != nil {
		for row := range s.e.step.rows(s.selected) {
			s.take(row, s.routes.Row(row, 2*s.Used))
		}
		s.sort(s.choices[:s.used()])
	}
	return ceilDiv(s.used(), taskSlots)
}

func (s *slotStage) Run(task, _ int) {
	for slot := task * taskSlots; slot < min((task+1)*taskSlots, s.used()); slot++ {
		expert := s.choices[s.sources[slot]].expert
		first, end := s.starts[expert], s.starts[expert+1]
		s.round.apply(first, slot-first, end-first, s.input(slot))
	}
}
