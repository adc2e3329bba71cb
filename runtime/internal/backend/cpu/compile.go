package cpu

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/op"
)

// A compiler turns segments into stages. It fuses every run of ops that work
// row by row, and every run of products with one input. A value gets a buffer
// when it is defined, and gives it back after the stage that last reads it.
type compiler struct {
	e *executable

	// These belong to the segment in progress.
	stages  []stage
	buffers map[op.Value]*kernel.Rows
	readers map[op.Value]int // still to come
	ropes   map[*op.Rope]*ropeTable
	dying   []op.Value

	spare map[bufferShape][]*kernel.Rows

	// These are the most that any stage needs of the memory that stages share.
	recordBytes, productBytes int
	attention                 *attentionPlan
}

type bufferShape struct {
	width    int
	selected bool
}

// A workspace is one worker's private memory.
type workspace struct {
	product []byte
	// up holds the second input of a fused GLU.
	up        kernel.Rows
	attention attentionSpace
}

func newCompiler(e *executable) *compiler {
	return &compiler{e: e, spare: make(map[bufferShape][]*kernel.Rows), attention: &attentionPlan{}}
}

func (c *compiler) compile(segment backend.Segment) []stage {
	c.stages = nil
	c.buffers, c.readers, c.ropes = make(map[op.Value]*kernel.Rows), make(map[op.Value]int), make(map[*op.Rope]*ropeTable)
	for _, o := range segment.Ops {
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
		taken := 1
		switch f := ops[0].Func.(type) {
		case *op.MatMul:
			taken = c.products(ops)
		case *op.Attention:
			c.attend(ops[0], f)
		default:
			c.rowOp(ops[0])
		}
		ops = ops[taken:]
	}
	for i, v := range segment.Out {
		c.copyOut(i, v)
	}
	c.recycle()
	return c.stages
}

// open starts a stage. The barrier before it makes it safe to reuse what earlier stages have finished with.
func (c *compiler) open(s stage) {
	c.recycle()
	c.stages = append(c.stages, s)
}

func (c *compiler) recycle() {
	for _, v := range c.dying {
		shape := bufferShape{v.Width, v.Selected}
		c.spare[shape] = append(c.spare[shape], c.buffers[v])
	}
	c.dying = c.dying[:0]
}

// define gives a value its buffer, for the open stage to write.
func (c *compiler) define(v op.Value) *kernel.Rows {
	shape := bufferShape{v.Width, v.Selected}
	if spare := c.spare[shape]; len(spare) > 0 {
		c.buffers[v], c.spare[shape] = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		c.buffers[v] = new(kernel.Rows)
		c.e.scratch.reserveRows(c.e.limits.RowsOf(v), v.Width, c.buffers[v])
	}
	return c.buffers[v]
}

// read returns a value's buffer, for the open stage to read.
func (c *compiler) read(v op.Value) *kernel.Rows {
	if c.readers[v]--; c.readers[v] == 0 {
		c.dying = append(c.dying, v)
	}
	return c.buffers[v]
}

// reserveShared reserves the memory whose size is known only after all segments.
func (c *compiler) reserveShared() {
	e := c.e
	e.scratch.reserve(c.recordBytes, func(memory []byte) { e.records = memory })
	c.attention.reserve(&e.scratch)
	e.workers = make([]workspace, e.threads)
	for i := range e.workers {
		w := &e.workers[i]
		e.scratch.reserve(c.productBytes, func(memory []byte) { w.product = memory })
		e.scratch.reserveRows(e.limits.Rows, kernel.MaxRows, &w.up)
		if len(e.caches) > 0 {
			w.attention.reserve(&e.scratch)
		}
	}
}
