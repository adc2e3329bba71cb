package convert

import "slices"

const gptOSSDefaults = `{"max_position_embeddings":131072, "num_key_value_heads":8, "head_dim":64, "rms_norm_eps":1e-5, "sliding_window":128,
	"swiglu_alpha":1.702, "swiglu_limit":7, "rope_theta":150000,
	"rope_parameters":{"rope_type":"yarn", "factor":32, "beta_fast":32, "beta_slow":1, "truncate":false, "original_max_position_embeddings":4096}}`

func gptOSS(b *builder) {
	var c struct {
		Alpha float64 `json:"swiglu_alpha"`
		Limit float64 `json:"swiglu_limit"`
	}
	b.read(&c)
	b.require(c.Alpha == 1.702 && c.Limit == 7, "swiglu_alpha must be 1.702, and swiglu_limit 7")
	b.require(slices.Equal(b.isLocal(2), periodic(b.Layers, 2)), "layer_types must give every other layer a window, from the first on")
	b.beginDecoder()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope("linear", "yarn")
	b.describeExperts()
	b.set("expert_feed_forward_length", b.FeedForward)
	b.set("attention.sliding_window", b.SlidingWindow)
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "input_layernorm", traits{}, b.Width)
		l.attention(traits{})
		l.add("attn_sinks.weight", "self_attn.sinks", traits{}, b.Heads)
		l.module("post_attention_norm", "post_attention_layernorm", traits{}, b.Width)
		l.router("mlp.router")
		l.within("mlp.experts.").gptOSSExperts()
	}
	b.endDecoder(traits{})
}

// gptOSSExperts have gates and up projections in alternate rows. They are published
// in MXFP4, and fine-tuned as floats.
func (l layer) gptOSSExperts() {
	count, hidden := l.Experts, l.FeedForward
	fused, down := l.from+"gate_up_proj", l.from+"down_proj"
	if l.has(down + "_blocks") {
		l.fusedExperts(l.takeMXFP4(fused, count, 2*hidden, l.Width), l.takeMXFP4(down, count, l.Width, hidden), hidden, 1)
	} else {
		l.fusedExperts(l.takeTransposed(fused, count, l.Width, 2*hidden), l.takeTransposed(down, count, hidden, l.Width), hidden, 1)
	}
	biases := l.take(fused+"_bias", count, 2*hidden)
	for i, name := range []string{"ffn_gate_exps.bias", "ffn_up_exps.bias"} {
		alternate := runs(uint32(i), 1, 2)
		alternate.exact, alternate.rowLength = true, 1
		l.put(l.to+name, biases, alternate, count, hidden)
	}
	l.add("ffn_down_exps.bias", "down_proj_bias", traits{exact: true}, count, l.Width)
}
