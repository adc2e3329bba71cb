package cpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
	"mkbundle/runtime/internal/op"
)

// A compiler turns segments into stages. It fuses every run of ops that work
// row by row, and every run of products with one input. A value gets a buffer
// when it is defined, and gives it back after the stage that last reads it.
type compiler struct {
	e *executable

	// These belong to the segment in progress.
	stages  []namedStage
	label   string // of the ops in progress
	layer   int
	buffers map[op.Value]*kernel.Rows
	readers map[op.Value]int // still to come
	makers  map[op.Value]op.Func
	ropes   map[ropeKey]*ropeTable
	dying   []dyingBuffer

	spare map[bufferShape][]*kernel.Rows

	// These are the most that any stage needs of the memory that stages share.
	recordBytes    [kernel.Formats]int
	productBytes   int
	attention      *attentionPlan
	transientWidth int
	routing        *routing
}

type bufferShape struct {
	width    int
	selected bool
}

type dyingBuffer struct {
	shape bufferShape
	rows  *kernel.Rows
}

// A workspace is one worker's private memory.
type workspace struct {
	product   productSpace
	attention attentionSpace
	transient *transientSpace // nil without such a stage
	columns   [layout.Columns]float32
	_         [2 * cacheLine]byte // keeps workers apart
}

func newCompiler(e *executable) *compiler {
	return &compiler{e: e, spare: make(map[bufferShape][]*kernel.Rows), attention: &attentionPlan{}, routing: &routing{}}
}

func (c *compiler) compile(segment backend.Segment) []namedStage {
	c.stages, c.label, c.makers = nil, "copy", make(map[op.Value]op.Func)
	c.buffers, c.readers, c.ropes = make(map[op.Value]*kernel.Rows), make(map[op.Value]int), make(map[ropeKey]*ropeTable)
	for _, o := range segment.Ops {
		c.makers[o.Out] = o.Func
		if _, selects := o.Func.(*op.Select); selects { // Where that happens depends on the drafter, which must change no result.
			c.makers[o.Out] = c.makers[o.In[0]]
		}
		for _, v := range o.In {
			c.readers[v]++
		}
	}
	for _, v := range segment.Out {
		c.readers[v]++
	}

	for i, v := range segment.In {
		c.copyIn(i, v)
	}
	for ops := segment.Ops; len(ops) > 0; {
		ops = ops[c.compileFirst(ops):]
	}
	c.label = "copy"
	for i, v := range segment.Out {
		c.copyOut(i, v)
	}
	c.recycle()
	return c.stages
}

// compileFirst compiles the first op and those that fuse with it, and returns their number.
func (c *compiler) compileFirst(ops []op.Op) int {
	o := ops[0]
	c.label, c.layer = label(o), o.Layer
	switch f := o.Func.(type) {
	case *op.MatMul:
		return c.matMuls(ops)
	case *op.HeadMatMul:
		c.headMatMul(o, f)
	case *op.Attention:
		c.attend(o, f)
	case *op.Experts:
		c.experts(o, f)
	case *op.Conv:
		c.conv(o, f)
	case *op.DeltaNet:
		c.deltaNet(o, f)
	case *op.Scan:
		c.scan(o, f)
	default:
		c.rowOp(o)
	}
	return 1
}

// open starts a stage. The barrier before it makes it safe to reuse what earlier stages have finished with.
func (c *compiler) open(s stage) {
	c.recycle()
	c.stages = append(c.stages, namedStage{s, c.label, c.layer})
}

func (c *compiler) recycle() {
	for _, b := range c.dying {
		c.spare[b.shape] = append(c.spare[b.shape], b.rows)
	}
	c.dying = c.dying[:0]
}

// take returns a buffer for the open stage to write.
func (c *compiler) take(shape bufferShape) *kernel.Rows {
	if spare := c.spare[shape]; len(spare) > 0 {
		c.spare[shape] = spare[:len(spare)-1]
		return spare[len(spare)-1]
	}
	rows := new(kernel.Rows)
	c.e.scratch.reserveRows(c.e.limits.RowsOf(op.Value{Selected: shape.selected}), shape.width, rows)
	return rows
}

// giveBack frees a buffer for the stages after the open one.
func (c *compiler) giveBack(shape bufferShape, rows *kernel.Rows) {
	c.dying = append(c.dying, dyingBuffer{shape, rows})
}

// define gives a value its buffer, for the open stage to write.
func (c *compiler) define(v op.Value) *kernel.Rows {
	c.buffers[v] = c.take(bufferShape{v.Width, v.Selected})
	return c.buffers[v]
}

// read returns a value's buffer, for the open stage to read.
func (c *compiler) read(v op.Value) *kernel.Rows {
	if c.readers[v]--; c.readers[v] == 0 {
		c.giveBack(bufferShape{v.Width, v.Selected}, c.buffers[v])
	}
	return c.buffers[v]
}

// reserveShared reserves the memory whose size is known only after all segments.
func (c *compiler) reserveShared() {
	e := c.e
	for f, size := range c.recordBytes {
		e.scratch.reserve(size, func(memory []byte) { e.records[f] = memory })
	}
	c.attention.reserve(&e.scratch)
	c.routing.reserve(&e.scratch)
	e.workers = make([]workspace, e.threads)
	e.outliers.reserve(e)
	for i := range e.workers {
		w := &e.workers[i]
		w.product.reserve(&e.scratch, c.productBytes, e.limits.Rows)
		if c.transientWidth > 0 {
			w.transient = new(transientSpace)
			w.transient.reserve(&e.scratch, e.kernels, c.transientWidth)
		}
		if len(e.caches) > 0 {
			w.attention.reserve(&e.scratch, c.attention.codedWidth)
		}
	}
}
