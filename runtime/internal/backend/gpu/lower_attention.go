package gpu

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// The geometry of rotate.cuh, attention.cuh and attend_*.cuh in kernels/cuda.
const (
	rotateThreads                = 256
	splitThreads, splitQueries   = 256, 4
	plainThreads, plainQueries   = 256, 32
	tensorThreads, tensorQueries = 128, 64
	sliceColumns, splitStep      = 128, 64
	joinThreads                  = 64
	// mostSplits bounds the time that join_splits takes to walk them.
	mostSplits = 64
)

// A rotation is a value with the Rope that is still to be applied to it, if any.
type rotation struct {
	in                *value
	rope              *op.Rope
	frequencies, axes *buffer
}

func (l *lowering) rotation(v op.Value) rotation {
	o := l.waiting[v.ID]
	if o == nil {
		return rotation{in: l.read(v)}
	}
	rope := o.Func.(*op.Rope)
	return rotation{l.read(o.In[0]), rope, l.vector(rope.Freqs), l.axesOf(rope)}
}

// axesOf returns a Rope's axes as floats, or nil.
func (p *program) axesOf(f *op.Rope) *buffer {
	if f.Axes != nil && p.axes[f] == nil {
		floats := make([]float32, len(f.Axes))
		for i, axis := range f.Axes {
			floats[i] = float32(axis)
		}
		p.axes[f] = p.vector(floats)
	}
	return p.axes[f]
}

func (t rotation) args() rotationArgs {
	args := rotationArgs{in: t.in.floats.at(), headWidth: 1, width: int32(t.in.Width)}
	if f := t.rope; f != nil {
		args.frequencies, args.scale, args.pairs = t.frequencies.at(), f.Scale, int32(len(f.Freqs))
		args.halves, args.headWidth = flag(f.Halves), int32(f.HeadWidth)
		args.axes, args.axisCount = t.axes.at(), int32(len(f.Axes))
		args.growth, args.period = f.Growth, int32(min(f.Period, math.MaxInt32))
	}
	return args
}

func (r *recorder) rotate(args *rotateArgs) {
	blocks := divideUp(int(args.queries.width), rotateThreads) + divideUp(int(args.keys.width), rotateThreads)
	launch(r, rotateAndStore, grid{blocks, r.rows, 1}, rotateThreads, args)
}

// rope leaves the rotation of queries and keys to the launch that stores them.
func (l *lowering) rope(o *op.Op) {
	l.waiting[o.Out.ID] = o
	if attention := onlyReader[*op.Attention](l, o.Out); attention != nil && attention.Stores() && !slices.Contains(attention.In[2:], o.Out) {
		return
	}
	in, out := l.rotation(o.Out), l.define(o.Out)
	delete(l.waiting, o.Out.ID)
	l.emit(o, func(r *recorder) {
		r.rotate(&rotateArgs{queries: in.args(), out: out.floats.at(), rows: l.tables.rowsOf(o.Out)})
	})
}

type attention struct {
	*op.Attention
	program             *program
	queries, keys       rotation
	values              *value // nil if it stores none
	out                 *value
	next                *operand
	pages               *store
	sinks, distanceBias *buffer
	rotated             *temporary
}

func (l *lowering) attention(o *op.Op, f *op.Attention) {
	a := &attention{
		Attention: f, program: l.program, queries: l.rotation(o.In[0]),
		out: l.define(o.Out), pages: l.cache(f.Cache), sinks: l.vector(f.Sinks), distanceBias: l.vector(f.DistanceBias),
	}
	if o.Stores() {
		if a.keys = l.rotation(o.In[1]); !f.Cache.Latent {
			a.values = l.read(o.In[2])
		}
		l.segment.caches = append(l.segment.caches, f.Cache)
	}
	l.segment.attends = true
	l.tables.attendsSelected = l.tables.attendsSelected || o.Out.Selected
	a.next, a.rotated = l.wantedOperand(a.out), a.queries.in.floats
	if a.queries.rope != nil {
		a.rotated = l.temporary(a.queries.in.floats.wanted)
	}
	a.reserveSplits(l.tables.most.of(o.Out.Selected))
	l.emit(o, a.record)
}

func (a *attention) group() int { return a.Heads / a.Cache.Heads }

// A pass is the launches for one table: a batch's singles, or its runs.
type pass struct {
	kernel  kernel
	threads int
	// runs is the length of the table, and runRows the most rows of an entry.
	runs, runRows int
	// blocks take a run, for each cache head and split.
	blocks int
	// splits is among how many blocks a run's positions may be divided, or 0 if
	// they are not. Those that a short sequence does not need end at once.
	splits int
	// block is the most work that one has.
	block cost
}

// results returns how many partial results of a head the pass writes.
func (a *attention) results(p pass) int { return p.runs * p.runRows * a.Heads * p.splits }

// pass deals the work of sequences that are at most depth positions long.
func (a *attention) pass(runs, runRows, depth int) pass {
	p := pass{runs: runs, runRows: runRows}
	width, queries := a.Cache.ValueWidth(), runRows*a.group()
	parts := divideUp(width, sliceColumns)
	k, tensor := a.tensorKernel()
	switch {
	case tensor && (runRows > 1 || a.program.chosen.is(singleRows, "tensor")):
		p.kernel, p.threads, p.blocks = k, tensorThreads, divideUp(queries, tensorQueries)
	case runRows > 1:
		p.kernel, p.threads, p.blocks = attendPlain, plainThreads, divideUp(queries, plainQueries)*parts
	default:
		p.kernel, p.threads, p.blocks = attendSplit, splitThreads, divideUp(queries, splitQueries)*parts
		if a.Cache.Keys == op.CacheQ8 || a.Cache.Values == op.CacheQ8 {
			p.kernel = attendSplitQ8
		}
	}
	// Splits make one full wave of blocks. A single row is joined even if it has
	// only one, since that launch also fills the operand.
	const blocksPerProcessor = 2
	steps := divideUp(a.program.limits.Pages*backend.PageTokens, splitStep)
	p.splits = max(1, min(blocksPerProcessor*a.program.processors/(runs*a.Cache.Heads*p.blocks), steps, mostSplits))
	// There are more if a block would otherwise run too long.
	position := a.positionCost(p.kernel)
	depth = min(depth, steps*splitStep)
	if a.Window > 0 {
		depth = min(depth, 2*min(a.Window, depth)+runRows)
	}
	p.splits = max(p.splits, divideUp(depth, a.program.longestWalk(position)))
	walk := divideUp(depth, p.splits) + splitStep
	p.block = cost{scalar: walk * position.scalar, bytes: walk * position.bytes}
	if p.splits == 1 && runRows > 1 {
		p.splits = 0
	}
	return p
}

// positionCost is what a block of a kernel spends on one position. Matrix hardware
// takes twice the queries of attend_plain, and is counted as twice as fast.
func (a *attention) positionCost(k kernel) cost {
	queries, columns := plainQueries, a.Cache.HeadWidth+sliceColumns
	if k == attendSplit || k == attendSplitQ8 {
		queries = splitQueries
	}
	return cost{scalar: queries * columns, bytes: 2 * columns}
}

func (a *attention) splitBytes(results int) int64 {
	return sizeOf[float32](results*a.Cache.ValueWidth()) + int64(results)*pairBytes
}

// reserveSplits makes room for the partial results of any batch.
func (a *attention) reserveSplits(most counts) {
	const depth = math.MaxInt32
	for singles := 1; singles <= most.singles; singles = bucket(singles + 1) {
		a.program.reserveSplitSums(a.splitBytes(a.results(a.pass(singles, 1, depth))))
	}
	for rows := 2; rows <= min(most.rows, runRows); rows = bucket(rows + 1) {
		for runs := 1; runs <= most.runs; runs++ {
			p := a.pass(runs, rows, depth)
			if p.splits == 0 {
				break
			}
			a.program.reserveSplitSums(a.splitBytes(a.results(p)))
		}
	}
}

func (a *attention) cacheArgs() cacheArgs {
	args := cacheLayout(a.Cache)
	args.pages = a.pages.at()
	return args
}

func (a *attention) store(r *recorder) {
	args := rotateArgs{
		keys: a.keys.args(), rows: a.program.tables.rowsOf(a.out.Value),
		cache: a.cacheArgs(), group: int32(a.pages.group),
	}
	if a.values != nil {
		args.values = a.values.floats.at()
	}
	if a.queries.rope != nil {
		args.queries, args.out = a.queries.args(), a.rotated.at()
	}
	r.rotate(&args)
}

func (a *attention) record(r *recorder) {
	if a.keys.in != nil {
		a.store(r)
	}
	table, counts := a.program.tables.of(a.out.Selected), r.shape.of(a.out.Selected)
	// join_splits fills the operand if it sees every row.
	operand := a.next
	if counts.runs > 0 {
		p := a.pass(counts.runs, min(r.rows, runRows), r.shape.depth)
		if p.splits == 0 {
			operand = nil
		}
		a.launch(r, p, table.runs, operand)
	}
	if counts.singles > 0 {
		a.launch(r, a.pass(counts.singles, 1, r.shape.depth), table.singles, operand)
	}
}

func (a *attention) launch(r *recorder, p pass, table int64, operand *operand) {
	tables, sums := &a.program.tables, a.program.splitSums.at()
	args := attendArgs{
		queries: a.rotated.at(), runs: tables.at(table), pageTable: tables.at(tables.pages + sizeOf[int32](int(a.pages.group))),
		sinks: a.sinks.at(), cache: a.cacheArgs(), out: r.output(a.out, operand),
		splitSums: sums, splitScores: sums + address(sizeOf[float32](a.results(p)*a.Cache.ValueWidth())),
		scale: a.Scale, group: int32(a.group()), bidirectional: flag(a.Bidirectional),
		window:  int32(min(a.Window, mostPages*backend.PageTokens)),
		runRows: int32(p.runRows), splits: int32(p.splits),
		cap: a.Cap, distanceBias: a.distanceBias.at(), reach: int32(a.Reach()),
	}
	r.next = p.block
	launch(r, p.kernel, grid{p.blocks * max(1, p.splits), a.Cache.Heads, p.runs}, p.threads, &args)
	if p.splits > 0 {
		r.next.bytes = int(sizeOf[float32](6 * joinThreads * p.splits))
		launch(r, joinSplits, grid{divideUp(a.out.Width, 4*joinThreads), p.runRows, p.runs}, joinThreads, &args)
	}
}

func (a *attention) tensorKernel() (kernel, bool) {
	switch p, width := a.program, a.Cache.HeadWidth; {
	case p.features.tensorCores == 0 || p.chosen.is(matrices, "plain"):
		return 0, false
	case width > p.traits.WidestTensorHead || width != a.Cache.ValueWidth():
		return 0, false
	case width > 128:
		return attendTensor256, true
	case width > 64:
		return attendTensor128, true
	}
	return attendTensor64, true
}
