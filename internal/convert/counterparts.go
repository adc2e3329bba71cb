package convert

import (
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// The modules of transformers that PEFT adapts, by their names in GGUF. A family's
// function knows the same from config.json, which a GGUF model lacks; a test holds
// the two equal.
var (
	decoderModules = map[string]string{
		"token_embd": "embed_tokens",
		"attn_q":     "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
		"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
	}
	// ownModules add to those or replace them.
	ownModules = map[string]map[string]string{
		"mistral3": nil, "smollm3": nil, "qwen2": nil, "qwen3": nil, "qwen3vl": nil, "gemma2": nil, "gemma3": nil, "apertus": nil,
		"llama":      {"ffn_gate_inp": "block_sparse_moe.gate"},
		"qwen3moe":   {"ffn_gate_inp": "mlp.gate"},
		"qwen3vlmoe": {"ffn_gate_inp": "mlp.gate"},
		"gpt-oss":    {"ffn_gate_inp": "mlp.router"},
		"glm4":       {"ffn_up": "mlp.gate_up_proj"},
		"phi3":       {"attn_qkv": "self_attn.qkv_proj", "ffn_up": "mlp.gate_up_proj"},
		"gemma4": {
			"per_layer_token_embd": "embed_tokens_per_layer", "per_layer_model_proj": "per_layer_model_projection",
			"inp_gate": "per_layer_input_gate", "proj": "per_layer_projection", "ffn_gate_inp": "router.proj",
		},
		"qwen35": {
			"attn_qkv": "linear_attn.in_proj_qkv", "attn_gate": "linear_attn.in_proj_z", "ssm_beta": "linear_attn.in_proj_b",
			"ssm_alpha": "linear_attn.in_proj_a", "ssm_out": "linear_attn.out_proj",
		},
		"bert": {
			"token_embd": "embeddings.word_embeddings", "position_embd": "embeddings.position_embeddings",
			"token_types": "embeddings.token_type_embeddings", "cls": "pooler.dense", "cls.output": "classifier",
			"attn_q": "attention.self.query", "attn_k": "attention.self.key", "attn_v": "attention.self.value",
			"attn_output": "attention.output.dense", "ffn_up": "intermediate.dense", "ffn_down": "output.dense",
		},
		"nomic-bert": {
			"token_embd": "embeddings.word_embeddings", "token_types": "embeddings.token_type_embeddings",
			"attn_qkv": "attn.Wqkv", "attn_output": "attn.out_proj", "ffn_up": "mlp.fc11", "ffn_gate": "mlp.fc12", "ffn_down": "mlp.fc2",
		},
	}
	ownLayers = map[string]string{"bert": "encoder.layer", "nomic-bert": "encoder.layers"}
)

// sourceCounterparts are those of tensors that come from safetensors, but for stacks of matrices.
func sourceCounterparts(tensors []tensor) map[string][]counterpart {
	counterparts := map[string][]counterpart{}
	for _, t := range tensors {
		if name := shortName(t.name); t.shard != nil && len(t.Shape) < 3 {
			counterparts[name] = append(counterparts[name], counterpart{t.Name, t.traits})
		}
	}
	return counterparts
}

// ggufCounterparts are those of a GGUF model's matrices and their biases, or nil
// for an architecture without a table of modules.
func ggufCounterparts(file *gguf.File) map[string][]counterpart {
	architecture, _ := file.Metadata.String("general.architecture")
	own, known := ownModules[architecture]
	if !known {
		return nil
	}
	layers := "layers"
	if name, found := ownLayers[architecture]; found {
		layers = name
	}
	counterparts := map[string][]counterpart{}
	for _, t := range file.Tensors {
		prefix, name := "", t.Name
		if parts := strings.SplitN(name, ".", 3); len(parts) == 3 && parts[0] == "blk" {
			prefix, name = layers+"."+parts[1]+".", parts[2]
		}
		dot := max(strings.LastIndexByte(name, '.'), 0)
		source, found := own[name[:dot]]
		if !found {
			source, found = decoderModules[name[:dot]]
		}
		if order, fits := orderIn(file.Metadata, architecture, name[:dot], t); found && fits {
			counterparts[prefix+source+name[dot:]] = []counterpart{{t.Name, order}}
		}
	}
	return counterparts
}

// orderIn returns how a module's rows and columns lie in a GGUF model, and whether
// its metadata fits the tensor.
func orderIn(metadata gguf.Metadata, architecture, module string, t gguf.Tensor) (_ traits, fits bool) {
	key := func(name string) int {
		n, _ := metadata.Int(architecture + "." + name)
		return max(n, 0)
	}
	rows := t.Shape[len(t.Shape)-1]
	switch {
	case slices.Contains([]string{"llama", "mistral3", "smollm3"}, architecture) && (module == "attn_q" || module == "attn_k"):
		heads := key("attention.head_count")
		if shared := key("attention.head_count_kv"); module == "attn_k" && shared > 0 {
			heads = shared
		}
		return neighbourPairs(rows / max(heads, 1)), heads > 0 && heads <= rows && rows%(2*heads) == 0
	case architecture != "qwen35" || !slices.Contains([]string{"attn_qkv", "attn_gate", "ssm_beta", "ssm_alpha", "ssm_out"}, module):
		return traits{}, true
	}
	keyHeads, heads, values := key("ssm.group_count"), key("ssm.time_step_rank"), key("ssm.inner_size")
	if keyHeads == 0 || heads == 0 || heads > values || heads%keyHeads != 0 || values%heads != 0 {
		return traits{}, false
	}
	d, width := deltaNet{KeyHeads: uint32(keyHeads), ValueHeads: uint32(heads)}, uint32(values/heads)
	switch module {
	case "ssm_out":
		return traits{sourceColumn: d.tiled(0, width)}, t.Shape[0] == values
	case "ssm_beta", "ssm_alpha":
		return traits{sourceRow: d.tiled(0, 1)}, rows == heads
	}
	return traits{sourceRow: d.tiled(uint32(rows-values), width)}, rows >= values // The values come last.
}
