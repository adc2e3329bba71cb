package model

import (
	"errors"
	"fmt"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// The passes of a program with a drafter. DraftBody takes tokens, and any hidden rows.
// Its first output is for the other two to turn into logits, and its last can be fed back as hidden rows.
const (
	DraftBody = 1 + iota
	DraftLogits
	// DraftCommonLogits is there if Draft.Common is not zero.
	DraftCommonLogits
)

// A Draft describes a drafter, which is a small model, an MTP head or Gemma 4's assistant.
type Draft struct {
	// Hidden, unless zero, is the width of the main pass's second output. With
	// each token, DraftBody is fed that row of the position before.
	Hidden int
	// Cached drafters keep a cache, in the model's own page numbers, and so must see every token. The
	// others read the model's caches: a row stands in the last position's place, with the next one's Position.
	Cached bool
	// Widths are those of DraftBody's outputs.
	Widths []int
	// Vocab is the number of its tokens. The first Common of them are the ones that most text keeps to.
	Vocab, Common int
}

// FedEveryRow reports whether the model's hidden rows are the whole batch's, and not only the selected ones.
func (d *Draft) FedEveryRow() bool { return d != nil && d.Cached && d.Hidden > 0 }

// Tokenizers number their tokens roughly by frequency, and a large output matrix is most of a
// draft's cost. So from largeVocabulary on, a drafter can keep to the first part of the rows.
const largeVocabulary, commonShare = 100_000, 5

// draftLayers lists the architectures that may have an MTP head.
var draftLayers = map[string]func(*builder) layerFunc{
	"deepseek2": deepseek2Layer, "glm4moe": glm4MoELayer,
	"qwen35": qwen35DraftLayer, "qwen35moe": qwen35DraftLayer, "qwen3next": qwen35DraftLayer,
}

func (b *builder) hasHead() bool {
	return b.skipped > 0 && draftLayers[b.model.Architecture] != nil && b.block(b.blocks).has("nextn.eh_proj.weight")
}

// drafter returns the passes of the drafter that the options ask for. One that
// cannot be built leaves an error in the model, and no mark on its program.
func (b *builder) drafter() []*op.Program {
	if !b.Drafts || b.err != nil || b.model.Pooling != NoPooling || b.DraftFile == nil && !b.hasHead() {
		return nil
	}
	file := b.DraftFile
	if file == nil {
		file = b.file
	}
	d, err := b.recordDrafter(file)
	if err != nil {
		b.model.DraftError = err
		return nil
	}
	body, matrix := d.selectOutputs(), d.output.weights
	draft := &Draft{Vocab: matrix.Rows}
	for _, o := range body.Ops {
		if err := o.Validate(); err != nil {
			b.model.DraftError = err
			return nil
		}
		draft.Cached = draft.Cached || o.Stores()
	}
	for _, v := range body.Outputs {
		draft.Widths = append(draft.Widths, v.Width)
	}
	if len(body.Inputs) > 0 {
		draft.Hidden, b.program.Outputs = b.hidden.Width, append(b.program.Outputs, b.hidden)
	}
	passes := []*op.Program{body, logitsPass(matrix)}
	if draft.Vocab >= largeVocabulary {
		draft.Common = draft.Vocab / commonShare &^ 255
		common := matrix.Range(0, draft.Common)
		passes = append(passes, logitsPass(&common))
	}
	b.model.Draft = draft
	return passes
}

// recordDrafter is less strict than a load, since a wrong drafter is only slow.
func (b *builder) recordDrafter(file *gguf.File) (*builder, error) {
	name, _ := file.Metadata.String("general.architecture")
	d := newBuilder(file, name, Options{Keys: b.Keys, Values: b.Values, Context: b.Context})
	d.target, d.listing = b, b.listing
	record := architectures[name]
	switch {
	case name == "gemma4-assistant":
		record = gemma4Assistant
	case file == b.file, name == b.model.Architecture && draftLayers[name] != nil && !d.has("blk.0.attn_norm.weight"):
		record = draftHead
	case record == nil:
		return nil, fmt.Errorf("the architecture %.40q is not supported as a drafter", name)
	}
	if d.readShape(); d.err == nil {
		record(d)
	}
	switch {
	case d.err != nil:
		return nil, d.err
	case d.output.weights == nil || d.model.LearnedPositions:
		return nil, errors.New("it is an encoder, or its positions are learned")
	case d.program.IsRecurrent():
		return nil, errors.New("its recurrent layers cannot take back a guess; such families draft with their own MTP heads")
	}
	return d, nil
}

func logitsPass(weights *op.Matrix) *op.Program {
	x, y := op.Value{Width: weights.Cols, Selected: true}, op.Value{ID: 1, Width: weights.Rows, Selected: true}
	return &op.Program{
		Ops:    []op.Op{{Name: "output", Func: &op.MatMul{Weights: weights}, In: []op.Value{x}, Out: y}},
		Inputs: []op.Value{x}, Outputs: []op.Value{y},
	}
}

// draftHead is multi-token prediction (MTP): one more block over a token's embedding and the hidden row before it.
// Unless it has a table of tokens and an output matrix of its own, it shares the model's.
func draftHead(d *builder) {
	l, table := d.layerAt(d.blocks), d.target.embedding
	if d.output = d.target.output; d.width != table.Cols {
		d.fail("its rows have %d values, and the model's have %d", d.width, table.Cols)
	}
	if l.has("nextn.embed_tokens.weight") {
		table = l.matrix("nextn.embed_tokens.weight", d.width, table.Rows)
	}
	if l.has("nextn.shared_head_head.weight") {
		d.output = l.projection("nextn.shared_head_head", table.Rows, d.width)
	}
	hidden := d.input("hidden", d.width)
	x := l.norm(d.record("token_embd", &op.Embed{Table: table}, d.width), "nextn.enorm")
	x = l.linear(l.concat("nextn.both", 1, x, l.norm(hidden, "nextn.hnorm")), "nextn.eh_proj", d.width)
	x = draftLayers[d.model.Architecture](d)(l, x)
	if d.layer = d.blocks; l.has("nextn.shared_head_norm.weight") {
		x = l.norm(x, "nextn.shared_head_norm")
	} else {
		x = d.norm(x, "output_norm")
	}
	d.program.Outputs = []op.Value{x}
}
