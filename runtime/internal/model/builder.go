package model

import (
	"fmt"
	"iter"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// A builder records ops. It keeps its first error and then goes on harmlessly,
// so that an architecture reads as mathematics, with no error handling.
type builder struct {
	scope // outside any layer
	file  *gguf.File
	Options
	model                  Model
	width, blocks, skipped int // skipped counts the draft blocks after the others
	epsilon                float32
	blockPrefix            string

	// unused holds the tensors that nothing has asked for yet, and asked the keys that something has.
	unused    map[string]*gguf.Tensor
	asked     map[string]bool
	listing   *listing // nil when a real file is read
	embedding *op.Matrix
	// hidden is the last rows before the output matrix, and output that matrix.
	hidden op.Value
	output projection
	// lastAttention is that of the last sliding layer, and under false, the last full one. Gemma 4's assistant reads their caches.
	lastAttention map[bool]*op.Attention
	// target, unless nil, is the model that this one drafts for.
	target  *builder
	program op.Program
	names   []string // of each value
	err     error
}

// A scope records ops and finds tensors under one prefix, such as "blk.3.".
type scope struct {
	b      *builder
	prefix string
	layer  int
	// The shape of the layer's attention, which an architecture may change. A layer without has no keyHeads.
	heads, keyHeads, headWidth, window int
}

func newBuilder(f *gguf.File, architecture string, o Options) *builder {
	b := &builder{file: f, Options: o, unused: make(map[string]*gguf.Tensor, len(f.Tensors)), asked: make(map[string]bool)}
	b.scope, b.blockPrefix = scope{b: b, layer: -1}, "blk."
	b.model.Architecture = architecture
	for i := range f.Tensors {
		b.unused[f.Tensors[i].Name] = &f.Tensors[i]
	}
	return b
}

func (b *builder) readShape() {
	b.model.TrainedContext = b.size("context_length", required)
	b.width = b.size("embedding_length", required)
	b.skipped = b.count("nextn_predict_layers")
	if b.blocks = b.size("block_count", required) - b.skipped; b.blocks <= 0 && b.target == nil {
		b.fail("the file holds only draft (nextn) layers; use the main model")
	}
	b.headWidth = b.headSize("", b.width/b.size("attention.head_count", required))
	epsilon := "attention.layer_norm_rms_epsilon"
	if !b.states(epsilon) && b.states("attention.layer_norm_epsilon") {
		epsilon = "attention.layer_norm_epsilon"
	}
	b.epsilon = float32(b.number(epsilon, required))
}

// headSize reads the width of an attention head from the keys with that suffix.
func (b *builder) headSize(suffix string, fallback int) int {
	width := b.size("attention.key_length"+suffix, fallback)
	if width > op.MaxHeadWidth {
		b.fail("attention heads are %d wide; the limit is %d", width, op.MaxHeadWidth)
		return op.MaxHeadWidth
	}
	// Latent attention reads the widths of its own.
	if n := b.size("attention.value_length"+suffix, width); n != width && !b.states("attention.kv_lora_rank") {
		b.fail("values of %d with keys of %d are not supported", n, width)
	}
	return width
}

func (b *builder) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

func (b *builder) block(layer int) scope {
	return scope{b: b, prefix: fmt.Sprintf("%s%d.", b.blockPrefix, layer), layer: layer, headWidth: b.headWidth}
}

// layerAt returns the scope of a block, with the shape of its attention.
func (b *builder) layerAt(index int) scope {
	l := b.block(index)
	l.heads = l.size("attention.head_count", required)
	if l.keyHeads = l.heads; b.states("attention.head_count_kv") {
		l.keyHeads = l.count("attention.head_count_kv")
	}
	if l.keyHeads > 0 && l.heads%l.keyHeads != 0 {
		b.fail("%d attention heads cannot share %d key heads evenly", l.heads, l.keyHeads)
	}
	return l
}

// layers yields the scope of each repeating block.
func (b *builder) layers() iter.Seq[scope] {
	return func(yield func(scope) bool) {
		for i := 0; i < b.blocks && b.err == nil; i++ {
			if !yield(b.layerAt(i)) {
				return
			}
		}
		b.layer = b.blocks
	}
}

// finish checks that the architecture has accounted for all of the file.
func (b *builder) finish() (*op.Program, error) {
	b.refuseFeatures()
	for _, t := range b.file.Tensors {
		if b.unused[t.Name] != nil && !b.isIgnorable(t.Name) {
			b.fail("tensor %q is no part of the %s architecture, and ignoring it could change the answers", t.Name, b.model.Architecture)
		}
	}
	if b.err != nil {
		return nil, b.err
	}
	b.program.Layers = b.blocks
	program := b.selectOutputs()
	return program, program.Validate()
}

// isIgnorable holds for draft blocks, and for the hints of kernels that round their inputs to floats of 4 or 8 bits.
func (b *builder) isIgnorable(tensor string) bool {
	var layer int
	_, err := fmt.Sscanf(tensor, "blk.%d.", &layer)
	return err == nil && layer >= b.blocks && layer < b.blocks+b.skipped || strings.HasSuffix(tensor, ".input_scale")
}

func (s scope) value(name string, width int) op.Value {
	s.b.names = append(s.b.names, s.prefix+name)
	return op.Value{ID: len(s.b.names) - 1, Width: width}
}

// input declares rows that are fed to the program.
func (s scope) input(name string, width int) op.Value {
	v := s.value(name, width)
	s.b.program.Inputs = append(s.b.program.Inputs, v)
	return v
}

func (s scope) record(name string, f op.Func, width int, in ...op.Value) op.Value {
	p, out := &s.b.program, s.value(name, width)
	p.Ops = append(p.Ops, op.Op{Name: s.prefix + name, Layer: s.layer, Func: f, In: in, Out: out})
	return out
}

// after records an op that keeps the width of x, and is named after the op that defines x.
func (s scope) after(x op.Value, suffix string, f op.Func, in ...op.Value) op.Value {
	return s.record(strings.TrimPrefix(s.b.names[x.ID], s.prefix)+"."+suffix, f, x.Width, in...)
}
