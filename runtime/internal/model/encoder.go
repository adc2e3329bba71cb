package model

import (
	"cmp"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// An encoder is the builder of a projector. It records the tower, and after merge the head.
type encoder struct {
	*builder
	Projector
	maxTokens int // or zero
	side      int // of the square that the tower was trained on, in pixels
	cache     *op.Cache
}

func newEncoder(f *gguf.File, kind string, o ProjectorOptions) *encoder {
	b := newBuilder(f, "clip.vision", Options{})
	e := &encoder{builder: b, Projector: Projector{Kind: kind}, maxTokens: o.MaxTokens}
	// What comes before the first block would stay on the host, and a patch's embedding is a large product.
	b.blockPrefix, b.layer = "v.blk.", 0
	b.width, b.blocks = b.size("embedding_length", required), b.count("block_count")
	b.epsilon = float32(b.number("attention.layer_norm_epsilon", required))
	if b.blocks > 0 {
		heads := b.size("attention.head_count", required)
		b.headWidth = b.headSize("", max(1, b.width/heads))
		e.cache = &op.Cache{Name: "v.kv", Heads: heads, HeadWidth: b.headWidth, Transient: true}
	}
	e.side, e.patch, e.merges = e.pixels("image_size", required), e.pixels("patch_size", required), 1
	e.mean, e.deviation = e.color("image_mean"), e.color("image_std")
	if slices.Contains(e.deviation[:], 0) {
		b.fail("the metadata key %s has a zero", b.key("image_std"))
	}
	return e
}

func (e *encoder) pixels(name string, fallback int) int {
	n := e.size(name, fallback)
	if n > maxSide {
		e.fail("the metadata key %s is %d; the limit is %d", e.key(name), n, maxSide)
		return 1
	}
	return n
}

func (e *encoder) color(name string) [3]float32 {
	values, _ := e.file.Metadata.Floats(e.key(name))
	if len(values) != 3 {
		e.fail("the metadata key %s is not three numbers", e.key(name))
		return [3]float32{1, 1, 1}
	}
	return [3]float32(values)
}

// square says that every view is the square that the tower was trained on, and returns its rows after merging.
func (e *encoder) square() int {
	grid := e.side / e.patch
	if grid == 0 || grid%e.merges != 0 {
		e.fail("a side of %d patches is not whole blocks of %d", grid, e.merges)
	}
	e.Tower.Rows = grid * grid
	return grid * grid / (e.merges * e.merges)
}

// budget says that views have any shape, and returns the most rows that one has after merging.
func (e *encoder) budget(usual, most int) int {
	tokens := max(1, min(cmp.Or(e.maxTokens, usual), most, maxPatches/(e.merges*e.merges)))
	e.Tower.Rows = tokens * e.merges * e.merges
	return tokens
}

// patches starts the tower with the pixels of each patch, one channel after another.
func (e *encoder) patches() op.Value { return e.input("v.patches", 3*e.patch*e.patch) }

// embedPatches is a convolution whose stride is its size, and so a product.
func (e *encoder) embedPatches(x op.Value, weights string, bias []float32) op.Value {
	m := e.matrix(weights, e.patch, e.patch, 3, e.width)
	m.Rows, m.Cols = e.width, x.Width
	return e.record("v.patch_embd", &op.MatMul{Weights: m, Bias: bias}, m.Rows, x)
}

// attendAll lets every patch see every other. The layers take turns with one cache.
func (e *encoder) attendAll(l scope, scale float64, q, k, v op.Value) op.Value {
	return l.attendBy(&op.Attention{Cache: e.cache, Heads: l.heads, Scale: float32(scale), Bidirectional: true}, q, k, v)
}

// overGrid makes a RoPE turn its first n pairs by one of a patch's coordinates, and the next n by the other.
func overGrid(rope *op.Rope, n int, first, second op.Index) *op.Rope {
	rope.Axes = slices.Concat(slices.Repeat([]op.Index{first}, n), slices.Repeat([]op.Index{second}, n))
	return rope
}

// vitBlock is a layer of CLIP and SigLIP. rope may be nil.
func (e *encoder) vitBlock(l scope, x op.Value, rope *op.Rope) op.Value {
	q, k, v := l.qkv(l.layerNorm(x, "ln1"))
	if rope != nil {
		q, k = l.rotate(q, rope), l.rotate(k, rope)
	}
	x = l.add(x, l.linear(e.attendAll(l, inverseRoot(l.headWidth), q, k, v), "attn_out", x.Width))

	up, down, hidden := "ffn_up", "ffn_down", l.size("feed_forward_length", required)
	if t := e.unused[l.prefix+"ffn_up.weight"]; t != nil && hidden != x.Width && slices.Equal(t.Shape, []int{hidden, x.Width}) {
		up, down = down, up // as older files name them
	}
	h := l.linear(l.layerNorm(x, "ln2"), up, hidden)
	activation := e.activation()
	return l.add(x, l.linear(l.after(h, "activate", &activation, h), down, x.Width))
}

// activation is that of the tower's feed-forward blocks. Where the file names none, it is CLIP's quick GELU.
func (e *encoder) activation() op.Activate {
	switch m := e.file.Metadata; {
	case m["clip.use_gelu"] == true:
		return op.Activate{Activation: op.GELU}
	case m["clip.use_silu"] == true:
		return op.Activate{Activation: op.SiLU}
	}
	return op.Activate{Activation: op.SiLU, Cap: 1 / 1.702}
}

// siglip is the whole tower of that name, which takes squares.
func (e *encoder) siglip() op.Value {
	e.numbered = true
	x := e.embedPatches(e.patches(), "v.patch_embd.weight", e.floats("v.patch_embd.bias", e.width))
	x = e.add(x, e.lookUp("v.position_embd", op.ByPosition, e.Tower.Rows, x.Width))
	for l := range e.layers() {
		x = e.vitBlock(l, x, nil)
	}
	return e.layerNorm(x, "v.post_ln")
}

// mlp is two products with GELU between them.
func (e *encoder) mlp(x op.Value, first, second string) op.Value {
	return e.linear(e.activate(e.linear(x, first, anySize), op.ExactGELU), second, anySize)
}

// merge ends the tower with some values, and starts the head with each block of their rows as one.
func (e *encoder) merge(how merging, values ...op.Value) (merged []op.Value) {
	e.merging, e.Tower.Program = how, e.endProgram(values)
	e.program, e.names, e.layer = op.Program{}, nil, 0
	e.Head.Rows = e.Tower.Rows / (e.merges * e.merges)
	for _, v := range values {
		if how != averaged {
			v.Width *= e.merges * e.merges
		}
		merged = append(merged, e.input("mm.merged", v.Width))
	}
	return merged
}

// results ends the projector with the rows for the decoder, and any for its first layers.
func (e *encoder) results(values ...op.Value) {
	e.rowWidth, e.deepstack = values[0].Width, len(values)-1
	if slices.ContainsFunc(values, func(v op.Value) bool { return v.Width != values[0].Width }) {
		e.fail("the projector's results differ in width")
	}
	if e.Tower.Program == nil {
		e.Tower.Program = e.endProgram(values)
	} else {
		e.Head.Program = e.endProgram(values)
	}
}

func (e *encoder) endProgram(outputs []op.Value) *op.Program {
	p := e.program
	p.Outputs, p.Layers = outputs, e.layer
	for _, o := range p.Ops {
		if f, ok := o.Func.(*op.MatMul); ok {
			f.Prefill = true
		}
	}
	return &p
}

// finish checks that the projector has accounted for all of the file but its encoder of sound.
func (e *encoder) finish() (*Projector, error) {
	for _, t := range e.file.Tensors {
		if e.unused[t.Name] != nil && !strings.HasPrefix(t.Name, "a.") && !strings.HasPrefix(t.Name, "mm.a.") {
			e.fail("tensor %q is no part of a %s projector, and ignoring it could change the answers", t.Name, e.Kind)
		}
	}
	if e.Tower.Rows > maxPatches {
		e.fail("a view has %d patches; the limit is %d", e.Tower.Rows, maxPatches)
	}
	if e.err != nil {
		return nil, e.err
	}
	for _, pass := range e.Passes() {
		if err := pass.Program.Validate(); err != nil {
			return nil, err
		}
	}
	return &e.Projector, nil
}
