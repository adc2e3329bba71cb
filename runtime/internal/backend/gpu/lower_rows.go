package gpu

import "mkbundle/runtime/internal/op"

// The geometry of kernels/cuda/rows.cuh.
const (
	rowThreads = 256
	rowColumns = 4 * rowThreads
)

func (l *lowering) embed(o *op.Op, f *op.Embed) {
	table, out := l.matrix(f.Table), l.define(o.Out)
	slabs := slabsOf(f.Table.Type, f.Table.Cols)
	l.emit(o, func(r *recorder) {
		launch(r, embed, grid{divideUp(slabs, rowThreads), r.rows, 1}, rowThreads, &embedArgs{
			tiles: table.at(), rows: l.tables.at(l.tables.rows), out: out.floats.at(),
			kind: f.Table.Type, slabs: int32(slabs), stride: int32(strideOf(out.Width)),
		})
	})
}

func (l *lowering) norm(o *op.Op, f *op.Norm) {
	in, gain, out := l.read(o.In[0]), l.vector(f.Gain), l.define(o.Out)
	groups := out.Width / len(f.Gain)
	var image *image
	if groups == 1 {
		image = l.wantedImage(out)
	}
	l.emit(o, func(r *recorder) {
		k, blocks := normalize, 1
		if groups > 1 {
			k, blocks = normalizeGroups, divideUp(groups, rowThreads/32)
		} else if r.rows <= fewRows {
			blocks = divideUp(out.Width, rowColumns)
		}
		launch(r, k, grid{blocks, r.rows, 1}, rowThreads, &normalizeArgs{
			in: in.floats.at(), gain: gain.at(), out: r.output(out, image), epsilon: f.Epsilon, group: int32(len(f.Gain)),
		})
	})
}

// combine lowers Add, GLU and Select.
func (l *lowering) combine(o *op.Op, operation operation) {
	first, last, out := l.read(o.In[0]), l.read(o.In[len(o.In)-1]), l.define(o.Out)
	image := l.wantedImage(out)
	l.emit(o, func(r *recorder) {
		args := combineArgs{first: first.floats.at(), second: last.floats.at(), out: r.output(out, image), operation: operation}
		if out.Selected != first.Selected {
			args.sources = l.tables.at(l.tables.selected)
		}
		r.combine(&args)
	})
}

func (r *recorder) combine(args *combineArgs) {
	launch(r, combine, grid{divideUp(int(args.out.width), rowColumns), r.rows, 1}, rowThreads, args)
}

// fill makes an image of v, unless the step that computed v has.
func (r *recorder) fill(v *value, image *image) {
	if !r.filled[image] {
		out := r.output(v, image)
		out.floats = 0
		r.combine(&combineArgs{first: v.floats.at(), out: out, operation: operationCopy})
	}
}
