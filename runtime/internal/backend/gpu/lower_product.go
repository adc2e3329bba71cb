package gpu

import (
	"math"
	"math/bits"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// The geometry of kernels/cuda/multiply_vectors.cuh.
const (
	mostVectors = 8
	// operandPairs is how many pairs a gated block needs to fill an operand.
	operandPairs = 4
)

// A product is up to three matrices times one input, in one launch. Either each
// has an output, or two are gated into one, or one has a residual added.
type product struct {
	program    *program
	in         *value
	operand    *operand
	factors    []factor
	gated      bool
	activation op.Activation
	next       *operand // of a gated product's output
	residual   *value
}

type factor struct {
	kind                quant.Type
	tiles, bias, scales *buffer
	out                 *value
}

func (l *lowering) factor(s stack, bias, scales []float32, out *value) factor {
	return factor{s.matrix.Type, l.tiles(s), l.constantRows(bias, s.rows), l.vector(scales), out}
}

func (l *lowering) product(o *op.Op) {
	p := &product{program: l.program, in: l.read(o.In[0])}
	p.operand = l.operand(p.in, o.Weights().Type)
	take := func(matmul *op.Op, out *value) {
		f := matmul.Func.(*op.MatMul)
		p.factors = append(p.factors, l.factor(whole(f.Weights), f.Bias, nil, out))
		l.done[matmul] = true
	}
	if glu, gate, up := l.gatedPair(o); glu != nil {
		out := l.define(glu.Out)
		take(gate, out)
		take(up, out)
		p.gated, p.next, l.done[glu] = true, l.wantedOperand(out), true
		p.activation = glu.Func.(*op.GLU).Activation
	} else if add, residual := l.residualOf(o); add != nil {
		take(o, l.define(add.Out))
		p.residual, l.done[add] = l.read(residual), true
	} else {
		take(o, l.define(o.Out))
		width := o.Out.Width
		for _, other := range l.readers[p.in.ID] {
			_, multiplies := other.Func.(*op.MatMul)
			if multiplies && !l.done[other] && len(p.factors) < len(productArgs{}.matrices) &&
				l.canShareLaunch(o.Weights().Type, other.Weights().Type) && width+other.Out.Width < mostWidth/2 {
				take(other, l.define(other.Out))
				width += other.Out.Width
			}
		}
	}
	p.reserveSplits()
	l.emit(o, p.record)
	for _, f := range p.factors {
		l.segment.steps[len(l.segment.steps)-1].weights += f.tiles.bytes
	}
}

func (d *device) canShareLaunch(a, b quant.Type) bool {
	return a == b || !d.traits.Specialized && operandType(a) == operandType(b)
}

// gatedPair finds a GLU of o and of another product with the same input and type.
func (l *lowering) gatedPair(o *op.Op) (glu, gate, up *op.Op) {
	glu = onlyReader[*op.GLU](l, o.Out)
	if glu == nil || glu.In[0].Width != glu.In[1].Width || o.Out.Width > mostWidth/2 {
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

// A dealing gives each of some blocks up to that many tokens: in order, or as a
// table of shares says.
type dealing struct {
	blocks, tokens int
	shares         address
}

func (p *product) deal(rows int) dealing {
	tokens := min(rows, mostVectors)
	if chosen := p.program.chosen; rows > fewRows || rows == fewRows && chosen.is(sixteenRows, "panel") {
		tokens = chosen.panelFor(rows)
	}
	return dealing{blocks: divideUp(rows, tokens), tokens: tokens}
}

func (p *product) slabs() int { return slabsOf(p.operand.kind, p.in.Width) }

// bytesOf returns the size of that many of its weights.
func (p *product) bytesOf(weights int) int {
	kind := p.factors[0].kind
	return weights / kind.BlockValues() * kind.BlockBytes()
}

func (p *product) record(r *recorder) { p.launch(r, p.deal(r.rows)) }

func (p *product) launch(r *recorder, d dealing) {
	r.fill(p.in, p.operand)
	args := productArgs{
		in: r.operand(p.operand), shares: d.shares, slabs: int32(p.slabs()),
		gated: flag(p.gated), activation: int32(p.activation),
	}
	if p.operand.refined {
		args.in.kind = refinedBytes
	}
	if p.residual != nil {
		args.residual = p.residual.floats.at()
	}
	if d.tokens >= narrowPanel {
		p.launchPanels(r, d, &args)
		return
	}
	pairs, threads := p.vectorGeometry(d.blocks, p.slabs(), r.processors)
	args.pairs = int32(pairs)
	weights := 2 * tileRows * pairs * p.in.Width
	r.next = cost{scalar: weights * d.tokens, bytes: p.bytesOf(weights)}
	k := multiplyVectors1 + kernel(bits.TrailingZeros(uint(d.tokens)))
	launch(r, k, grid{d.blocks, p.dealPairs(r, &args, pairs, p.next), 1}, threads, &args)
}

// blocksOf returns how many blocks of that many pairs factor i takes.
func (p *product) blocksOf(i, pairs int) int {
	rows := p.factors[i].out.Width
	if !p.gated {
		return divideUp(rows, 2*tileRows*pairs)
	}
	if i == 0 {
		return divideUp(rows, tileRows*pairs)
	}
	return 0 // the gate's blocks read it
}

func (p *product) blocks(pairs int) (n int) {
	for i := range p.factors {
		n += p.blocksOf(i, pairs)
	}
	return n
}

// dealPairs gives each matrix its blocks, and returns how many there are.
func (p *product) dealPairs(r *recorder, args *productArgs, pairs int, next *operand) (blocks int) {
	for i := range args.matrices {
		m := &args.matrices[i]
		m.firstBlock = math.MaxInt32
		if i >= len(p.factors) {
			continue
		}
		f := p.factors[i]
		m.tiles, m.bias, m.scales = f.tiles.at(), f.bias.at(), f.scales.at()
		m.out, m.kind = r.output(f.out, next), f.kind
		if n := p.blocksOf(i, pairs); n > 0 {
			m.firstBlock = int32(blocks)
			blocks += n
		}
	}
	return blocks
}

// vectorGeometry aims for all blocks to be resident at once, with as many threads
// as then fit: a second, thin wave of blocks could not keep the memory busy.
func (p *product) vectorGeometry(copies, slabs, processors int) (pairs, threads int) {
	const small, large, threadsPerProcessor = 128, 256, 512
	blocks := func() int { return copies * p.blocks(pairs) }
	slabsPerThread := func(threads int) int { return slabs * pairs * tileRows / threads }
	pairs = 1
	if p.next != nil {
		pairs = operandPairs
	}
	// With waves to spare, longer blocks spend less of their time starting and summing.
	for pairs < operandPairs && slabsPerThread(small) < 16 && blocks()*small >= 8*processors*threadsPerProcessor {
		pairs *= 2
	}
	if blocks()*large <= processors*threadsPerProcessor && slabsPerThread(large) > 0 {
		return pairs, large
	}
	return pairs, small
}
