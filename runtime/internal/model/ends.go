package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// embed starts the program with the rows of its tokens and pictures.
func (b *builder) embed() op.Value { return b.withPictures(b.embedTokens()) }

// scaledEmbed is Gemma's embed, which multiplies a token's row by √width, and leaves a picture's alone.
func (b *builder) scaledEmbed() op.Value {
	return b.withPictures(b.scale(b.embedTokens(), float32(math.Sqrt(float64(b.width)))))
}

func (b *builder) embedTokens() op.Value {
	b.embedding = b.matrix("token_embd.weight", b.width, anySize)
	b.model.Vocab = b.embedding.Rows
	return b.record("token_embd", &op.Embed{Table: b.embedding}, b.width)
}

// lookUp takes rows from another table.
func (b *builder) lookUp(name string, by op.Index, rows, width int) op.Value {
	return b.record(name, &op.Embed{Table: b.matrix(name+".weight", width, rows), By: by}, width)
}

// withPositions adds a learned row for each position, of which there are only so many.
func (b *builder) withPositions(x op.Value) op.Value {
	b.model.LearnedPositions = true
	return b.add(x, b.lookUp("position_embd", op.ByPosition, b.model.TrainedContext, b.width))
}

// A layerFunc records one block, for architectures whose draft heads have such a block too.
type layerFunc func(l scope, x op.Value) op.Value

// stack is a whole decoder of one kind of block.
func (b *builder) stack(layer layerFunc) {
	x := b.embed()
	for l := range b.layers() {
		x = layer(l, x)
	}
	b.logits(x)
}

// logits ends the program of a decoder. A model without an output matrix ties it to the table of tokens.
func (b *builder) logits(x op.Value) { b.head(b.norm(x, "output_norm"), 1) }

// head is logits after the last norm, with a factor on the logits.
func (b *builder) head(x op.Value, factor float64) {
	limit := float32(b.optionalNumber("final_logit_softcapping"))
	switch pooling := b.pooling(NoPooling); {
	case pooling == RankPooling:
		b.ignore("output")
		b.result(b.yesOrNo(x), RankPooling)
		return
	case pooling != NoPooling || b.Embedding:
		b.ignore("output")
		b.result(x, b.pooling(LastPooling))
		return
	case b.has("output.weight"):
		b.output = b.projection("output", b.model.Vocab, x.Width)
	default:
		b.output = projection{name: "output", weights: b.embedding, scale: 1}
	}
	if b.hidden = b.scaled(x, factor); b.target != nil {
		b.program.Outputs = []op.Value{b.hidden} // A drafter's logits are passes of their own.
		return
	}
	x = b.project(b.hidden, b.output)
	if limit != 0 {
		x = b.after(x, "cap", &op.Activate{Activation: op.Tanh, Cap: limit}, x)
	}
	b.result(x, NoPooling)
}

// yesOrNo is the score of a decoder that reranks: the logit of "yes" over "no".
func (b *builder) yesOrNo(x op.Value) op.Value {
	if !b.has("cls.output.weight") {
		b.fail("this reranker was converted without its classifier (cls.output.weight); pack it from its safetensors")
	}
	yes, no := b.pair(x, "cls.output", part{"cls.yes", 1}, part{"cls.no", 1})
	return b.add(yes, b.scale(no, -1))
}

// pooling returns the pooling that the file names.
func (b *builder) pooling(fallback Pooling) Pooling {
	p := Pooling(b.count("pooling_type"))
	if p > RankPooling {
		b.fail("the pooling type %d is not supported", p)
	}
	if p == NoPooling {
		return fallback
	}
	return p
}

// result ends the program. sentence-transformers' dense layers follow the pooling, but
// are linear, and so may as well come before it.
func (b *builder) result(x op.Value, p Pooling) {
	for _, name := range []string{"dense_2", "dense_3"} {
		if p != NoPooling && b.has(name+".weight") {
			x = b.linear(x, name, anySize)
		}
	}
	b.program.Outputs, b.model.Width, b.model.Pooling = []op.Value{x}, x.Width, p
}
