package model

import "mkbundle/runtime/internal/op"

// modernBERT has norms before its blocks, RoPE, a gated feed-forward block, and a
// window in two of three layers.
func modernBERT(b *builder) {
	b.model.Bidirectional = true
	fullRope, slidingRope := b.rope(halves), b.slidingRope(b.headWidth)
	activation := b.namedActivation("hidden_activation", op.ExactGELU)
	// Files without a classifier state its settings too.
	pooled, last := Pooling(b.size("classifier.pooling_type", int(MeanPooling))), b.namedActivation("classifier.activation", op.ExactGELU)
	x := b.plainLayerNorm(b.embed(), "token_embd_norm")
	for l := range b.layers() {
		rope, h := fullRope, x
		if modernBERTSlides(l) {
			rope, l.window = slidingRope, b.twoSidedWindow()
		}
		if l.layer > 0 {
			h = l.plainLayerNorm(x, "attn_norm")
		}
		q, k, v := l.qkv(h)
		x = l.add(x, l.linear(l.attend(l.rotate(q, rope), l.rotate(k, rope), v), "attn_output", x.Width))

		hidden := l.size("feed_forward_length", required)
		gate, up := l.pair(l.plainLayerNorm(x, "ffn_norm"), "ffn_up", part{"ffn_gate", hidden}, part{"ffn_up", hidden})
		x = l.add(x, l.linear(l.gated(up, activation, gate), "ffn_down", x.Width))
	}
	x = b.plainLayerNorm(x, "output_norm")
	pooling := MeanPooling
	if b.has("cls.output.weight") {
		pooling = RankPooling
	}
	if pooling = b.pooling(pooling); pooling == RankPooling {
		x = modernBERTClassify(b, x, pooled, last)
	}
	b.ignore("cls", "cls.norm", "cls.output")
	b.result(x, pooling)
}

// modernBERTSlides is slides, but for a period that starts with its full layer.
func modernBERTSlides(l scope) bool {
	if _, listed := l.b.file.Metadata[l.b.key("attention.sliding_window_pattern")].([]bool); listed {
		return l.slides(3)
	}
	return l.b.slidingWindow() > 0 && l.layer%l.size("attention.sliding_window_pattern", 3) != 0
}

func modernBERTClassify(b *builder, x op.Value, pooled Pooling, a op.Activation) op.Value {
	if pooled == MeanPooling {
		// Attention whose scores are all zero gives every row the mean of the text's.
		heads := x.Width / b.headWidth
		mean := &op.Attention{Cache: &op.Cache{Name: "cls.kv", Heads: heads, HeadWidth: b.headWidth}, Heads: heads, Bidirectional: true}
		x = b.record("cls.mean", mean, x.Width, x, x, x)
	}
	x = b.activate(b.linear(x, "cls", x.Width), a)
	return b.linear(b.plainLayerNorm(x, "cls.norm"), "cls.output", anySize)
}
