package model

import "mkbundle/runtime/internal/op"

// nemotronH is Nemotron-H, Nano 2 and 3. A layer is only one of Mamba-2, attention
// without RoPE, and a block of squared ReLU, which may be a mixture of experts.
func nemotronH(b *builder) {
	x := b.embed()
	for l := range b.layers() {
		h := l.norm(x, "attn_norm")
		switch hidden := l.count("feed_forward_length"); {
		case hidden > 0 && l.hasExperts():
			h = nemotronExperts(l, h)
		case hidden > 0:
			h = nemotronBlock(l, h, "", hidden)
		case l.keyHeads > 0:
			h = l.linear(l.attend(l.qkv(h)), "attn_output", x.Width)
		default:
			h = l.mamba2(h)
		}
		x = l.add(x, h)
	}
	b.logits(x)
}

func nemotronBlock(l scope, h op.Value, suffix string, hidden int) op.Value {
	up := l.linear(h, "ffn_up"+suffix, hidden)
	return l.linear(l.gated(up, op.ReLU, up), "ffn_down"+suffix, h.Width)
}

// nemotronExperts may work in a narrower space than the shared one.
func nemotronExperts(l scope, h op.Value) op.Value {
	routes, y := l.route(h), h
	latent := l.count("moe_latent_size")
	if latent > 0 {
		y = l.linear(y, "ffn_latent_down", latent)
	}
	if y = l.experts(y, routes, op.ReLU); latent > 0 {
		y = l.linear(y, "ffn_latent_up", h.Width)
	}
	return l.add(y, nemotronBlock(l, h, "_shexp", l.sharedLength()))
}
