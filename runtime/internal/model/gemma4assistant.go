package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// gemma4Assistant drafts for Gemma 4. Its layers have only queries, and read the model's last caches.
// Its centroids, which would narrow the vocabulary, are not used.
func gemma4Assistant(b *builder) {
	target := b.target
	if target.lastAttention == nil || b.size("embedding_length_out", required) != target.width {
		b.fail("it is the assistant of another model")
		return
	}
	b.blocks, b.skipped = b.blocks+b.skipped, 0
	fullRope, slidingRope := b.rope(halves), b.slidingRope(b.headSize("_swa", b.headWidth))
	hidden := b.input("hidden", target.width)
	x := b.scale(b.record("token_embd", &op.Embed{Table: target.embedding}, target.width), float32(math.Sqrt(float64(target.width))))
	x = b.linear(b.concat("both", 1, x, hidden), "nextn.pre_projection", b.width)
	for l := range b.layers() {
		rope, shared := fullRope, target.lastAttention[l.slides(required)]
		if l.slides(required) {
			rope, l.headWidth = slidingRope, slidingRope.HeadWidth
		}
		if shared == nil {
			b.fail("the model has no cache for layer %d to read", l.layer)
			return
		}
		// The row stands one place before its position, so its window is one shorter.
		attention := &op.Attention{Cache: shared.Cache, Heads: l.heads, Scale: 1, Window: max(shared.Window-1, min(shared.Window, 1))}
		q := l.headNorm(l.linear(l.norm(x, "attn_norm"), "attn_q", l.heads*l.headWidth), "attn_q_norm")
		x = l.add(x, l.norm(l.linear(l.attendBy(attention, l.rotate(q, rope)), "attn_output", x.Width), "post_attention_norm"))
		x = l.add(x, l.norm(l.feedForward(l.norm(x, "ffn_norm"), op.GELU), "post_ffw_norm"))
		x = l.after(x, "scale", &op.Scale{Factors: l.floats("layer_output_scale.weight", 1)}, x)
	}
	x = b.norm(x, "output_norm")
	b.output = b.projection("token_embd", target.embedding.Rows, b.width)
	b.program.Outputs = []op.Value{x, b.linear(x, "nextn.post_projection", target.width)}
}
