package model

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// gemma4Vision has the decoder's own kind of block, and takes a picture in its own shape.
func gemma4Vision(e *encoder) {
	e.merges = e.pixels("projector.scale_factor", 3)
	gemma4Layout(e)
	for i := range e.mean { // It takes pixels from -1 to 1.
		e.mean[i], e.deviation[i] = e.mean[i]+e.deviation[i]/2, e.deviation[i]/2
	}
	// Each half of a head rotates as a head of its own.
	freqs := e.frequencies(100, e.headWidth/2, e.headWidth)
	rope := overGrid(newRope(halves, e.headWidth/2, freqs, 1), len(freqs), op.ByColumn, op.ByRow)

	x := gemma4AddPositions(e, e.embedPatches(e.patches(), "v.patch_embd.weight", nil))
	for l := range e.layers() {
		h := l.norm(x, "ln1")
		q, k, v := l.clamped(h, "attn_q", x.Width), l.clamped(h, "attn_k", x.Width), l.clamped(h, "attn_v", x.Width)
		q, k, v = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm"), l.plainNorm(v, l.headWidth)
		a := e.attendAll(l, 1, l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.norm(l.clamped(a, "attn_out", x.Width), "attn_post_norm"))
		h, hidden := l.norm(x, "ln2"), l.size("feed_forward_length", required)
		gate, up := l.clamped(h, "ffn_gate", hidden), l.clamped(h, "ffn_up", hidden)
		x = l.add(x, l.norm(l.clamped(l.gated(up, op.GELU, gate), "ffn_down", x.Width), "ffn_post_norm"))
	}
	if e.has("v.std_bias") { // Without a bias, the norm that follows would undo the scale.
		x = e.scale(x, float32(math.Sqrt(float64(x.Width))))
		bias := e.record("v.std_bias", &op.Embed{Table: e.matrix("v.std_bias", x.Width), By: op.ByPosition}, x.Width)
		x = e.add(x, e.scale(bias, -1))
		x = e.record("v.std_scale", &op.Scale{Factors: e.floats("v.std_scale", x.Width)}, x.Width, x)
	}
	gemma4Project(e, e.merge(averaged, x)[0])
}

// gemma4UnifiedVision has no tower to speak of: a large patch goes straight to the decoder.
func gemma4UnifiedVision(e *encoder) {
	e.patch *= e.pixels("projector.scale_factor", 3)
	gemma4Layout(e)
	epsilon := e.epsilon
	e.epsilon = 1e-5 // PyTorch's default
	x := e.linear(e.layerNorm(e.patches(), "v.patch_norm.1"), "v.patch_embd", e.width)
	x = e.layerNorm(gemma4AddPositions(e, e.layerNorm(x, "v.patch_norm.2")), "v.patch_norm.3")
	e.epsilon = epsilon
	gemma4Project(e, x)
}

// gemma4Layout scales a picture, up or down, to fill its budget.
func gemma4Layout(e *encoder) {
	const start, end = "<|image>", "<image|>"
	e.decoders = []string{"gemma4"}
	e.Prompting = Prompting{Placeholder: "<|image|>", Filler: "<pad>", Markers: []string{start, end, "<pad>"}}
	tokens, unit := e.budget(280, 1120), e.patch*e.merges
	e.Lay = func(width, height int) Layout {
		factor := math.Sqrt(float64(tokens*unit*unit) / float64(width*height))
		fit := func(length int) int { return min(max(int(factor*float64(length)/float64(unit)), 1), tokens) }
		columns, rows := fit(width), fit(height)
		return oneView(columns*unit, rows*unit, picture.Bicubic, Part{Text: start, Rows: rows * columns}, Part{Text: end})
	}
}

// gemma4AddPositions finds the table of columns and then that of rows in one tensor.
func gemma4AddPositions(e *encoder, x op.Value) op.Value {
	both := e.matrix("v.position_embd.weight", e.width, anySize, 2)
	if e.err != nil {
		return x
	}
	for i, axis := range []op.Index{op.ByColumn, op.ByRow} {
		table := both.Range(i*both.Rows/2, both.Rows/2)
		x = e.add(x, e.record("v.position_embd", &op.Embed{Table: &table, By: axis}, e.width))
	}
	return x
}

func gemma4Project(e *encoder, x op.Value) {
	if e.err == nil {
		x = e.after(x, "norm", &op.Norm{Gain: slices.Repeat([]float32{1}, x.Width), Epsilon: e.epsilon}, x)
	}
	e.results(e.linear(x, "mm.input_projection", anySize))
}

// clamped is linear within the limits that the file may set on its input and its output.
func (s scope) clamped(x op.Value, name string, width int) op.Value {
	clamp := func(x op.Value, side string) op.Value {
		if !s.has(name + side + "_min") {
			return x
		}
		low, high := s.floats(name+side+"_min", 1), s.floats(name+side+"_max", 1)
		if s.b.err != nil {
			return x
		}
		return s.record(name+side, &op.Clamp{Low: low[0], High: high[0]}, x.Width, x)
	}
	return clamp(s.linear(clamp(x, ".input"), name, width), ".output")
}
