"""The tiny model of each family: its config.json, and its tensors as transformers has them."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

SIZES = {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2,
         "vocab_size": 304, "max_position_embeddings": 512, "rms_norm_eps": 1e-5}
YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 128}


@dataclass
class Family:
    architecture: str
    tokenizer: str  # the folder with its other files
    keys: dict[str, Any]
    # These describe the checkpoints of models that also see: where the language model is, and some other tensors.
    root: str = "model."
    head: str = "lm_head."
    others: list[str] = field(default_factory=list)

    @property
    def config(self) -> dict[str, Any]:
        model_type = getattr(transformers, self.architecture).config_class.model_type
        return {"architectures": [self.architecture], "model_type": model_type, "dtype": "bfloat16"} | self.keys

    def shapes(self) -> dict[str, list[int]]:
        config = getattr(transformers, self.architecture).config_class.from_dict(deepcopy(self.config))
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config.get_text_config())
        tensors = revert_weight_conversion(model, model.state_dict()) if self.root == "" else model.state_dict()
        shapes = {self.root + name: list(tensor.shape) for name, tensor in tensors.items()}
        if self.root and not config.tie_word_embeddings:
            shapes[self.head + "weight"] = shapes[self.root + "embed_tokens.weight"]
        return shapes | {name: [2, 2] for name in self.others}


GEMMA4 = SIZES | {"model_type": "gemma4_text", "head_dim": 16, "sliding_window": 8, "final_logit_softcapping": 30.0, "vocab_size_per_layer_input": 304,
                  "layer_types": ["sliding_attention", "full_attention"] * 2}

FAMILIES = {
    "qwen2": Family("Qwen2ForCausalLM", "llama3", SIZES | {"num_hidden_layers": 9, "rope_theta": 1e6, "sliding_window": 64, "use_sliding_window": False}),
    # Wide enough for K types throughout.
    "qwen3": Family("Qwen3ForCausalLM", "llama3", SIZES | {
        "hidden_size": 256, "num_hidden_layers": 2, "head_dim": 16, "intermediate_size": 40, "tie_word_embeddings": True, "rope_parameters": YARN}),
    "qwen3vl": Family("Qwen3VLForConditionalGeneration", "llama3", {
        "tie_word_embeddings": False, "vision_config": {"deepstack_visual_indexes": [1, 2]},
        "text_config": SIZES | {"num_hidden_layers": 1, "head_dim": 32, "rope_theta": 5e6,
                                "rope_scaling": {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}},
    }, root="model.language_model.", others=["model.visual.pos_embed.weight"]),
    "qwen35": Family("Qwen3_5ForConditionalGeneration", "llama3", {
        "tie_word_embeddings": True,
        "text_config": SIZES | {"head_dim": 32, "linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 8, "linear_value_head_dim": 16,
                                "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}},
    }, root="model.language_model.", others=["model.visual.pos_embed.weight", "mtp.fc.weight"]),
    "mistral3": Family("Mistral3ForConditionalGeneration", "llama3", {
        "tie_word_embeddings": False,
        "text_config": SIZES | {"model_type": "ministral3", "num_hidden_layers": 1, "head_dim": 32, "sliding_window": None, "pad_token_id": 11,
                                "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1, "beta_fast": 32.0, "beta_slow": 1.0}},
    }, root="language_model.model.", head="language_model.lm_head.", others=["vision_tower.ln_pre.weight", "multi_modal_projector.norm.weight"]),
    "gemma3": Family("Gemma3ForConditionalGeneration", "mistral", {
        "text_config": SIZES | {"model_type": "gemma3_text", "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8,
                                "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    }, root="language_model.model.", others=["vision_tower.vision_model.post_layernorm.weight"]),
    # Per-layer embeddings and shared caches, as in E2B.
    "gemma4": Family("Gemma4ForConditionalGeneration", "characters", {
        "dtype": "float32",
        "text_config": GEMMA4 | {"global_head_dim": 32, "hidden_size_per_layer_input": 64, "num_kv_shared_layers": 2, "use_double_wide_mlp": True},
    }, root="model.language_model.", others=["model.embed_vision.embedding_projection.weight", "model.audio_tower.output_proj.weight"]),
    # Keys that serve as values, as in 31B, and the keys that transformers 5 writes.
    "gemma4-large": Family("Gemma4ForCausalLM", "characters", GEMMA4 | {
        "hidden_size_per_layer_input": 0, "attention_k_eq_v": True,
        "per_layer_config": {layer: {"head_dim": 32, "num_key_value_heads": 1} for layer in "13"}}),
    "phi3": Family("Phi3ForCausalLM", "mistral", SIZES | {
        "original_max_position_embeddings": 128, "partial_rotary_factor": 0.75, "sliding_window": 100, "pad_token_id": 0,
        "rope_scaling": {"type": "longrope", "long_factor": [1, 2, 3, 4, 5, 6.5], "short_factor": [1, 1, 1.1, 1.2, 1.3, 1.4]}}),
    "bert": Family("BertModel", "wordpiece", {
        "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 4, "vocab_size": 12, "max_position_embeddings": 16,
    }, root=""),
    "nomic-bert": Family("NomicBertModel", "wordpiece", {
        "n_layer": 2, "num_hidden_layers": 2, "n_embd": 64, "hidden_size": 64, "n_inner": 256, "intermediate_size": 256, "n_head": 4, "num_attention_heads": 4,
        "vocab_size": 12, "n_positions": 8192, "rotary_emb_base": 1000, "activation_function": "swiglu", "causal": False, "prenorm": False,
        "qkv_proj_bias": False, "mlp_fc1_bias": False, "mlp_fc2_bias": False, "layer_norm_epsilon": 1e-12,
        "rotary_emb_fraction": 1.0, "rotary_emb_interleaved": False, "rotary_emb_scale_base": None,
    }, root=""),
}
