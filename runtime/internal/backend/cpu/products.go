package cpu

import (
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

const (
	// fewTokens is the most tokens for which a product mainly waits for memory, and so spreads its reads.
	fewTokens = 16
	// mostSpreadRows is the most weight rows in a task of such products.
	mostSpreadRows = 4 * kernel.MaxRows
)

// A productStage computes independent products. A task is a few weight rows of one, for all its tokens.
type productStage struct {
	e *executable
	// list appends the products of the current batch.
	list     func([]product) []product
	taskRows int
	// These are for preloading. dense has the products that every batch has. The banks
	// of experts or heads are divided evenly, since a batch's tasks take them in order.
	dense []product
	banks []*op.Matrix
}

// A product is y = main(x), or with a curve, y = Gate(main(x), up(x)). Without up, main gates itself.
type product struct {
	main, up operand
	curve    *layout.Curve
	x, y     kernel.Rows
	// record is the row of executable.records where the tokens begin.
	record, tokens int

	// The first streams*spread weight rows are read as kernel.Product.Spread says.
	streams, spread int
	firstTask       int
}

// An operand maps x to weights·x * scale + bias. The bias may be nil.
type operand struct {
	weights op.Matrix
	scale   float32
	bias    []float32
	// preferred is for kernel.Set.FormatFor.
	preferred kernel.Format
	// columns is nil unless the input's outliers are multiplied apart.
	columns *columnCache
}

func (o *operand) format(kernels *kernel.Set) kernel.Format {
	return kernels.FormatFor(o.weights.Type, o.preferred)
}

// prefill reports whether its batches tend to be large.
func (o *operand) prefill() bool { return o.preferred == kernel.Shorts }

func (o *operand) streams(kernels *kernel.Set, tokens int) int {
	return kernels.Streams(o.weights.Type, o.format(kernels), o.weights.Cols, tokens)
}

// A productSpace is a worker's memory for one task.
type productSpace struct {
	scratch                 []byte
	results, spreadUps, ups kernel.Rows
	gathered                [mostSpreadRows]float32
	// table has the columns that outliers need of these rows, and halves one that is not cached.
	table  []float32
	halves [outlierRows]uint16
	column kernel.ColumnScratch
}

func (w *productSpace) reserve(a *arena, scratchBytes, tokens int) {
	a.reserve(scratchBytes, func(memory []byte) { w.scratch = memory })
	a.reserveRows(fewTokens, mostSpreadRows, &w.results)
	a.reserveRows(fewTokens, mostSpreadRows, &w.spreadUps)
	a.reserveRows(tokens, kernel.MaxRows, &w.ups)
}

func (s *productStage) prepare() int {
	s.e.products = s.list(s.e.products[:0])
	rows := mostSpreadRows
	for i := range s.e.products {
		p := &s.e.products[i]
		if p.planReads(s.e.kernels); p.spread == 0 {
			rows = kernel.MaxRows
		}
	}
	// Large tasks cost less to start and read the activations less often, but only many tasks end evenly.
	for ; rows > kernel.RowUnit; rows /= 2 {
		if tasks := s.divide(rows); tasks >= 16*s.e.threads {
			return tasks
		}
	}
	return s.divide(kernel.RowUnit)
}

func (s *productStage) divide(taskRows int) (tasks int) {
	s.taskRows = taskRows
	for i := range s.e.products {
		p := &s.e.products[i]
		p.firstTask = tasks
		if p.tokens > 0 {
			tasks += ceilDiv(p.spreadRows(), taskRows) + ceilDiv(p.main.weights.Rows-p.spreadRows(), taskRows)
		}
	}
	return tasks
}

func (p *product) hasUp() bool { return p.up.weights.Rows > 0 }

func (p *product) spreadRows() int { return p.streams * p.spread }

func (p *product) planReads(kernels *kernel.Set) {
	m := &p.main.weights
	p.streams = p.main.streams(kernels, p.tokens)
	if p.tokens > fewTokens || p.main.prefill() || p.up.prefill() || p.streams == 0 || p.hasUp() && p.up.streams(kernels, p.tokens) != p.streams {
		return
	}
	p.spread = m.Rows / p.streams
	// Streams a multiple of this apart would crowd a few cache sets.
	const crowded = 1024
	if rowBytes := m.Type.RowBytes(m.Cols); p.spread > 0 && p.spread*rowBytes%crowded == 0 && rowBytes%crowded != 0 {
		p.spread--
	}
}
