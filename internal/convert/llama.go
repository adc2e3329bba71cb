package convert

import (
	"fmt"

	"mkbundle/internal/quant"
)

// llamaTensors maps a llama's tensors from their names in transformers to those
// in GGUF, in the order in which the model uses them.
func llamaTensors(c *config, shards []*shard, target quant.Type) ([]tensor, error) {
	m := newMapper(shards, target)
	width, hidden, vocab, head := int(c.Width), int(c.FeedForward), int(c.Vocab), int(c.HeadWidth)
	queries, keys := int(c.Heads)*head, int(c.KVHeads)*head
	tied := c.TiedOutput && !m.has("lm_head.weight")

	if c.Rope.Type == "llama3" {
		m.computed("rope_freqs.weight", c.Rope.divisors(head))
	}
	m.add("token_embd.weight", "model.embed_tokens.weight", traits{givesLogits: tied}, vocab, width)
	for layer := range c.Layers {
		to, from := fmt.Sprintf("blk.%d.", layer), fmt.Sprintf("model.layers.%d.", layer)
		m.add(to+"attn_norm.weight", from+"input_layernorm.weight", traits{}, width)
		m.linear(to+"attn_q", from+"self_attn.q_proj", traits{rotaryHead: head}, queries, width)
		m.linear(to+"attn_k", from+"self_attn.k_proj", traits{rotaryHead: head}, keys, width)
		m.linear(to+"attn_v", from+"self_attn.v_proj", traits{}, keys, width)
		m.linear(to+"attn_output", from+"self_attn.o_proj", traits{}, width, queries)
		m.add(to+"ffn_norm.weight", from+"post_attention_layernorm.weight", traits{}, width)
		m.linear(to+"ffn_gate", from+"mlp.gate_proj", traits{}, hidden, width)
		m.linear(to+"ffn_up", from+"mlp.up_proj", traits{}, hidden, width)
		m.linear(to+"ffn_down", from+"mlp.down_proj", traits{}, width, hidden)
		m.ignore(from + "self_attn.rotary_emb.inv_freq") // Old checkpoints saved this cache.
	}
	m.add("output_norm.weight", "model.norm.weight", traits{}, width)
	if !tied {
		m.add("output.weight", "lm_head.weight", traits{givesLogits: true}, vocab, width)
	}
	return m.finish()
}
