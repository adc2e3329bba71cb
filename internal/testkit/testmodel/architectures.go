package testmodel

import (
	"maps"
	"slices"
)

// keys are an architecture's metadata, without its prefix.
type keys = map[string]any

// A family is what the model builder cannot say of a file. The builder gives the tensors.
type family struct {
	name string
	// optional matches those of the optional tensors that it has.
	optional string
	// describe adds its own keys, and may be nil.
	describe func(*model)
}

var families = map[string]family{
	"apertus":        {"Apertus", ``, apertus},
	"bert":           {"BERT", `token_types|\.bias`, bert},
	"deepseek2":      {"DeepSeek", `^blk\.0\.ffn_down\.weight|^blk\.[1-9].*ffn_down_shexp\.weight|exp_probs_b|attn_kv_a_mqa\.weight`, deepseek2},
	"gemma3":         {"Gemma 3", ``, (*model).slide},
	"gemma4":         {"Gemma 4", `attn_v\.weight|layer_output_scale`, gemma4},
	"gpt-oss":        {"gpt-oss", `^blk.*(attn_.|output|inp|exps)\.bias`, (*model).slide},
	"gpt2":           {"GPT-2", `^blk.*\.bias`, nil},
	"granitehybrid":  {"Granite", `ssm_in\.weight|conv1d\.bias`, graniteHybrid},
	"lfm2":           {"LFM2", `in_proj\.weight`, lfm},
	"lfm3":           {"LFM3", `in_proj\.weight|post_.*_norm`, lfm3},
	"llama":          {"Llama", ``, nil},
	"nemotron_h_moe": {"Nemotron", `ssm_in\.weight|conv1d\.bias|exp_probs_b`, nemotron},
	"qwen3":          {"Qwen3", ``, nil},
	"qwen3moe":       {"Qwen3", ``, nil},
	"qwen35":         {"Qwen3.5", ``, qwen35},
	"qwen35moe":      {"Qwen3.5", `_shexp\.weight`, qwen35},
}

// Architectures lists the values of Options.Architecture. Between them they have every op and kind of state.
func Architectures() []string { return slices.Sorted(maps.Keys(families)) }

// slide gives a window to all layers but those of full attention.
func (m *model) slide() {
	m.set(keys{"attention.sliding_window": m.Window, "attention.sliding_window_pattern": byKind(m, true, false)})
}

// byKind lists a value for each layer: one for those of full attention, and the usual one for the others.
func byKind[T any](m *model, usual, full T) []T {
	list := slices.Repeat([]T{usual}, m.Layers)
	for i := m.Period - 1; i < m.Layers; i += m.Period {
		list[i] = full
	}
	return list
}

// hybrid takes attention out of all layers but those of full attention.
func (m *model) hybrid() { m.set(keys{"attention.head_count_kv": byKind(m, 0, uint32(m.KVHeads))}) }

func (m *model) mamba2() {
	m.hybrid()
	m.set(keys{"ssm.conv_kernel": 4, "ssm.inner_size": 2 * m.Width, "ssm.time_step_rank": m.Width / 32, "ssm.group_count": 1, "ssm.state_size": 32})
}

func qwen35(m *model) {
	pairs := int32(m.HeadWidth / 8)
	m.set(keys{
		"full_attention_interval": m.Period, "ssm.conv_kernel": 4, "ssm.inner_size": m.Heads * m.HeadWidth,
		"ssm.time_step_rank": m.Heads, "ssm.group_count": m.KVHeads, "ssm.state_size": m.HeadWidth,
		"rope.dimension_count": m.HeadWidth / 4, "rope.dimension_sections": []int32{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0},
	})
	if m.Head {
		m.set(keys{"block_count": m.Layers + 1, "nextn_predict_layers": 1})
	}
	if m.Experts > 0 {
		m.set(keys{"expert_shared_feed_forward_length": m.FeedForward})
	}
}

func gemma4(m *model) {
	m.RopeFrequencies = true
	m.slide()
	m.set(keys{
		"attention.key_length_swa": m.HeadWidth, "attention.value_length_swa": m.HeadWidth, "attention.shared_kv_layers": m.Layers / 2,
		"embedding_length_per_layer_input": 32, "final_logit_softcapping": float32(30),
	})
}

func bert(m *model) {
	const meanPooling, rankPooling = 1, 4
	m.set(keys{
		"attention.head_count_kv": m.Heads, "attention.causal": false, "pooling_type": meanPooling,
		"attention.layer_norm_epsilon": float32(1e-12), "attention.layer_norm_rms_epsilon": nil,
	})
	if m.Rerank {
		m.set(keys{"pooling_type": rankPooling})
	}
}

func apertus(m *model) {
	for key, value := range map[string]float32{"alpha_p": -1, "alpha_n": 0.5, "beta": 0.5, "eps": -1e-6} {
		m.metadata["xielu."+key] = value
	}
}

func deepseek2(m *model) {
	const rotated = 32
	m.set(keys{
		"attention.head_count_kv": 1, "attention.q_lora_rank": m.Width, "attention.kv_lora_rank": m.HeadWidth, "rope.dimension_count": rotated,
		"attention.key_length": m.HeadWidth + rotated, "attention.key_length_mla": m.HeadWidth + rotated, "attention.value_length_mla": m.HeadWidth,
		"leading_dense_block_count": 1, "expert_shared_count": 1, "expert_gating_func": 2, "expert_weights_norm": true, "expert_weights_scale": float32(1.8),
	})
}

func graniteHybrid(m *model) {
	m.mamba2()
	m.set(keys{"rope.scaling.finetuned": false, "embedding_scale": float32(2), "residual_scale": float32(0.5), "logit_scale": float32(1.5)})
}

func lfm(m *model) {
	m.hybrid()
	m.set(keys{"shortconv.l_cache": 3})
}

// lfm3's attention always slides.
func lfm3(m *model) {
	lfm(m)
	m.set(keys{"attention.sliding_window": m.Window, "attention.sliding_window_pattern": byKind(m, false, true)})
}

// nemotron has experts in its last layer.
func nemotron(m *model) {
	m.mamba2()
	lengths := make([]uint32, m.Layers)
	lengths[m.Layers-1] = uint32(m.FeedForward)
	m.set(keys{"ssm.group_count": 2, "feed_forward_length": lengths, "expert_shared_feed_forward_length": m.FeedForward})
}
