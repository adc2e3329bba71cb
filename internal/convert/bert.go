package convert

import (
	"cmp"
	"maps"
	"slices"
)

const (
	bertDefaults = `{"max_position_embeddings":512, "type_vocab_size":2, "layer_norm_eps":1e-12, "hidden_act":"gelu",
		"position_embedding_type":"absolute", "pad_token_id":0}`
	robertaDefaults = `{"max_position_embeddings":512, "type_vocab_size":2, "layer_norm_eps":1e-12, "hidden_act":"gelu",
		"position_embedding_type":"absolute", "pad_token_id":1}`
	nomicDefaults = `{"type_vocab_size":2, "layer_norm_eps":1e-12, "rope_theta":1000, "max_trained_positions":2048,
		"activation_function":"swiglu", "rotary_emb_fraction":1, "pad_token_id":0}`
)

func bert(b *builder) {
	b.bertEncoder()
	b.ignoreAll(b.root + "pooler.") // Embeddings are taken before it.
}

// bertReranker keeps the pooler, which llama.cpp's converter drops though the
// classifier was trained on its output.
func bertReranker(b *builder) {
	b.bertEncoder()
	b.classifier(b.root+"pooler.dense", "classifier")
}

func roberta(b *builder) {
	b.skipPaddedPositions()
	bert(b)
}

func robertaReranker(b *builder) {
	b.skipPaddedPositions()
	b.bertEncoder()
	b.ignoreAll(b.root + "pooler.")
	b.classifier("classifier.dense", "classifier.out_proj")
}

// skipPaddedPositions is for RoBERTa's positions, which start after the padding token's id.
func (b *builder) skipPaddedPositions() {
	b.firstPosition = uint32(append(b.Padding, 1)[0] + 1)
	b.require(b.firstPosition < b.Context, "pad_token_id leaves none of max_position_embeddings")
	b.Context -= b.firstPosition
}

func (b *builder) positions() {
	skipping := traits{exact: true}
	if first := int(b.firstPosition); first > 0 {
		skipping.sourceRow = func(row int) int { return first + row }
	}
	b.module("position_embd", b.root+"embeddings.position_embeddings", skipping, b.firstPosition+b.Context, b.Width)
	b.keepRows(b.Context)
}

// classifier takes the names of a reranker's two last layers.
func (b *builder) classifier(hidden, output string) {
	var c struct {
		Labels map[int]string `json:"id2label"`
	}
	b.read(&c)
	labels := []string{"LABEL_0", "LABEL_1"}
	if len(c.Labels) > 0 {
		labels = nil
		for _, id := range slices.Sorted(maps.Keys(c.Labels)) {
			labels = append(labels, c.Labels[id])
		}
	}
	b.set("pooling_type", rankPooling)
	b.set("classifier.output_labels", labels)
	b.module("cls", hidden, traits{delicate: true}, b.Width, b.Width)
	b.module("cls.output", output, traits{exact: true}, uint32(len(labels)), b.Width)
}

func (b *builder) bertEncoder() {
	var c struct {
		Positions string `json:"position_embedding_type"`
		Causal    bool   `json:"is_decoder"`
	}
	b.read(&c)
	b.requireActivation(b.Activation, "gelu")
	b.require(c.Positions == "absolute", "the position_embedding_type %.40q is not supported; absolute is", c.Positions)
	b.require(!c.Causal, "a BERT that is_decoder is not supported")
	b.beginEncoder()
	b.positions()
	b.module("token_embd_norm", b.root+"embeddings.LayerNorm", traits{}, b.Width)
	for _, l := range b.layers("encoder.layer") {
		l.module("attn_q", "attention.self.query", traits{}, b.Width, b.Width)
		l.module("attn_k", "attention.self.key", traits{}, b.Width, b.Width)
		l.module("attn_v", "attention.self.value", traits{}, b.Width, b.Width)
		l.module("attn_output", "attention.output.dense", traits{}, b.Width, b.Width)
		l.module("attn_output_norm", "attention.output.LayerNorm", traits{}, b.Width)
		l.bertFeedForward()
	}
}

func (l layer) bertFeedForward() {
	l.module("ffn_up", "intermediate.dense", traits{}, l.FeedForward, l.Width)
	l.module("ffn_down", "output.dense", traits{}, l.Width, l.FeedForward)
	l.module("layer_output_norm", "output.LayerNorm", traits{}, l.Width)
}

func nomicBERT(b *builder) {
	var c struct {
		Trained     uint32  `json:"max_trained_positions"`
		Activation  string  `json:"activation_function"`
		NormsFirst  bool    `json:"prenorm"`
		RMSNorm     bool    `json:"use_rms_norm"`
		Fraction    float64 `json:"rotary_emb_fraction"`
		Interleaved bool    `json:"rotary_emb_interleaved"`
		ScaleBase   any     `json:"rotary_emb_scale_base"`
	}
	b.read(&c)
	b.requireActivation(c.Activation, "swiglu")
	b.require(!c.NormsFirst && !c.RMSNorm, "prenorm and use_rms_norm are not supported")
	b.require(c.Fraction == 1 && !c.Interleaved && c.ScaleBase == nil, "the rotary_emb settings differ from those of nomic-embed-text, which is not supported")
	b.Context = min(b.Context, cmp.Or(c.Trained, b.Context)) // Longer texts need dynamic scaling.
	b.beginEncoder()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope()
	b.module("token_embd_norm", b.root+"emb_ln", traits{}, b.Width)
	for _, l := range b.layers("encoder.layers") {
		l.module("attn_qkv", "attn.Wqkv", traits{}, 3*b.Width, b.Width)
		l.module("attn_output", "attn.out_proj", traits{}, b.Width, b.Width)
		l.module("attn_output_norm", "norm1", traits{}, b.Width)
		l.module("ffn_up", "mlp.fc11", traits{}, b.FeedForward, b.Width)
		l.module("ffn_gate", "mlp.fc12", traits{}, b.FeedForward, b.Width)
		l.module("ffn_down", "mlp.fc2", traits{}, b.Width, b.FeedForward)
		l.module("layer_output_norm", "norm2", traits{}, b.Width)
	}
}

// beginEncoder leaves out the heads that only served in training.
func (b *builder) beginEncoder() {
	var c struct {
		Segments uint32  `json:"type_vocab_size"`
		Epsilon  float32 `json:"layer_norm_eps"`
	}
	b.read(&c)
	b.describeSizes()
	b.set("attention.causal", false)
	b.set("attention.layer_norm_epsilon", c.Epsilon)
	b.metadata[tokenizerPrefix+"token_type_count"] = c.Segments

	b.findRoot("embeddings.word_embeddings.weight", "", "bert.", "roberta.", "mpnet.")
	b.ignore(b.root + "embeddings.position_ids")
	b.ignoreAll("cls.predictions.")
	b.ignoreAll("cls.seq_relationship.")
	b.ignoreAll("lm_head.")
	b.module("token_embd", b.root+"embeddings.word_embeddings", traits{}, b.Vocab, b.Width)
	if c.Segments > 0 {
		b.module("token_types", b.root+"embeddings.token_type_embeddings", traits{exact: true}, c.Segments, b.Width)
	}
}
