package dialect

import (
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// gemma3 supplies what Ollama keeps in its code, and not in its files.
func (h *header) gemma3() {
	// Only the 1B and smaller models have a short context, and no scaling.
	const scaledContext = 131072
	byOllama := h.Metadata.Has(h.key("vision.block_count")) || !h.Metadata.Has(h.key("rope.freq_base"))
	if byOllama && h.integer("context_length") >= scaledContext {
		h.supply("rope.scaling.factor", float32(8))
	}
	h.alias("rope.freq_base", "rope.global.freq_base")
	h.alias("rope.freq_base_swa", "rope.local.freq_base")
	h.supply("rope.freq_base", float32(1e6))
	h.supply("attention.layer_norm_rms_epsilon", float32(1e-6))

	// The token for images comes after the last embedding.
	tokens, _ := h.Metadata.Strings(keyTokens)
	table, ok := h.Tensor("token_embd.weight")
	if last := len(tokens) - 1; ok && slices.Equal(table.Shape[1:], []int{last}) && tokens[last] == "<image_soft_token>" {
		h.Metadata[keyTokens] = tokens[:last]
	}

	// Google's first QAT files have this marker as an ordinary token, which no text could reach.
	const startOfTurn, control = 105, 3
	if types, _ := h.Metadata.Ints(keyTypes); h.hasToken(startOfTurn, "<start_of_turn>") && startOfTurn < len(types) && types[startOfTurn] != control {
		types = slices.Clone(types)
		types[startOfTurn], h.Metadata[keyTypes] = control, types
	}
}

func (h *header) gemma4() {
	if h.Metadata[keyModel] == "llama" && h.Metadata.Has("tokenizer.ggml.merges") {
		h.Metadata[keyModel] = "gemma4" // Ollama's scores are not those of SentencePiece.
	}
	h.renameTensors(".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale")
}

// gptOSS reads the names that Ollama chose before llama.cpp had any.
func (h *header) gptOSS() {
	old, renamed := h.key(""), gguf.Metadata{}
	h.architecture = "gpt-oss"
	for key, value := range h.Metadata {
		if name, ok := strings.CutPrefix(key, old); ok {
			key = h.key(name)
		}
		renamed[key] = value
	}
	h.Metadata, renamed[keyArchitecture] = renamed, h.architecture
	h.supply("rope.scaling.type", "yarn")
	h.namePreTokenizer("gpt-4o")
	h.renameTensors(".attn_out.weight", ".attn_output.weight", ".attn_out.bias", ".attn_output.bias",
		".attn_sinks", ".attn_sinks.weight", ".ffn_norm.weight", ".post_attention_norm.weight")
}

// llama knows Llama 3 by its vocabulary, since its first files are older than the key for pre-tokenizers.
func (h *header) llama() {
	if h.hasToken(128009, "<|eot_id|>") {
		h.namePreTokenizer("llama-bpe")
	}
}

func (h *header) mistral3() {
	h.alias("rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast")
	h.alias("rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow")
	h.alias("rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim")
	h.alias("attention.temperature_scale", "rope.scaling_beta")
	h.namePreTokenizer("tekken")
}

// phi3 gives the 4k models the window that their first files, Microsoft's among
// them, do not state. Without it their text falls apart after 2,048 tokens.
func (h *header) phi3() {
	if h.integer("context_length") == 4096 {
		h.supply("attention.sliding_window", uint32(2047))
	}
}

// qwen2 is for files of Qwen1.5, which are older than the key for pre-tokenizers.
func (h *header) qwen2() {
	if h.hasToken(151645, "<|im_end|>") {
		h.namePreTokenizer("qwen2")
	}
}

func (h *header) qwen35() {
	// Ollama lists the layers' key heads, with none in those of DeltaNet.
	if heads, _ := h.Metadata.Ints(h.key("attention.head_count_kv")); slices.Contains(heads, 0) {
		h.Metadata[h.key("attention.head_count_kv")] = slices.Max(heads)
	}
	h.renameTensors(".ssm_dt", ".ssm_dt.bias")
}
