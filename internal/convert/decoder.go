package convert

import "maps"

// The parts that the families of text generators share.

// audioParts start the names of the tensors for sound.
var audioParts = []string{"audio_tower.", "embed_audio."}

// decoderRoots may start the names of a language model's tensors.
var decoderRoots = []string{"model.", "model.language_model.", "language_model.model.", "model.text_model.", ""}

// beginDecoder adds the common keys and the embedding. It leaves out the towers
// for images and sound, and draft layers.
func (b *builder) beginDecoder() {
	b.require((b.Causal == nil || *b.Causal) && b.Bidirectional != true && b.Bidirectional != "all",
		"bidirectional attention is not supported in %s", b.family.name)
	b.require(b.HeadWidth%2 == 0, "heads of odd width %d cannot be rotated", b.HeadWidth)
	b.describeSizes()
	b.set("attention.head_count_kv", b.KVHeads)
	b.set("attention.layer_norm_rms_epsilon", b.Epsilon)

	maps.DeleteFunc(b.unused, func(name string, _ stored) bool { return isVision(name) })
	for _, part := range audioParts {
		if b.ignoreAll(part)+b.ignoreAll("model."+part) > 0 {
			b.notes = []string{"The audio encoder is left out, so the model takes no sound"}
		}
	}
	b.ignoreAll("mtp.")
	b.ignoreAll("model.mtp.")
	b.findRoot("embed_tokens.weight", decoderRoots...)
	b.module("token_embd", b.root+"embed_tokens", traits{}, b.Vocab, b.Width)
}

// endDecoder adds the last norm, and the output matrix unless the embedding serves as that.
func (b *builder) endDecoder(norm traits) {
	b.module("output_norm", b.root+"norm", norm, b.Width)
	switch {
	case b.has("language_model.lm_head.weight"):
		b.module("output", "language_model.lm_head", traits{}, b.Vocab, b.Width)
	case b.has("lm_head.weight") || !b.TiedOutput && b.root != "": // Without a root it is an embedding model.
		b.module("output", "lm_head", traits{}, b.Vocab, b.Width)
	}
}

// endContextAtWindow is for architectures that have no sliding window in GGUF.
// Within the window's length the model is the same.
func (b *builder) endContextAtWindow() {
	if b.SlidingWindow != 0 && b.SlidingWindow < b.Context {
		b.set("context_length", b.SlidingWindow)
		b.notef("The context is set to the model's sliding window, %d tokens", b.SlidingWindow)
	}
}

// attention adds the four projections. rotary is for those whose output RoPE turns.
func (l layer) attention(rotary traits) {
	queries, keys := l.Heads*l.HeadWidth, l.KVHeads*l.HeadWidth
	l.module("attn_q", "self_attn.q_proj", rotary, queries, l.Width)
	l.module("attn_k", "self_attn.k_proj", rotary, keys, l.Width)
	l.module("attn_v", "self_attn.v_proj", traits{}, keys, l.Width)
	l.module("attn_output", "self_attn.o_proj", traits{}, l.Width, queries)
	l.ignore(l.from + "self_attn.rotary_emb.inv_freq") // Old checkpoints saved this cache.
}

func (l layer) headNorms(norm traits) {
	l.module("attn_q_norm", "self_attn.q_norm", norm, l.HeadWidth)
	l.module("attn_k_norm", "self_attn.k_norm", norm, l.HeadWidth)
}

func (l layer) feedForward(hidden uint32) {
	l.module("ffn_gate", "mlp.gate_proj", traits{}, hidden, l.Width)
	l.module("ffn_up", "mlp.up_proj", traits{}, hidden, l.Width)
	l.module("ffn_down", "mlp.down_proj", traits{}, l.Width, hidden)
}

// llamaBlock is a whole block with two norms.
func (l layer) llamaBlock(rotary traits) {
	l.module("attn_norm", "input_layernorm", traits{}, l.Width)
	l.attention(rotary)
	l.module("ffn_norm", "post_attention_layernorm", traits{}, l.Width)
	l.feedForward(l.FeedForward)
}

// plusOne is for norms that multiply by one plus their weight. GGUF stores the sum.
var plusOne = traits{adjust: func(weight float32) float32 { return weight + 1 }}
