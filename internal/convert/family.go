package convert

import (
	"cmp"
	"encoding/json"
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
	{"llama", []string{"MixtralForCausalLM", "mixtral"}, mixtralDefaults, mixtral},
	{"mistral3", []string{"Mistral3ForConditionalGeneration", "Ministral3ForCausalLM", "mistral3", "ministral3"}, `{}`, mistral3},
	{"qwen2", []string{"Qwen2ForCausalLM", "Qwen2Model", "qwen2"}, `{"max_position_embeddings":32768}`, qwen2},
	{"qwen3", []string{"Qwen3ForCausalLM", "Qwen3Model", "qwen3"}, `{"max_position_embeddings":32768, "head_dim":128}`, qwen3},
	{"qwen3moe", []string{"Qwen3MoeForCausalLM", "qwen3_moe"}, `{"max_position_embeddings":32768, "num_key_value_heads":4}`, qwen3},
	{"qwen3vl", []string{"Qwen3VLForConditionalGeneration", "qwen3_vl"}, `{"max_position_embeddings":128000, "head_dim":128, "rope_theta":5e5}`, qwen3vl},
	{"qwen3vlmoe", []string{"Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe"}, `{"max_position_embeddings":128000, "rope_theta":5e5, "norm_topk_prob":true}`, qwen3vl},
	{"qwen3next", []string{"Qwen3NextForCausalLM", "qwen3_next"}, qwen35Defaults, qwen3Next},
	{"qwen35", []string{"Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM", "qwen3_5", "qwen3_5_text"}, qwen35Defaults, qwen35},
	{"qwen35moe", []string{"Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM", "qwen3_5_moe", "qwen3_5_moe_text"}, qwen35Defaults, qwen35},
	{"gemma2", []string{"Gemma2ForCausalLM", "gemma2"}, gemma2Defaults, gemma2},
	{"gemma3", []string{"Gemma3ForConditionalGeneration", "Gemma3ForCausalLM", "gemma3"}, gemma3Defaults, gemma3},
	{"gemma4", []string{"Gemma4ForConditionalGeneration", "Gemma4ForCausalLM", "gemma4"}, gemma4Defaults, gemma4},
	{"gemma4", []string{"Gemma4UnifiedForConditionalGeneration", "Gemma4UnifiedForCausalLM", "gemma4_unified"}, gemma4UnifiedDefaults, gemma4Unified},
	{"granite", []string{"GraniteForCausalLM", "granite"}, graniteDefaults, granite},
	{"granitemoe", []string{"GraniteMoeForCausalLM", "GraniteMoeSharedForCausalLM", "granitemoe", "granitemoeshared"}, graniteDefaults, graniteMoE},
	{"granitehybrid", []string{"GraniteMoeHybridForCausalLM", "granitemoehybrid"}, graniteHybridDefaults, graniteHybrid},
	{"nemotron_h", []string{"NemotronHForCausalLM", "nemotron_h"}, nemotronHDefaults, nemotronH},
	{"lfm2", []string{"Lfm2ForCausalLM", "lfm2"}, lfm2Defaults, lfm2},
	{"lfm2moe", []string{"Lfm2MoeForCausalLM", "lfm2_moe"}, lfm2MoEDefaults, lfm2MoE},
	{"lfm3", []string{"Lfm3ForCausalLM", "lfm3"}, lfm3Defaults, lfm3},
	{"glm4", []string{"Glm4ForCausalLM", "glm4"}, glm4Defaults, glm4},
	{"glm4moe", []string{"Glm4MoeForCausalLM", "glm4_moe"}, glm4MoEDefaults, glm4MoE},
	{"deepseek2", []string{"DeepseekV2ForCausalLM", "deepseek_v2"}, deepSeek2Defaults, deepSeek2},
	{"deepseek2", []string{"DeepseekV3ForCausalLM", "deepseek_v3"}, deepSeek3Defaults, deepSeek2},
	{"deepseek2", []string{"Glm4MoeLiteForCausalLM", "glm4_moe_lite"}, glm4MoELiteDefaults, deepSeek2},
	{"gpt-oss", []string{"GptOssForCausalLM", "gpt_oss"}, gptOSSDefaults, gptOSS},
	{"gpt2", []string{"GPT2LMHeadModel", "gpt2"}, gpt2Defaults, gpt2},
	{"smollm3", []string{"SmolLM3ForCausalLM", "smollm3"}, smolLM3Defaults, smolLM3},
	{"apertus", []string{"ApertusForCausalLM", "apertus"}, apertusDefaults, apertus},
	{"phi3", []string{"Phi3ForCausalLM", "phi3"}, `{"max_position_embeddings":4096, "original_max_position_embeddings":4096, "rms_norm_eps":1e-5}`, phi3},
	{"bert", []string{"BertModel", "BertForMaskedLM", "bert"}, bertDefaults, bert},
	{"bert", []string{"BertForSequenceClassification"}, bertDefaults, bertReranker},
	{"bert", []string{"XLMRobertaModel", "XLMRobertaForMaskedLM", "RobertaModel", "RobertaForMaskedLM", "xlm-roberta", "roberta"}, robertaDefaults, roberta},
	{"bert", []string{"XLMRobertaForSequenceClassification", "RobertaForSequenceClassification"}, robertaDefaults, robertaReranker},
	{"mpnet", []string{"MPNetModel", "MPNetForMaskedLM", "mpnet"}, mpnetDefaults, mpnet},
	{"modern-bert", []string{"ModernBertModel", "ModernBertForMaskedLM", "modernbert"}, modernBERTDefaults, modernBERT},
	{"modern-bert", []string{"ModernBertForSequenceClassification"}, modernBERTDefaults, modernBERTReranker},
	{"gemma-embedding", []string{"Gemma3TextModel"}, gemma3Defaults, gemmaEmbedding},
	{"nomic-bert", []string{"NomicBertModel", "nomic_bert"}, nomicDefaults, nomicBERT},
}

// wrappers are the classes that see, and leave it to text_config to name the family.
var wrappers = []string{
	"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration", "LlavaForConditionalGeneration", "LlavaNextForConditionalGeneration",
	"idefics3", "smolvlm", "llava", "llava_next",
}

// wrappedDefaults are the sizes that a wrapper's text_config may leave out, by model_type.
var wrappedDefaults = map[string]string{
	"llama": `{"num_hidden_layers":32, "hidden_size":4096, "intermediate_size":11008, "num_attention_heads":32, "vocab_size":32000}`,
	"mistral": `{"num_hidden_layers":32, "hidden_size":4096, "intermediate_size":14336, "num_attention_heads":32, "vocab_size":32000,
		"num_key_value_heads":8, "max_position_embeddings":131072, "sliding_window":4096}`,
}

func hasClass(classes []string, class string) bool {
	return slices.ContainsFunc(classes, func(known string) bool { return strings.EqualFold(known, class) })
}

// findFamily also returns the family's defaults.
func (id identity) findFamily(class string) (*family, string, error) {
	defaults := ""
	if hasClass(wrappers, class) {
		class = "llama"
		_ = json.Unmarshal(id.Text["model_type"], &class) // It may be missing.
		defaults = wrappedDefaults[class]
	}
	f, err := findFamily(class)
	if err != nil {
		return nil, "", err
	}
	return f, cmp.Or(defaults, f.defaults), nil
}

func findFamily(class string) (*family, error) {
	var names []string
	for i, f := range families {
		if hasClass(f.classes, class) {
			return &families[i], nil
		}
		names = append(names, f.name)
	}
	// Every architecture that runs is here, so a GGUF of the model is no way out.
	slices.Sort(names)
	return nil, fmt.Errorf("the architecture %.80q is not supported; these are: %s", class, strings.Join(slices.Compact(names), ", "))
}
