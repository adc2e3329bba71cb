package convert

import "cmp"

const modernBERTDefaults = `{"max_position_embeddings":8192, "norm_eps":1e-5, "hidden_activation":"gelu", "local_attention":128,
	"global_attn_every_n_layers":3, "rope_theta":160000, "rope_local_base_freq":10000,
	"classifier_pooling":"cls", "classifier_activation":"gelu"}`

func modernBERT(b *builder) {
	b.modernBERTEncoder()
	b.ignoreAll("head.") // These two guess masked words.
	b.ignoreAll("decoder.")
}

func modernBERTReranker(b *builder) {
	var c struct {
		Pooling    string `json:"classifier_pooling"`
		Activation string `json:"classifier_activation"`
	}
	b.read(&c)
	b.modernBERTEncoder()
	b.requireActivation(c.Activation, "gelu", "silu")
	pooling, known := map[string]uint32{"mean": meanPooling, "cls": firstPooling}[c.Pooling]
	b.require(known, "the classifier_pooling %.40q is not supported; mean and cls are", c.Pooling)
	b.set("classifier.pooling_type", pooling)
	b.set("classifier.activation", c.Activation)
	b.classifier("head.dense", "classifier")
	b.module("cls.norm", "head.norm", traits{}, b.Width)
}

func (b *builder) modernBERTEncoder() {
	var c struct {
		Epsilon    float32 `json:"norm_eps"`
		Activation string  `json:"hidden_activation"`
		Window     uint32  `json:"local_attention"`
		Period     uint32  `json:"global_attn_every_n_layers"`
		FullBase   float64 `json:"global_rope_theta"`
		LocalBase  float64 `json:"local_rope_theta"`
	}
	b.read(&c)
	b.requireActivation(c.Activation, "gelu", "silu")
	b.describeSizes()
	b.set("attention.causal", false)
	b.set("attention.layer_norm_epsilon", c.Epsilon)
	b.set("hidden_activation", c.Activation)
	b.set("attention.sliding_window", c.Window)
	b.set("attention.sliding_window_pattern", c.Period)
	if b.LayerTypes != nil {
		b.set("attention.sliding_window_pattern", b.isLocal(c.Period))
	}
	b.Rope.Base = cmp.Or(c.FullBase, b.Rope.Base)
	b.wholeRope()
	b.set("rope.freq_base_swa", float32(cmp.Or(c.LocalBase, b.LocalRopeBase)))

	b.findRoot("embeddings.tok_embeddings.weight", "", "model.")
	b.module("token_embd", b.root+"embeddings.tok_embeddings", traits{}, b.Vocab, b.Width)
	b.module("token_embd_norm", b.root+"embeddings.norm", traits{}, b.Width)
	for _, l := range b.layers("layers") {
		if l.index > 0 {
			l.module("attn_norm", "attn_norm", traits{}, b.Width)
		}
		l.module("attn_qkv", "attn.Wqkv", traits{}, 3*b.Width, b.Width)
		l.module("attn_output", "attn.Wo", traits{}, b.Width, b.Width)
		l.module("ffn_norm", "mlp_norm", traits{}, b.Width)
		l.module("ffn_up", "mlp.Wi", traits{}, 2*b.FeedForward, b.Width)
		l.module("ffn_down", "mlp.Wo", traits{}, b.Width, b.FeedForward)
	}
	b.module("output_norm", b.root+"final_norm", traits{}, b.Width)
}
