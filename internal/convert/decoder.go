package convert

import "maps"

// The parts that the families of text generators share.

// audioParts start the names of the tensors for sound.
var audioParts = []string{"audio_tower.", "embed_audio."}

// decoderRoots may start the names of a language model's tensors.
var decoderRoots = []string{"model.", "model.language_model.", "language_model.model.", "model.text_model.", ""}

// beginDecoder adds the common keys and the embedding.
func (b *builder) beginDecoder() {
	b.describeDecoder()
	b.findRoot("embed_tokens.weight", decoderRoots...)
	b.module("token_embd", b.root+"embed_tokens", traits{}, b.Vocab, b.Width)
}

// describeDecoder also leaves out the towers for images and sound, and heads that cannot draft.
func (b *builder) describeDecoder() {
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
	if _, drafts := b.qwenHeadRoot(); !drafts {
		for _, root := range qwenHeadRoots {
			b.ignoreAll(root)
		}
	}
}

// describeAttendingLayers gives the layers of other kinds no heads for keys and values.
func (b *builder) describeAttendingLayers(attends func(layer int) bool) {
	heads := make([]int32, b.Layers)
	for i := range heads {
		if attends(i) {
			heads[i] = int32(b.KVHeads)
		}
	}
	b.set("attention.head_count_kv", heads)
}

func (b *builder) endDecoder(norm traits) {
	b.module("output_norm", b.root+"norm", norm, b.Width)
	b.outputMatrix()
}

// outputMatrix adds one, unless the embedding serves as that.
func (b *builder) outputMatrix() {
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
func (l layer) attention(rotary traits) { l.within("self_attn.").projections(rotary, "o_proj") }

func (l layer) projections(rotary traits, output string) {
	queries, keys := l.Heads*l.HeadWidth, l.KVHeads*l.HeadWidth
	l.module("attn_q", "q_proj", rotary, queries, l.Width)
	l.module("attn_k", "k_proj", rotary, keys, l.Width)
	l.module("attn_v", "v_proj", traits{}, keys, l.Width)
	l.module("attn_output", output, traits{}, l.Width, queries)
	// Old checkpoints saved a cache of RoPE, and those in FP8 may have scales for keys and values.
	for _, unneeded := range []string{"rotary_emb.inv_freq", "k_scale", "v_scale"} {
		l.ignore(l.from + unneeded)
	}
}

func (l layer) headNorms(norm traits) {
	l.module("attn_q_norm", "self_attn.q_norm", norm, l.HeadWidth)
	l.module("attn_k_norm", "self_attn.k_norm", norm, l.HeadWidth)
}

// A spelling has the names of a feed-forward block's matrices. Without a gate there are two.
type spelling struct{ gate, up, down string }

var (
	gated    = spelling{"gate_proj", "up_proj", "down_proj"}
	numbered = spelling{"w1", "w3", "w2"}
	ungated  = spelling{"", "up_proj", "down_proj"}
)

// mlp adds a feed-forward block. Its names in GGUF end in suffix.
func (l layer) mlp(suffix, source string, s spelling, hidden uint32) {
	if s.gate != "" {
		l.module("ffn_gate"+suffix, source+s.gate, traits{}, hidden, l.Width)
	}
	l.module("ffn_up"+suffix, source+s.up, traits{}, hidden, l.Width)
	l.module("ffn_down"+suffix, source+s.down, traits{}, l.Width, hidden)
}

func (l layer) feedForward(hidden uint32) { l.mlp("", "mlp.", gated, hidden) }

// llamaBlock is a whole block with two norms.
func (l layer) llamaBlock(rotary traits) {
	l.llamaAttention(rotary)
	l.feedForward(l.FeedForward)
}

// llamaAttention is such a block up to its feed-forward part.
func (l layer) llamaAttention(rotary traits) {
	l.module("attn_norm", "input_layernorm", traits{}, l.Width)
	l.attention(rotary)
	l.module("ffn_norm", "post_attention_layernorm", traits{}, l.Width)
}

// plusOne is for norms that multiply by one plus their weight. GGUF stores the sum.
var plusOne = traits{adjust: func(weight float32) float32 { return weight + 1 }}
