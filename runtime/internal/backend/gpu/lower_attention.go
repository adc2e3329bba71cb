package gpu

import (
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// The geometry of rotate.cuh, attend_plain.cuh and attend_tensor.cuh in kernels/cuda.
const (
	rotateThreads                         = 256
	plainThreads, plainQueries            = 256, 8
	plainColumns, plainStep, splitQueries = 128, 64, 4
	joinThreads                           = 64
	tensorThreads, tensorQueries          = 128, 64
	// mostSplits bounds the time that join_splits takes to walk them.
	mostSplits = 64
)

// A rotation is a value with the Rope that is still to be applied to it, if any.
type rotation struct {
	in          *value
	rope        *op.Rope
	frequencies *buffer
}

func (l *lowering) rotation(v op.Value) rotation {
	o := l.unrotated[v.ID]
	if o == nil {
		return rotation{in: l.read(v)}
	}
	rope := o.Func.(*op.Rope)
	return rotation{l.read(o.In[0]), rope, l.vector(rope.Freqs)}
}

func (t rotation) args() rotationArgs {
	args := rotationArgs{in: t.in.floats.at(), headWidth: 1, width: int32(t.in.Width)}
	if f := t.rope; f != nil {
		args.frequencies, args.scale, args.pairs = t.frequencies.at(), f.Scale, int32(len(f.Freqs))
		args.halves, args.headWidth = flag(f.Halves), int32(f.HeadWidth)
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
	l.unrotated[o.Out.ID] = o
	if attention := onlyReader[*op.Attention](l, o.Out); attention != nil && attention.Stores() && attention.In[2] != o.Out {
		return
	}
	in, out := l.rotation(o.Out), l.define(o.Out)
	delete(l.unrotated, o.Out.ID)
	l.emit(o, func(r *recorder) {
		r.rotate(&rotateArgs{queries: in.args(), out: out.floats.at(), rows: l.tables.rowsOf(o.Out)})
	})
}

type attention struct {
	*op.Attention
	program       *program
	queries, keys rotation
	values        *value // nil if it stores nothing
	out           *value
	next          *image
	pages         *store
	sinks         *buffer

	rotated, splitSums, splitScores *temporary
}

func (l *lowering) attention(o *op.Op, f *op.Attention) {
	a := &attention{
		Attention: f, program: l.program, queries: l.rotation(o.In[0]),
		out: l.define(o.Out), pages: l.cache(f.Cache), sinks: l.vector(f.Sinks),
	}
	if o.Stores() {
		a.keys, a.values = l.rotation(o.In[1]), l.read(o.In[2])
		l.segment.caches = append(l.segment.caches, f.Cache)
	}
	l.tables.attendsSelected = l.tables.attendsSelected || o.Out.Selected
	a.next, a.rotated = l.wantedImage(a.out), a.queries.in.floats
	if a.queries.rope != nil {
		a.rotated = l.temporary(a.out.floats.wanted)
	}
	results := 0
	for singles := 1; singles <= l.tables.most.of(o.Out.Selected).singles; singles = bucket(singles + 1) {
		results = max(results, singles*f.Heads*a.splits(singles))
	}
	a.splitSums = l.temporary(sizeOf[float32](results * f.Cache.HeadWidth))
	a.splitScores = l.temporary(int64(results) * pairBytes)
	l.emit(o, a.record)
}

func (a *attention) group() int { return a.Heads / a.Cache.Heads }

// plainBlocks returns how many blocks take a run of rows, for each cache head and split.
func (a *attention) plainBlocks(rows, queriesPerBlock int) int {
	return divideUp(rows*a.group(), queriesPerBlock) * divideUp(a.Cache.HeadWidth, plainColumns)
}

// splits returns among how many blocks a single row's positions may be divided:
// enough for one full wave. Those that a short sequence does not need end at once.
func (a *attention) splits(singles int) int {
	const blocksPerProcessor = 2
	wave := blocksPerProcessor * a.program.gpu.Properties().Processors
	steps := divideUp(a.program.limits.Pages*backend.PageTokens, plainStep)
	return max(1, min(wave/(singles*a.Cache.Heads*a.plainBlocks(1, splitQueries)), steps, mostSplits))
}

func (a *attention) cacheArgs() cacheArgs {
	args := cacheArgs{pages: a.pages.at(), heads: int32(a.Cache.Heads), headWidth: int32(a.Cache.HeadWidth)}
	for plane, t := range []op.CacheType{a.Cache.Keys, a.Cache.Values} {
		args.headBytes[plane], args.quantized[plane] = int32(headBytes(a.Cache, t)), flag(t == op.CacheQ8)
	}
	return args
}

func (a *attention) store(r *recorder) {
	args := rotateArgs{
		keys: a.keys.args(), values: a.values.floats.at(), rows: a.program.tables.rowsOf(a.out.Value),
		cache: a.cacheArgs(), group: int32(a.pages.group),
	}
	if a.queries.rope != nil {
		args.queries, args.out = a.queries.args(), a.rotated.at()
	}
	r.rotate(&args)
}

func (a *attention) record(r *recorder) {
	if a.values != nil {
		a.store(r)
	}
	tables, heads := &a.program.tables, a.Cache.Heads
	own, counts := tables.of(a.out.Selected), r.shape.of(a.out.Selected)
	args := attendArgs{
		queries: a.rotated.at(), pageTable: tables.at(tables.pages + sizeOf[int32](int(a.pages.group))),
		sinks: a.sinks.at(), cache: a.cacheArgs(),
		splitSums: a.splitSums.at(), splitScores: a.splitScores.at(), out: r.output(a.out, nil),
		scale: a.Scale, group: int32(a.group()), bidirectional: flag(a.Bidirectional),
		window: int32(min(a.Window, mostPages*backend.PageTokens)),
	}
	if counts.runs > 0 {
		args.runs = tables.at(own.runs)
		rows := min(r.rows, runRows)
		if k, ok := a.tensorKernel(); ok {
			launch(r, k, grid{divideUp(rows*a.group(), tensorQueries), heads, counts.runs}, tensorThreads, &args)
		} else {
			launch(r, attendPlain, grid{a.plainBlocks(rows, plainQueries), heads, counts.runs}, plainThreads, &args)
		}
	} else {
		args.out = r.output(a.out, a.next) // join_splits sees every row
	}
	if singles := counts.singles; singles > 0 {
		splits := a.splits(singles)
		args.runs, args.splits = tables.at(own.singles), int32(splits)
		k := attendSplit
		if a.Cache.Keys == op.CacheQ8 || a.Cache.Values == op.CacheQ8 {
			k = attendSplitQ8
		}
		launch(r, k, grid{a.plainBlocks(1, splitQueries) * splits, heads, singles}, plainThreads, &args)
		launch(r, joinSplits, grid{divideUp(a.out.Width, 4*joinThreads), 1, singles}, joinThreads, &args)
	}
}

func (a *attention) tensorKernel() (kernel, bool) {
	switch width := a.Cache.HeadWidth; {
	case a.program.features.tensorCores == 0 || width > 256:
		return 0, false
	case width > 128:
		return attendTensor256, true
	case width > 64:
		return attendTensor128, true
	}
	return attendTensor64, true
}
