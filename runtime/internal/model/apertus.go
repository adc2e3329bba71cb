package model

import (
	"math"

	"mkbundle/runtime/internal/op"
)

// apertus has norms on heads, and a block without a gate whose activation each layer has learned.
func apertus(b *builder) {
	rope := b.rope(halves)
	x := b.embed()
	for l := range b.layers() {
		q, k, v := l.qkv(l.norm(x, "attn_norm"))
		q, k = l.headNorm(q, "attn_q_norm"), l.headNorm(k, "attn_k_norm")
		a := l.attend(l.rotate(q, rope), l.rotate(k, rope), v)
		x = l.add(x, l.linear(a, "attn_output", x.Width))
		h := l.linear(l.norm(x, "ffn_norm"), "ffn_up", l.size("feed_forward_length", required))
		x = l.add(x, l.linear(l.after(h, "xielu", apertusActivation(l), h), "ffn_down", x.Width))
	}
	b.logits(x)
}

func apertusActivation(l scope) *op.XIELU {
	// The published eps is -1e-6. It moves no value by more than about that, and is left out.
	if eps := l.signed("xielu.eps"); math.Abs(eps) > 1e-4 {
		l.b.fail("xIELU with an eps of %g (xielu.eps) is not supported", eps)
	}
	softplus := func(key string) float64 {
		x := l.signed(key)
		return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x)))
	}
	slope := l.signed("xielu.beta")
	return &op.XIELU{Slope: float32(slope), Positive: float32(softplus("xielu.alpha_p")), Negative: float32(slope + softplus("xielu.alpha_n"))}
}
