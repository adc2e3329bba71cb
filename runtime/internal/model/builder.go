package model

import (
	"fmt"
	"iter"
	"math"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// A builder records ops. It keeps its first error and then goes on harmlessly,
// so that an architecture reads as mathematics, with no error handling.
type builder struct {
	scope        // outside any layer
	file         *gguf.File
	architecture string
	shape        shape
	// unused holds the tensors that nothing has asked for yet.
	unused    map[string]*gguf.Tensor
	embedding *op.Matrix
	program   op.Program
	err       error
}

// A scope records ops and finds tensors under one prefix, such as "blk.3.".
type scope struct {
	b      *builder
	prefix string
	layer  int
}

func newBuilder(f *gguf.File, architecture string) *builder {
	b := &builder{file: f, architecture: architecture, unused: make(map[string]*gguf.Tensor, len(f.Tensors))}
	b.scope = scope{b: b, layer: -1}
	for i := range f.Tensors {
		b.unused[f.Tensors[i].Name] = &f.Tensors[i]
	}
	b.readShape()
	return b
}

func (b *builder) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// layers yields the scope of each repeating block.
func (b *builder) layers() iter.Seq[scope] {
	return func(yield func(scope) bool) {
		for i := 0; i < b.shape.layers && b.err == nil; i++ {
			if !yield(scope{b: b, prefix: fmt.Sprintf("blk.%d.", i), layer: i}) {
				return
			}
		}
		b.layer = b.shape.layers
	}
}

// embed starts the program with the rows of an embedding table.
func (b *builder) embed(name string) op.Value {
	b.embedding = b.matrix(name+".weight", anySize, b.shape.width)
	return b.record(name, &op.Embed{Table: b.embedding}, b.shape.width)
}

// logits ends the program. A model without an output matrix ties it to the embedding table.
func (b *builder) logits(x op.Value) {
	x = b.norm(x, "output_norm")
	if b.has("output.weight") {
		b.program.Logits = b.linear(x, "output", b.embedding.Rows)
		return
	}
	b.program.Logits = b.record("output", &op.MatMul{Weights: b.embedding}, b.embedding.Rows, x)
}

func (b *builder) finish() (*op.Program, error) {
	for _, t := range b.file.Tensors {
		if b.unused[t.Name] != nil {
			b.fail("tensor %q is no part of the %s architecture, and ignoring it could change the answers", t.Name, b.architecture)
		}
	}
	if b.err != nil {
		return nil, b.err
	}
	b.program.Layers = b.shape.layers
	program := selectOutputs(&b.program)
	return program, program.Validate()
}

func (s scope) record(name string, f op.Func, width int, in ...op.Value) op.Value {
	p := &s.b.program
	out := op.Value{ID: len(p.Ops), Width: width}
	p.Ops = append(p.Ops, op.Op{Name: s.prefix + name, Layer: s.layer, Func: f, In: in, Out: out})
	return out
}

// nameOf returns the name, within this scope, of the op that defines x.
func (s scope) nameOf(x op.Value) string {
	return strings.TrimPrefix(s.b.program.Ops[x.ID].Name, s.prefix)
}

func (s scope) norm(x op.Value, name string) op.Value {
	return s.record(name, &op.Norm{Gain: s.vector(name+".weight", x.Width), Epsilon: s.b.shape.epsilon}, x.Width, x)
}

// linear multiplies by a matrix, and adds its bias if the file has one.
func (s scope) linear(x op.Value, name string, width int) op.Value {
	f := &op.MatMul{Weights: s.matrix(name+".weight", width, x.Width)}
	if s.has(name + ".bias") {
		f.Bias = s.vector(name+".bias", width)
	}
	return s.record(name, f, width, x)
}

// add joins a branch to the residual stream x.
func (s scope) add(x, branch op.Value) op.Value {
	return s.record(s.nameOf(branch)+".add", &op.Add{}, x.Width, x, branch)
}

func (s scope) rotate(x op.Value, rope *op.Rope) op.Value {
	return s.record(s.nameOf(x)+".rope", rope, x.Width, x)
}

// attend is causal attention over a cache of this layer's own.
func (s scope) attend(q, k, v op.Value) op.Value {
	shape := &s.b.shape
	return s.record("attn", &op.Attention{
		Cache: &op.Cache{Name: s.prefix + "kv", Heads: shape.keyHeads, HeadWidth: shape.headWidth},
		Heads: shape.heads,
		Scale: float32(s.b.number("attention.scale", 1/math.Sqrt(float64(shape.headWidth)))),
	}, q.Width, q, k, v)
}

// feedForward is the gated block: down(silu(gate(x)) * up(x)).
func (s scope) feedForward(x op.Value) op.Value {
	hidden := s.b.shape.hidden
	gate, up := s.linear(x, "ffn_gate", hidden), s.linear(x, "ffn_up", hidden)
	return s.linear(s.record("ffn_glu", &op.GLU{}, hidden, gate, up), "ffn_down", x.Width)
}
