package gpu

import (
	"math"
	"math/bits"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// The geometry of multiply_vectors.cuh and panels.cuh in kernels/cuda.
const (
	mostVectors  = 8
	panel        = 128
	panelThreads = 256
	panelPairs   = panel / (2 * tileRows)
	// imagePairs is how many pairs a gated block needs to fill an image.
	imagePairs = 4
)

// A product is up to three matrices times one input, in one launch. Either each
// has an output, or two are gated into one, or one has a residual added.
type product struct {
	in       *value
	image    *image
	factors  []factor
	gated    bool
	next     *image // of a gated product's output
	residual *value
}

type factor struct {
	matrix      *op.Matrix
	tiles, bias *buffer
	out         *value
}

func (l *lowering) product(o *op.Op) {
	p := &product{in: l.read(o.In[0])}
	p.image = l.image(p.in, o.Weights().Type)
	take := func(matmul *op.Op, out *value) {
		f := matmul.Func.(*op.MatMul)
		p.factors = append(p.factors, factor{f.Weights, l.matrix(f.Weights), l.vector(f.Bias), out})
		l.done[matmul] = true
	}
	if glu, gate, up := l.gatedPair(o); glu != nil {
		out := l.define(glu.Out)
		take(gate, out)
		take(up, out)
		p.gated, p.next, l.done[glu] = true, l.wantedImage(out), true
	} else if add, residual := l.residualOf(o); add != nil {
		take(o, l.define(add.Out))
		p.residual, l.done[add] = l.read(residual), true
	} else {
		take(o, l.define(o.Out))
		width := o.Out.Width
		for _, other := range l.readers[p.in.ID] {
			_, multiplies := other.Func.(*op.MatMul)
			if multiplies && !l.done[other] && len(p.factors) < len(productArgs{}.matrices) &&
				imageType(other.Weights().Type) == p.image.kind && width+other.Out.Width < mostWidth/2 {
				take(other, l.define(other.Out))
				width += other.Out.Width
			}
		}
	}
	l.emit(o, p.record)
	for _, f := range p.factors {
		l.segment.steps[len(l.segment.steps)-1].weights += f.tiles.bytes
	}
}

// gatedPair finds a GLU of o and of another product with the same input and type.
func (l *lowering) gatedPair(o *op.Op) (glu, gate, up *op.Op) {
	glu = onlyReader[*op.GLU](l, o.Out)
	if glu == nil || o.Out.Width > mostWidth/2 {
		return nil, nil, nil
	}
	for _, other := range l.readers[o.In[0].ID] {
		if _, multiplies := other.Func.(*op.MatMul); !multiplies || other == o || l.done[other] ||
			onlyReader[*op.GLU](l, other.Out) != glu || other.Weights().Type != o.Weights().Type {
			continue
		}
		if glu.In[0] == o.Out {
			return glu, o, other
		}
		return glu, other, o
	}
	return nil, nil, nil
}

// residualOf finds an Add of o and of a value that is already computed.
func (l *lowering) residualOf(o *op.Op) (add *op.Op, residual op.Value) {
	if add = onlyReader[*op.Add](l, o.Out); add != nil {
		for _, v := range add.In {
			if l.values[v.ID] != nil {
				return add, v
			}
		}
	}
	return nil, op.Value{}
}

func (p *product) record(r *recorder) {
	r.fill(p.in, p.image)
	weights := p.factors[0].matrix
	args := productArgs{in: r.image(p.image), slabs: int32(slabsOf(weights.Type, weights.Cols)), gated: flag(p.gated)}
	if p.residual != nil {
		args.residual = p.residual.floats.at()
	}
	if r.rows > fewRows {
		k := multiplyPlain
		if r.features.tensorTypes.has(weights.Type) {
			k = multiplyTensor
		}
		launch(r, k, grid{divideUp(r.rows, panel), p.deal(r, &args, panelPairs, nil), 1}, panelThreads, &args)
		return
	}
	tokens := min(r.rows, mostVectors)
	pairs, threads := p.vectorGeometry(r.rows/tokens, weights.Type, r.gpu.Properties().Processors)
	args.pairs = int32(pairs)
	k := multiplyVectors1 + kernel(bits.TrailingZeros(uint(tokens)))
	launch(r, k, grid{r.rows / tokens, p.deal(r, &args, pairs, p.next), 1}, threads, &args)
}

// blocksOf returns how many blocks of that many pairs factor i takes.
func (p *product) blocksOf(i, pairs int) int {
	if !p.gated {
		return divideUp(p.factors[i].matrix.Rows, 2*tileRows*pairs)
	}
	if i == 0 {
		return divideUp(p.factors[0].matrix.Rows, tileRows*pairs)
	}
	return 0 // the gate's blocks read it
}

// deal gives each matrix its blocks, and returns how many there are.
func (p *product) deal(r *recorder, args *productArgs, pairs int, next *image) (blocks int) {
	for i := range args.matrices {
		m := &args.matrices[i]
		m.firstBlock = math.MaxInt32
		if i >= len(p.factors) {
			continue
		}
		f := p.factors[i]
		m.tiles, m.bias, m.out, m.kind = f.tiles.at(), f.bias.at(), r.output(f.out, next), f.matrix.Type
		if n := p.blocksOf(i, pairs); n > 0 {
			m.firstBlock = int32(blocks)
			blocks += n
		}
	}
	return blocks
}

// vectorGeometry aims for all blocks to be resident at once, with as many threads
// as then fit: a second, thin wave of blocks could not keep the memory busy.
func (p *product) vectorGeometry(copies int, t quant.Type, processors int) (pairs, threads int) {
	const small, large, threadsPerProcessor = 128, 256, 512
	blocks := func() (n int) {
		for i := range p.factors {
			n += copies * p.blocksOf(i, pairs)
		}
		return n
	}
	slabs := slabsOf(t, p.factors[0].matrix.Cols)
	slabsPerThread := func(threads int) int { return slabs * pairs * tileRows / threads }
	pairs = 1
	if p.next != nil {
		pairs = imagePairs
	}
	// With waves to spare, longer blocks spend less of their time starting and summing.
	for pairs < imagePairs && slabsPerThread(small) < 16 && blocks()*small >= 8*processors*threadsPerProcessor {
		pairs *= 2
	}
	if blocks()*large <= processors*threadsPerProcessor && slabsPerThread(large) > 0 {
		return pairs, large
	}
	return pairs, small
}
