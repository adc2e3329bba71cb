package testmodel

import (
	"maps"
	"math/rand/v2"
	"slices"
)

var architectures = map[string]func(*model){
	"bert": bert, "gemma3": gemma3, "gemma4": gemma4, "gpt-oss": gptOSS, "llama": llama,
	"qwen3": qwen3, "qwen3moe": qwen3, "qwen35": qwen35, "qwen35moe": qwen35,
}

// Architectures lists the values of Options.Architecture. Between them they have every op and kind of state.
func Architectures() []string { return slices.Sorted(maps.Keys(architectures)) }

func llama(m *model) {
	m.start("Llama")
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm")
		m.attention(1)
		m.norms(m.Width, "ffn_norm")
		m.feedForward()
	})
	m.finish()
}

func qwen3(m *model) {
	m.start("Qwen3")
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm", "ffn_norm")
		m.norms(m.HeadWidth, "attn_q_norm", "attn_k_norm")
		m.attention(1)
		m.feedForward()
	})
	m.finish()
}

func qwen35(m *model) {
	m.start("Qwen3.5")
	pairs := int32(m.HeadWidth / 8)
	for key, value := range map[string]any{
		"full_attention_interval": m.Period, "ssm.conv_kernel": 4, "ssm.inner_size": m.DeltaHeads * m.DeltaWidth,
		"ssm.time_step_rank": m.DeltaHeads, "ssm.group_count": m.DeltaKeyHeads, "ssm.state_size": m.DeltaWidth,
		"rope.dimension_count": m.HeadWidth / 4, "rope.dimension_sections": []int32{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0},
	} {
		m.set(key, value)
	}
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm", "post_attention_norm")
		if m.isFullAttention() {
			m.norms(m.HeadWidth, "attn_q_norm", "attn_k_norm")
			m.attention(2)
		} else {
			m.deltaNet()
		}
		if m.feedForward(); m.Experts > 0 {
			m.set("expert_shared_feed_forward_length", m.FeedForward)
			m.floatMatrix("ffn_gate_inp_shexp", 1, m.Width)
			m.gatedBlock("_shexp")
		}
	})
	m.finish()
}

func gptOSS(m *model) {
	m.start("gpt-oss")
	m.slide()
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm", "post_attention_norm")
		m.norms(m.Heads, "attn_sinks")
		m.attention(1)
		m.feedForward()
		m.biases("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
	})
	m.finish()
}

func gemma3(m *model) {
	m.start("Gemma 3")
	m.slide()
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
		m.norms(m.HeadWidth, "attn_q_norm", "attn_k_norm")
		m.attention(1)
		m.gatedBlock("")
	})
	m.finish()
}

func gemma4(m *model) {
	const perLayer = 32
	m.RopeFrequencies = true
	m.start("Gemma 4")
	m.slide()
	for key, value := range map[string]any{
		"attention.key_length_swa": m.HeadWidth, "attention.value_length_swa": m.HeadWidth, "attention.shared_kv_layers": m.Layers / 2,
		"embedding_length_per_layer_input": perLayer, "final_logit_softcapping": float32(30),
	} {
		m.set(key, value)
	}
	m.floatMatrix("per_layer_token_embd", 1, m.Layers*perLayer, m.Vocab)
	m.floatMatrix("per_layer_model_proj", 1, m.Width, m.Layers*perLayer)
	m.norms(perLayer, "per_layer_proj_norm")
	m.eachLayer(func() {
		m.norms(m.Width, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm")
		m.norms(m.HeadWidth, "attn_k_norm")
		// The architecture does not scale its scores, so the gains must.
		m.floats("attn_q_norm.weight", func(rng *rand.Rand, i int) float32 { return gain(rng, i) / 6 }, m.HeadWidth)
		m.norms(1, "layer_output_scale")
		m.attention(1)
		m.gatedBlock("")
		m.matrix("inp_gate", 1, m.Width, perLayer)
		m.floatMatrix("proj", 1, perLayer, m.Width)
	})
	m.finish()
}

func bert(m *model) {
	const meanPooling, rankPooling = 1, 4
	m.metadata, m.KVHeads = wordPieces(m.Vocab), m.Heads
	m.start("BERT")
	m.set("attention.causal", false)
	m.set("attention.layer_norm_epsilon", float32(1e-12))
	m.set("attention.layer_norm_rms_epsilon", nil)
	m.set("pooling_type", meanPooling)
	m.floatMatrix("token_types", 1, m.Width, 2)
	m.floatMatrix("position_embd", 1, m.Width, m.Context)
	m.norms(m.Width, "token_embd_norm")
	m.biases("token_embd_norm")
	m.eachLayer(func() {
		m.attention(1)
		m.matrix("ffn_up", 1, m.Width, m.FeedForward)
		m.matrix("ffn_down", 0.5, m.FeedForward, m.Width)
		m.norms(m.Width, "attn_output_norm", "layer_output_norm")
		m.biases("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down", "attn_output_norm", "layer_output_norm")
	})
	if m.Rerank {
		m.set("pooling_type", rankPooling)
		m.matrix("cls", 1, m.Width, m.Width)
		m.floatMatrix("cls.output", 4, m.Width, 1)
		m.biases("cls", "cls.output")
	}
}
