package gpu

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// A program is a part as steps over buffers. Making one touches no GPU, so Size
// and Compile cannot disagree.
type program struct {
	*device
	part     backend.Part
	limits   backend.Limits
	chosen   chosen // as they were when it was lowered
	tables   tables
	segments []*segment

	weights, state, scratch []*buffer
	// splitSums holds the results of a split launch until the next launch joins them.
	splitSums *buffer

	stacks    map[stack]*buffer
	constants map[constantsKey]*buffer
	caches    map[*op.Cache]*store
	axes      map[*op.Rope]*buffer
	shared    map[int64][]*buffer // scratch by size
	// What to upload, and the stores in the order in which they are saved.
	stackList     []stack
	constantsList []constants
	stores        []*store
	// fetched takes the place of stackList in a streamed part, and has a list for each segment.
	fetched  [][]fetch
	landings [2]*buffer
}

type segment struct {
	steps   []step
	in, out []*value
	caches  []*op.Cache // that it stores in
	attends bool
}

// A step launches the kernels of one op, or of a few that are fused.
type step struct {
	name     string
	selected bool
	weights  int64 // the bytes that its products read
	record   func(*recorder)
}

type value struct {
	op.Value
	// capacity is the most rows that it has, with padding.
	capacity int
	floats   *temporary
	operands map[quant.Type]*operand
}

// An operand is a value rounded and laid out for matrix products.
type operand struct {
	kind          quant.Type
	codes, scales *temporary
	// refined is set if it has remainders too; see kernels/vulkan/operand.glsl.
	refined bool
}

// A lowering is the state of turning one segment into steps.
type lowering struct {
	*program
	segment     *segment
	values      map[int]*value
	readers     map[int][]*op.Op // once for each input that names the value
	kept        map[int]bool     // the values that leave the segment
	done        map[*op.Op]bool  // ops that an earlier step has taken over
	waiting     map[int]*op.Op   // the Ropes and Routes that wait for their reader, by output
	temporaries []*temporary
}

func (d *device) lower(part backend.Part, limits backend.Limits) *program {
	p := &program{
		device: d, part: part, limits: limits, chosen: d.chosen,
		stacks: map[stack]*buffer{}, constants: map[constantsKey]*buffer{},
		caches: map[*op.Cache]*store{}, axes: map[*op.Rope]*buffer{}, shared: map[int64][]*buffer{},
	}
	p.tables = newTables(limits, &p.scratch)
	p.tables.draftsApart = p.chosen.is(draftedRows, "apart")
	for i := range part.Segments {
		p.segments = append(p.segments, p.lowerSegment(&part.Segments[i]))
	}
	p.reserveLandings()
	return p
}

func (p *program) lowerSegment(s *backend.Segment) *segment {
	l := &lowering{
		program: p, segment: &segment{}, values: map[int]*value{}, readers: map[int][]*op.Op{},
		kept: map[int]bool{}, done: map[*op.Op]bool{}, waiting: map[int]*op.Op{},
	}
	for i := range s.Ops {
		for _, v := range s.Ops[i].In {
			l.readers[v.ID] = append(l.readers[v.ID], &s.Ops[i])
		}
	}
	for _, v := range s.Out {
		l.kept[v.ID] = true
	}
	for _, v := range s.In {
		l.segment.in = append(l.segment.in, l.define(v))
	}
	for i := range s.Ops {
		if o := &s.Ops[i]; !l.done[o] {
			l.lowerOp(o)
		}
	}
	for _, v := range s.Out {
		l.segment.out = append(l.segment.out, l.read(v))
	}
	p.share(l.temporaries)
	return l.segment
}

func (l *lowering) lowerOp(o *op.Op) {
	switch f := o.Func.(type) {
	case *op.Embed:
		l.embed(o, f)
	case *op.Norm:
		l.norm(o, f)
	case *op.MatMul:
		l.product(o)
	case *op.Add, *op.Scale, *op.Activate, *op.GLU, *op.Select, *op.Clamp, *op.Mask, *op.XIELU:
		l.combine(o)
	case *op.Slice:
		l.slice(o, f)
	case *op.Concat:
		l.concat(o, f)
	case *op.HeadMatMul:
		l.headProduct(o, f)
	case *op.Route:
		l.route(o)
	case *op.Experts:
		l.experts(o, f)
	case *op.Conv:
		l.conv(o, f)
	case *op.DeltaNet:
		l.deltaNet(o, f)
	case *op.Scan:
		l.scan(o, f)
	case *op.Rope:
		l.rope(o)
	case *op.Attention:
		l.attention(o, f)
	}
}

// emit ends the step to which define, read and temporary have referred so far.
func (l *lowering) emit(o *op.Op, record func(*recorder)) {
	l.segment.steps = append(l.segment.steps, step{name: o.Name, selected: o.Out.Selected, record: record})
}

func (l *lowering) temporary(bytes int64) *temporary {
	now := len(l.segment.steps)
	t := &temporary{wanted: bytes, first: now, last: now}
	l.temporaries = append(l.temporaries, t)
	return t
}

func (p *program) reserveSplitSums(bytes int64) {
	if p.splitSums == nil {
		p.splitSums = newBuffer(&p.scratch, 0)
	}
	p.splitSums.bytes = max(p.splitSums.bytes, bytes)
}

func (l *lowering) keep(t *temporary) { t.last = len(l.segment.steps) }

func (l *lowering) newValue(v op.Value, capacity int) *value {
	return &value{Value: v, capacity: capacity, floats: l.temporary(sizeOf[float32](capacity * strideOf(v.Width)))}
}

func (l *lowering) define(v op.Value) *value {
	l.values[v.ID] = l.newValue(v, l.tables.most.of(v.Selected).rows)
	return l.values[v.ID]
}

func (l *lowering) read(v op.Value) *value {
	l.keep(l.values[v.ID].floats)
	return l.values[v.ID]
}

// operand returns v's operand for weights of a type, which may be yet to be filled.
func (l *lowering) operand(v *value, weights quant.Type) *operand {
	kind := operandType(weights)
	if v.operands == nil {
		v.operands = map[quant.Type]*operand{}
	}
	if v.operands[kind] == nil {
		slabs := int64(v.capacity) * int64(slabsOf(kind, strideOf(v.Width)))
		v.operands[kind] = &operand{kind: kind, codes: l.temporary(slabs * slabBytes), scales: l.temporary(slabs * pairBytes)}
	}
	l.keep(v.operands[kind].codes)
	l.keep(v.operands[kind].scales)
	return v.operands[kind]
}

// wantedOperand returns the operand that the first product to read v will want, or
// nil. Filling it while v is computed saves a launch.
func (l *lowering) wantedOperand(v *value) *operand {
	for _, reader := range l.readers[v.ID] {
		if f, ok := reader.Func.(*op.MatMul); ok {
			return l.operand(v, f.Weights.Type)
		}
	}
	return nil
}

// onlyReader returns the one op that needs v, if its function is an F.
func onlyReader[F op.Func](l *lowering, v op.Value) *op.Op {
	if readers := l.readers[v.ID]; len(readers) == 1 && !l.kept[v.ID] {
		if _, ok := readers[0].Func.(F); ok {
			return readers[0]
		}
	}
	return nil
}
