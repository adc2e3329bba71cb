package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// qkvProjections finds the matrices of the queries, which are that wide, the keys and the values.
func (s scope) qkvProjections(queryWidth int) []projection {
	keyWidth := s.keyHeads * s.headWidth
	return s.projections("attn_qkv", s.b.width, part{"attn_q", queryWidth}, part{"attn_k", keyWidth}, part{"attn_v", keyWidth})
}

func (s scope) qkv(x op.Value) (q, k, v op.Value) {
	p := s.qkvProjections(s.heads * s.headWidth)
	return s.project(x, p[0]), s.project(x, p[1]), s.project(x, p[2])
}

func (s scope) rotate(x op.Value, rope *op.Rope) op.Value { return s.after(x, "rope", rope, x) }

// slidingWindow reads the window of the layers that have one.
func (b *builder) slidingWindow() int { return b.count("attention.sliding_window") }

// twoSidedWindow is an encoder's, whose files give the width of both sides together.
func (b *builder) twoSidedWindow() int { return b.slidingWindow()/2 + 1 }

// slides reports whether the layer has a window, where by default all but the last of every period do.
func (s scope) slides(period int) bool {
	return s.b.slidingWindow() > 0 && s.isListed("attention.sliding_window_pattern", period)
}

// attention describes the layer's attention, over a cache of its own.
func (s scope) attention() *op.Attention {
	b, window := s.b, s.window
	if window >= max(b.model.TrainedContext, b.Context) {
		window = 0 // It would hide nothing, and a full cache is cheaper to reuse.
	}
	kept := window
	if b.model.Bidirectional {
		kept = 0 // A text is read at once, so there is nothing to forget.
	}
	if b.target != nil {
		kept = 0 // A drafter has only its target's full pages.
	}
	return &op.Attention{
		Cache: &op.Cache{
			Name: s.prefix + "kv", Heads: s.keyHeads, HeadWidth: s.headWidth, Window: kept, Keys: b.Keys, Values: b.Values,
			Transient: b.model.Bidirectional,
		},
		Heads: s.heads, Scale: float32(b.number("attention.scale", inverseRoot(s.headWidth))),
		Window: window, Bidirectional: b.model.Bidirectional,
	}
}

func (s scope) attend(q, k, v op.Value) op.Value { return s.attendBy(s.attention(), q, k, v) }

// attendBy takes queries, keys and values, or queries alone for a cache that an earlier layer fills.
func (s scope) attendBy(f *op.Attention, in ...op.Value) op.Value {
	return s.record("attn", f, f.Heads*f.Cache.ValueWidth(), in...)
}

func inverseRoot(n int) float64 { return 1 / math.Sqrt(float64(n)) }
