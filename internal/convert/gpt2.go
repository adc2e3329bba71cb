package convert

import "cmp"

const gpt2Defaults = `{"num_hidden_layers":12, "hidden_size":768, "num_attention_heads":12, "vocab_size":50257, "max_position_embeddings":1024,
	"layer_norm_eps":1e-5, "activation_function":"gelu_new", "scale_attn_weights":true, "tie_word_embeddings":true}`

func gpt2(b *builder) {
	var c struct {
		Epsilon       float32 `json:"layer_norm_eps"`
		Activation    string  `json:"activation_function"`
		Scales        bool    `json:"scale_attn_weights"`
		ScalesByDepth bool    `json:"scale_attn_by_inverse_layer_idx"`
	}
	b.read(&c)
	b.requireActivation(c.Activation, "gelu_new", "gelu_pytorch_tanh", "gelu_fast")
	b.require(c.Scales && !c.ScalesByDepth, "attention must be scaled by the heads' width alone (scale_attn_weights, scale_attn_by_inverse_layer_idx)")
	b.FeedForward = cmp.Or(b.FeedForward, 4*b.Width)
	b.describeSizes()
	b.set("attention.layer_norm_epsilon", c.Epsilon)
	b.findRoot("wte.weight", "transformer.", "")
	b.module("token_embd", b.root+"wte", traits{}, b.Vocab, b.Width)
	b.module("position_embd", b.root+"wpe", traits{exact: true}, b.Context, b.Width)
	for _, l := range b.layers("h") {
		l.module("attn_norm", "ln_1", traits{}, b.Width)
		l.conv1D("attn_qkv", "attn.c_attn", 3*b.Width, b.Width)
		l.conv1D("attn_output", "attn.c_proj", b.Width, b.Width)
		l.module("ffn_norm", "ln_2", traits{}, b.Width)
		l.conv1D("ffn_up", "mlp.c_fc", b.FeedForward, b.Width)
		l.conv1D("ffn_down", "mlp.c_proj", b.Width, b.FeedForward)
		l.ignore(l.from + "attn.bias") // Old checkpoints saved the causal mask.
		l.ignore(l.from + "attn.masked_bias")
	}
	b.module("output_norm", b.root+"ln_f", traits{}, b.Width)
	b.outputMatrix()
}

// conv1D is a linear layer whose matrix is stored transposed.
func (l layer) conv1D(name, source string, rows, columns uint32) {
	l.put(l.to+name+".weight", l.take(l.from+source+".weight", columns, rows).transposed(columns, rows, 0), traits{}, rows, columns)
	l.add(name+".bias", source+".bias", traits{}, rows)
}
