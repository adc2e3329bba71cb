package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// gemma4 gives its sliding and its full layers heads of different widths. Its last
// layers may read the caches of earlier ones, and so run only for rows that want logits.
func gemma4(b *builder) {
	fullRope, slidingRope := b.rope(halves), b.slidingRope(b.headSize("_swa", b.headWidth))
	storing := b.blocks - b.count("attention.shared_kv_layers")
	latest := make(map[*op.Rope]*op.Attention) // of each kind of layer

	x := b.scaledEmbed()
	perLayerInput := gemma4PerLayerInputs(b, x)
	for l := range b.layers() {
		rope := fullRope
		if l.slides(6) {
			rope, l.window, l.headWidth = slidingRope, b.slidingWindow(), slidingRope.HeadWidth
		}
		in := gemma4QKV(l, l.norm(x, "attn_norm"), rope, l.layer < storing)
		if l.layer < storing {
			latest[rope] = l.attention()
			latest[rope].Scale = 1
			if rope == slidingRope && perLayerInput == nil { // E2B and E4B read pictures in order.
				b.seeWholePictures(latest[rope])
			}
		} else if latest[rope] == nil {
			b.fail("layer %d shares a cache, but no earlier layer of its kind has one", l.layer)
			return
		}
		x = l.add(x, l.norm(l.linear(l.attendBy(latest[rope], in...), "attn_output", x.Width), "post_attention_norm"))
		x = l.add(x, l.norm(gemma4FeedForward(l, x), "post_ffw_norm"))
		if perLayerInput != nil {
			input := perLayerInput(l)
			h := l.gated(input, op.GELU, l.linear(x, "inp_gate", input.Width))
			x = l.add(x, l.norm(l.linear(h, "proj", x.Width), "post_norm"))
		}
		if factor := l.optionalFloats("layer_output_scale.weight", 1); factor != nil {
			x = l.scale(x, factor[0])
		}
	}
	b.lastAttention = map[bool]*op.Attention{true: latest[slidingRope], false: latest[fullRope]}
	b.logits(x)
}

// gemma4QKV returns queries, and in a layer that stores, keys and values. Without
// a matrix of their own, the values come from that of the keys.
func gemma4QKV(l scope, h op.Value, rope *op.Rope, stores bool) []op.Value {
	queryWidth := l.heads * l.headWidth
	var p []projection
	switch {
	case l.has("attn_qkv.weight") || l.has("attn_v.weight"):
		p = l.qkvProjections(queryWidth)
	case stores:
		p = []projection{l.projection("attn_q", queryWidth, h.Width), l.projection("attn_k", l.keyHeads*l.headWidth, h.Width)}
	default:
		p = []projection{l.projection("attn_q", queryWidth, h.Width)}
	}
	q := l.project(h, p[0])
	if !stores {
		l.ignore("attn_k", "attn_k_norm")
		return []op.Value{l.rotate(l.headNorm(q, "attn_q_norm"), rope)}
	}
	k := l.project(h, p[1])
	v := k
	if len(p) == 3 {
		v = l.project(h, p[2])
	}
	q, k, v = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm"), l.plainNorm(v, l.headWidth)
	return []op.Value{l.rotate(q, rope), l.rotate(k, rope), v}
}

// gemma4FeedForward is a dense block, and in some models experts beside it.
func gemma4FeedForward(l scope, x op.Value) op.Value {
	dense := l.feedForward(l.norm(x, "ffn_norm"), op.GELU)
	if !l.has("ffn_gate_inp.weight") {
		return dense
	}
	dense = l.norm(dense, "post_ffw_norm_1")
	gain := times(l.floats("ffn_gate_inp.scale", x.Width), inverseRoot(x.Width))
	routes := l.route(l.record("ffn_gate_inp.norm", &op.Norm{Gain: gain, Epsilon: l.b.epsilon}, x.Width, x))
	return l.add(dense, l.norm(l.experts(l.norm(x, "pre_ffw_norm_2"), routes, op.GELU), "post_ffw_norm_2"))
}

// gemma4PerLayerInputs returns nil for a model without them. A layer's input is the
// sum, over √2, of its share of a second table of tokens and of a projection of the
// embeddings. Each layer projects its own share, on the device that has the layer.
func gemma4PerLayerInputs(b *builder, embeddings op.Value) func(scope) op.Value {
	width := b.count("embedding_length_per_layer_input")
	if width == 0 {
		return nil
	}
	tokens := b.lookUp("per_layer_token_embd", op.ByToken, b.model.Vocab, b.blocks*width)
	all := b.projection("per_layer_model_proj", b.blocks*width, b.width)
	// The larger epsilon stands for dividing the projection by √width first.
	norm := &op.Norm{Gain: times(b.floats("per_layer_proj_norm.weight", width), 1/math.Sqrt2), Epsilon: b.epsilon * float32(b.width)}
	return func(l scope) op.Value {
		projected := l.project(embeddings, all.cut(l.layer*width, part{"per_layer_proj", width}))
		projected = l.after(projected, "norm", norm, projected)
		share := l.record("per_layer_token_embd", &op.Slice{Start: l.layer * width, Run: width}, width, tokens)
		return l.add(projected, l.scale(share, float32(math.Sqrt(float64(width)/2))))
	}
}
