package convert

const mpnetDefaults = `{"max_position_embeddings":512, "layer_norm_eps":1e-12, "hidden_act":"gelu", "relative_attention_num_buckets":32}`

// mpnet has bert's tensors, and one table of biases by distance.
func mpnet(b *builder) {
	var c struct {
		Buckets uint32 `json:"relative_attention_num_buckets"`
	}
	b.read(&c)
	b.requireActivation(b.Activation, "gelu")
	// transformers fixes the padding token's id and the buckets that it looks up.
	b.require(c.Buckets == 32, "a relative_attention_num_buckets of %d is not supported; 32 is", c.Buckets)
	b.Padding = tokenIDs{1}
	b.skipPaddedPositions()
	b.beginEncoder()
	b.positions()
	b.ignoreAll(b.root + "pooler.")
	b.set("attention.relative_buckets_count", c.Buckets)
	b.module("attn_rel_b", b.root+"encoder.relative_attention_bias", traits{exact: true}, c.Buckets, b.Heads)
	b.module("token_embd_norm", b.root+"embeddings.LayerNorm", traits{}, b.Width)
	for _, l := range b.layers("encoder.layer") {
		l.module("attn_q", "attention.attn.q", traits{}, b.Width, b.Width)
		l.module("attn_k", "attention.attn.k", traits{}, b.Width, b.Width)
		l.module("attn_v", "attention.attn.v", traits{}, b.Width, b.Width)
		l.module("attn_output", "attention.attn.o", traits{}, b.Width, b.Width)
		l.module("attn_output_norm", "attention.LayerNorm", traits{}, b.Width)
		l.bertFeedForward()
	}
}
