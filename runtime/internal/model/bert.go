package model

import (
	"slices"

	"mkbundle/runtime/internal/op"
)

// bert is the encoder of most embedding models, and with a classifier, of rerankers.
// RoBERTa and XLM-R differ only in their tokenizers.
func bert(b *builder) { bertBiased(b, nil) }

// bertBiased is bert with an op.Attention's DistanceBias, unless that is nil.
func bertBiased(b *builder, distanceBias []float32) {
	b.model.Bidirectional = true
	x := b.withPositions(bertEmbed(b))
	x = b.layerNorm(x, "token_embd_norm")
	for l := range b.layers() {
		attention := l.attention()
		attention.DistanceBias = distanceBias
		q, k, v := l.qkv(x)
		a := l.attendBy(attention, q, k, v)
		x = l.layerNorm(l.add(x, l.linear(a, "attn_output", x.Width)), "attn_output_norm")
		h := l.activate(l.linear(x, "ffn_up", l.size("feed_forward_length", required)), op.ExactGELU)
		x = l.layerNorm(l.add(x, l.linear(h, "ffn_down", x.Width)), "layer_output_norm")
	}
	pooling := MeanPooling
	if b.has("cls.output.weight") {
		pooling = RankPooling
	}
	if pooling = b.pooling(pooling); pooling == RankPooling {
		x = bertClassify(b, x)
	}
	// An embedding bears more error than a score does.
	for _, o := range b.program.Ops {
		if f, ok := o.Func.(*op.MatMul); ok {
			f.Coarse = pooling != RankPooling
		}
	}
	b.ignore("cls", "cls.output")
	b.result(x, pooling)
}

// bertEmbed adds to each token the type of its text.
func bertEmbed(b *builder) op.Value {
	x := b.embed()
	if !b.has("token_types.weight") {
		return x
	}
	types := b.matrix("token_types.weight", b.width, anySize)
	if types.Rows == 1 {
		// RoBERTa has one type for both texts of a pair.
		types.Rows, types.Data = 2, slices.Repeat(types.Data, 2)
	}
	return b.add(x, b.record("token_types", &op.Embed{Table: types, By: op.ByRow}, b.width))
}

func bertClassify(b *builder, x op.Value) op.Value {
	if !b.has("cls.weight") {
		b.fail("this reranker was converted without its pooler (cls.weight) and would score wrongly; pack it from its safetensors")
	}
	return b.linear(b.activate(b.linear(x, "cls", x.Width), op.Tanh), "cls.output", anySize)
}
