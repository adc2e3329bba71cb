package convert

import (
	"fmt"
	"slices"
	"strings"
)

// family is a GGUF architecture and the classes of transformers that convert to it.
type family struct {
	name    string
	classes []string // as config.json's architectures or model_type name them
	// defaults is the JSON of what transformers assumes where config.json is silent.
	defaults string
	build    func(*builder)
}

const gemmaDefaults = `"hidden_size":2304, "intermediate_size":9216, "num_attention_heads":8, "num_key_value_heads":4, "head_dim":256,
	"max_position_embeddings":131072, "tie_word_embeddings":true, "rope_theta":1e6, "rope_local_base_freq":1e4,
	"hidden_activation":"gelu_pytorch_tanh"`

var families = []family{
	{"llama", []string{"LlamaForCausalLM", "llama"}, `{}`, llama},
	{"llama", []string{"MistralForCausalLM", "mistral"}, `{}`, mistral},
	{"mistral3", []string{"Mistral3ForConditionalGeneration", "Ministral3ForCausalLM", "mistral3", "ministral3"}, `{}`, mistral3},
	{"qwen2", []string{"Qwen2ForCausalLM", "Qwen2Model", "qwen2"}, `{"max_position_embeddings":32768}`, qwen2},
	{"qwen3", []string{"Qwen3ForCausalLM", "Qwen3Model", "qwen3"}, `{"max_position_embeddings":32768, "head_dim":128}`, qwen3},
	{"qwen3vl", []string{"Qwen3VLForConditionalGeneration", "qwen3_vl"}, `{"max_position_embeddings":128000, "head_dim":128, "rope_theta":5e5}`, qwen3vl},
	{"qwen35", []string{"Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM", "qwen3_5", "qwen3_5_text"}, qwen35Defaults, qwen35},
	{"gemma3", []string{"Gemma3ForConditionalGeneration", "Gemma3ForCausalLM", "gemma3"}, gemma3Defaults, gemma3},
	{"gemma4", []string{"Gemma4ForConditionalGeneration", "Gemma4ForCausalLM", "gemma4"}, gemma4Defaults, gemma4},
	{"phi3", []string{"Phi3ForCausalLM", "phi3"}, `{"max_position_embeddings":4096, "original_max_position_embeddings":4096, "rms_norm_eps":1e-5}`, phi3},
	{"bert", []string{"BertModel", "BertForMaskedLM", "bert"}, bertDefaults, bert},
	{"bert", []string{"BertForSequenceClassification"}, bertDefaults, bertReranker},
	{"nomic-bert", []string{"NomicBertModel", "nomic_bert"}, nomicDefaults, nomicBERT},
}

func findFamily(class string) (*family, error) {
	var names []string
	for i, f := range families {
		if slices.ContainsFunc(f.classes, func(known string) bool { return strings.EqualFold(known, class) }) {
			return &families[i], nil
		}
		names = append(names, f.name)
	}
	return nil, fmt.Errorf("the architecture %.80q does not convert, only dense %s do; use a GGUF of the model",
		class, strings.Join(slices.Compact(names), ", "))
}
