package cpu

import (
	"slices"

	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// Most of the error of 8-bit activations comes from the rows that a norm gives. A few of their
// channels are ten to thirty times the rest, and coarsen all that shares their scale. So each row's
// outliers are taken out before it is rounded, and multiplied by their columns of the weights in floats.
//
// Much the same channels stand out in every row, so decoded columns are cached. A result
// depends on its row alone: a column has the same bits whether it was cached or not.

const (
	// cachedColumns is how many a matrix keeps, in F16.
	cachedColumns = 24
	// outlierRows is the weight rows in a task of an outlierStage.
	outlierRows = 512
)

// An outlierSpace is shared by all stages, and holds the outliers of the input in progress.
type outlierSpace struct {
	// rows has each token's. Their places are channels until plan, and then rows of a worker's table.
	rows []layout.Outliers
	// columns are those of the table, which starts with a row of zeros before them.
	columns []column
	// tableRows is by channel, and all zero outside plan.
	tableRows []int32
	// terms has what the outliers of a few tokens add to each weight row.
	terms kernel.Rows

	// These are the most that any stage needs.
	cols, weightRows int
}

// A column is one that a batch needs. Its slot is negative if the cache has no room.
type column struct {
	channel, slot int
	cached        bool
}

// An outlierStage treats the products of one input. For a few tokens, whose products read scattered
// weight rows, it computes the terms beforehand. For more, the products' own tasks add them.
type outlierStage struct {
	*outlierSpace
	e        *executable
	selected bool
	matrices []*columnCache

	// channels has the column in each slot, and used the last batch that needed it, or zero.
	channels    [cachedColumns]int
	used        [cachedColumns]uint64
	batch       uint64
	tokens      int
	paddedTotal int // the rows of all matrices
}

// A columnCache has some columns of a matrix.
type columnCache struct {
	stage   *outlierStage
	weights op.Matrix
	halves  []uint16
	// firstTerm is where its rows begin among the terms, and firstTask among the stage's tasks.
	firstTerm, firstTask int
}

// treatOutliers gives the operands that round their input a cache of columns. It returns nil if there is none, or if one cannot have it.
func (c *compiler) treatOutliers(input op.Value, products []product) *outlierStage {
	var rounded []*operand
	for i := range products {
		if o := &products[i].main; o.format(c.e.kernels) != kernel.Floats {
			rounded = append(rounded, o)
		}
	}
	if _, normed := c.makers[input].(*op.Norm); !normed || rounded == nil || slices.ContainsFunc(rounded, func(o *operand) bool { return o.prefill() || !c.e.kernels.HasColumns(o.weights.Type) }) {
		return nil
	}
	s, tasks := &outlierStage{outlierSpace: &c.e.outliers, e: c.e, selected: input.Selected}, 0
	for _, o := range rounded {
		m := &columnCache{stage: s, weights: o.weights, firstTerm: s.paddedTotal, firstTask: tasks}
		c.e.columns.reserve(2*cachedColumns*m.pitch(), func(memory []byte) { m.halves = kernel.View[uint16](memory) })
		o.columns, s.matrices = m, append(s.matrices, m)
		s.paddedTotal, tasks = s.paddedTotal+m.pitch(), tasks+ceilDiv(m.weights.Rows, outlierRows)
	}
	s.cols, s.weightRows = max(s.cols, input.Width), max(s.weightRows, s.paddedTotal)
	return s
}

func (s *outlierSpace) reserve(e *executable) {
	if s.cols == 0 {
		return
	}
	tableRows := func(tokens int) int { return 1 + min(layout.MostOutliers*tokens, s.cols) }
	s.rows, s.columns, s.tableRows = make([]layout.Outliers, e.limits.Rows), make([]column, 0, tableRows(e.limits.Rows)), make([]int32, s.cols)
	few := min(fewTokens, e.limits.Rows)
	e.columns.reserveRows(few, s.weightRows, &s.terms)
	for i := range e.workers {
		e.columns.reserveFloats(max(tableRows(few)*outlierRows, tableRows(e.limits.Rows)*kernel.MaxRows), &e.workers[i].product.table)
	}
}

// round takes a row's outliers out for as long as it is being rounded.
func (s *outlierStage) round(r rounding, row int, x []float32) {
	o := s.e.kernels.TakeOutliers(x)
	r.apply(0, row, s.e.step.rows(s.selected), x)
	for i, value := range o.Values {
		if value != 0 {
			x[o.Places[i]] = value
		}
	}
	s.rows[row] = o
}

// plan lists the batch's columns, and gives them the slots that have gone unused for longest.
// The stage that calls it must go on to fill them.
func (s *outlierStage) plan() {
	s.batch, s.columns = s.batch+1, s.columns[:0]
	for row := range s.tokens {
		o := &s.rows[row]
		for i, channel := range o.Places {
			if o.Values[i] == 0 {
				break
			}
			if s.tableRows[channel] == 0 {
				s.columns = append(s.columns, s.find(int(channel)))
				s.tableRows[channel] = int32(len(s.columns))
			}
			o.Places[i] = s.tableRows[channel]
		}
	}
	for i := range s.columns {
		c := &s.columns[i]
		s.tableRows[c.channel] = 0
		if c.cached {
			continue
		}
		if oldest := slices.Min(s.used[:]); oldest < s.batch {
			c.slot = slices.Index(s.used[:], oldest)
			s.channels[c.slot], s.used[c.slot] = c.channel, s.batch
		}
	}
}

func (s *outlierStage) find(channel int) column {
	for slot, kept := range s.channels {
		if kept == channel && s.used[slot] > 0 {
			s.used[slot] = s.batch
			return column{channel, slot, true}
		}
	}
	return column{channel, -1, false}
}

func (s *outlierStage) prepare() int {
	if s.tokens = s.e.step.rows(s.selected); s.tokens > fewTokens {
		return 0
	}
	if s.plan(); len(s.columns) == 0 {
		return 0
	}
	last := s.matrices[len(s.matrices)-1]
	return last.firstTask + ceilDiv(last.weights.Rows, outlierRows)
}

// prepareProducts is the product stage's part of prepare.
func (s *outlierStage) prepareProducts() {
	if s.tokens = s.e.step.rows(s.selected); s.tokens > fewTokens {
		s.plan()
	}
}

func (s *outlierStage) Run(task, worker int) {
	m := s.matrices[0]
	for _, later := range s.matrices[1:] {
		if later.firstTask <= task {
			m = later
		}
	}
	first := (task - m.firstTask) * outlierRows
	count, terms := min(outlierRows, m.weights.Rows-first), s.terms.From(0, m.firstTerm+first)
	for token := range s.tokens {
		clear(terms.Row(token, roundUp(count, kernel.RowUnit)))
	}
	m.multiply(terms, first, count, &s.e.workers[worker].product)
}

func (m *columnCache) pitch() int { return roundUp(m.weights.Rows, kernel.RowUnit) }

// add completes a task's results.
func (m *columnCache) add(y kernel.Rows, t *productTask) {
	switch s := m.stage; {
	case len(s.columns) == 0:
	case s.tokens > fewTokens:
		m.multiply(y, t.first, t.count, t.productSpace)
	default:
		for token := range s.tokens {
			results := y.Row(token, t.count)
			s.e.kernels.Add(results, results, t.gather(s.terms.From(token, m.firstTerm).Data))
		}
	}
}

// multiply adds the outliers' products with a run of weight rows to y.
func (m *columnCache) multiply(y kernel.Rows, first, count int, w *productSpace) {
	s, kernels, n := m.stage, m.stage.e.kernels, roundUp(count, kernel.RowUnit)
	table := kernel.Rows{Data: w.table[:(1+len(s.columns))*n], Stride: n}
	clear(table.Row(0, n))
	for i, c := range s.columns {
		row, halves := table.Row(1+i, n), w.halves[:n]
		if c.slot >= 0 {
			halves = m.halves[c.slot*m.pitch()+first:][:n]
		}
		if !c.cached {
			kernels.DecodeColumn(m.weights.Type, halves[:count], m.weights.Range(first, count).Data, m.weights.Cols, c.channel, &w.column)
			clear(halves[count:])
		}
		kernels.FromHalves(row, halves)
	}
	kernels.AddOutliers(y, table, s.rows[:s.tokens])
}
