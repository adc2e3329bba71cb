"""The tiny model of each family: its config.json, and its tensors as transformers has them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

Shape = list[int]
Shapes = dict[str, Shape]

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
    # Whether the tensors are as save_pretrained writes them, where that is not how transformers holds them.
    saved: bool = False
    # publish returns what a checkpoint has in place of a tensor.
    publish: Callable[[str, Shape], Shapes] = lambda name, shape: {name: shape}

    @property
    def config(self) -> dict[str, Any]:
        model_type = getattr(transformers, self.architecture).config_class.model_type
        return {"architectures": [self.architecture], "model_type": model_type, "dtype": "bfloat16"} | self.keys

    def shapes(self) -> Shapes:
        return {part: shape for name, whole in self.plain_shapes().items() for part, shape in self.publish(name, whole).items()}

    def plain_shapes(self) -> Shapes:
        config = getattr(transformers, self.architecture).config_class.from_dict(deepcopy(self.config))
        with torch.device("meta"):
            model = getattr(transformers, self.architecture)(config) if self.saved else transformers.AutoModel.from_config(config.get_text_config())
        if self.saved:
            tensors = {name: tensor for name, tensor in model.state_dict().items() if name != "lm_head.weight" or not config.tie_word_embeddings}
            shapes = {name: list(tensor.shape) for name, tensor in revert_weight_conversion(model, tensors).items()}
            return shapes | {name: [2, 2] for name in self.others}
        tensors = revert_weight_conversion(model, model.state_dict()) if self.root == "" else model.state_dict()
        shapes = {self.root + name: list(tensor.shape) for name, tensor in tensors.items()}
        if self.root and not config.tie_word_embeddings:
            shapes[self.head + "weight"] = shapes[self.root + "embed_tokens.weight"]
        return shapes | {name: [2, 2] for name in self.others}


GEMMA4 = SIZES | {"model_type": "gemma4_text", "head_dim": 16, "sliding_window": 8, "final_logit_softcapping": 30.0, "vocab_size_per_layer_input": 304,
                  "layer_types": ["sliding_attention", "full_attention"] * 2}
SMALL = SIZES | {"num_hidden_layers": 2, "intermediate_size": 96, "bos_token_id": 280, "eos_token_id": 282, "pad_token_id": None}
GRANITE = SMALL | {"attention_multiplier": 0.125, "embedding_multiplier": 3.0, "residual_multiplier": 0.5, "logits_scaling": 2.0, "rope_theta": 1e5}
GRANITE_HYBRID = GRANITE | {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 96, "tie_word_embeddings": True,
                            "mamba_n_heads": 4, "mamba_d_head": 32, "mamba_n_groups": 1, "mamba_d_state": 16, "mamba_d_conv": 4, "mamba_expand": 2}
QWEN_EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True}
DELTA_NET = {"head_dim": 32, "linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 8, "linear_value_head_dim": 16,
             "layer_types": ["linear_attention", "full_attention"]}
SHARED_EXPERT = {"shared_expert_intermediate_size": 96}
LFM = {key: value for key, value in SMALL.items() if key != "rms_norm_eps"} | {"norm_eps": 1e-4, "layer_types": ["conv", "full_attention"]}
ROUTED = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "n_shared_experts": 2, "first_k_dense_replace": 1,
          "routed_scaling_factor": 1.5, "norm_topk_prob": True, "n_group": 1, "topk_group": 1}
LATENT = SMALL | ROUTED | {"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 24}
NEMOTRON = SMALL | {
    "num_hidden_layers": 4, "head_dim": 32, "layer_norm_epsilon": 1e-5,
    "mamba_num_heads": 8, "mamba_head_dim": 16, "n_groups": 2, "ssm_state_size": 16, "conv_kernel": 4}


def saved(architecture: str, keys: dict[str, Any], *others: str) -> Family:
    return Family(architecture, "llama3", keys, others=list(others), saved=True)


def transposed(name: str, shape: Shape) -> Shapes:
    return {name: [shape[0], shape[2], shape[1]] if ".experts." in name else shape}


def mxfp4(name: str, shape: Shape) -> Shapes:
    if ".experts." not in name or name.endswith("_bias"):
        return {name: shape}
    blocks = [shape[0], shape[2], shape[1] // 32]
    return {name + "_blocks": [*blocks, 16], name + "_scales": blocks}


def fp8(name: str, shape: Shape) -> Shapes:
    if not name.endswith(("proj.weight", "mqa.weight")):
        return {name: shape}
    return {name: shape, name + "_scale_inv": [-(-length // 64) for length in shape]}


def with_head(block: str, extras: Shapes) -> Callable[[str, Shape], Shapes]:
    """Publishes an MTP head whose block is like layer 1."""
    return lambda name, shape: {name: shape} | ({block + name.split("layers.1.")[1]: shape} | extras if "layers.1." in name else {})


QWEN_HEAD = {"mtp.fc.weight": [64, 128]} | {f"mtp.{name}.weight": [64] for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
GLM_HEAD = {"model.layers.2.eh_proj.weight": [64, 128]} | {f"model.layers.2.{name}.weight": [64] for name in ("enorm", "hnorm", "shared_head.norm")}

FAMILIES = {
    "qwen35-mtp": Family("Qwen3_5ForCausalLM", "llama3", SMALL | DELTA_NET | {"mtp_num_hidden_layers": 1},
                         saved=True, publish=with_head("mtp.layers.0.", QWEN_HEAD)),
    "glm4moelite-mtp": Family("Glm4MoeLiteForCausalLM", "llama3", LATENT | {"scoring_func": "sigmoid", "num_nextn_predict_layers": 1},
                              saved=True, publish=with_head("model.layers.2.", GLM_HEAD)),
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
    "granite": saved("GraniteForCausalLM", GRANITE),
    "granite4": saved("GraniteMoeHybridForCausalLM", GRANITE_HYBRID | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"}),
    "smollm3": saved("SmolLM3ForCausalLM", SMALL | {"no_rope_layer_interval": 2}),
    "gpt2": saved("GPT2LMHeadModel", {"n_layer": 2, "n_embd": 64, "n_head": 4, "n_positions": 96, "n_ctx": 96, "vocab_size": 304,
                                      "bos_token_id": 280, "eos_token_id": 282}),
    "granitemoe": saved("GraniteMoeForCausalLM", GRANITE | {"num_local_experts": 3, "num_experts_per_tok": 2}),
    "granitehybrid": saved("GraniteMoeHybridForCausalLM", GRANITE_HYBRID | {
        "layer_types": ["mamba", "attention"], "position_embedding_type": "nope", "num_local_experts": 3, "num_experts_per_tok": 2, "intermediate_size": 32}),
    "gemma2": Family("Gemma2ForCausalLM", "mistral", SIZES | {
        "num_hidden_layers": 2, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8, "attn_logit_softcapping": 5.0}),
    "glm4": saved("Glm4ForCausalLM", SMALL | {"head_dim": 32}),
    "apertus": saved("ApertusForCausalLM", SMALL | {"rope_parameters": {
        "rope_type": "llama3", "rope_theta": 65536.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256}}),
    # llama-quantize has rules for eight experts, which show where rows are wide enough for K types.
    "mixtral": saved("MixtralForCausalLM", SMALL | {
        "num_hidden_layers": 1, "head_dim": 64, "num_key_value_heads": 1, "intermediate_size": 32, "num_local_experts": 8, "num_experts_per_tok": 2}),
    "qwen3moe": saved("Qwen3MoeForCausalLM", SMALL | QWEN_EXPERTS | {"head_dim": 32}),
    "qwen3vlmoe": Family("Qwen3VLMoeForConditionalGeneration", "llama3", {
        "tie_word_embeddings": False, "vision_config": {"deepstack_visual_indexes": [1, 2]},
        "text_config": SMALL | QWEN_EXPERTS | {"num_hidden_layers": 1, "head_dim": 32, "rope_theta": 5e6,
                                               "rope_scaling": {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}},
    }, root="model.language_model.", publish=transposed),
    "qwen35moe": Family("Qwen3_5MoeForConditionalGeneration", "llama3", {
        "tie_word_embeddings": False,
        "text_config": {key: value for key, value in (SMALL | QWEN_EXPERTS | DELTA_NET | SHARED_EXPERT).items() if key not in ("intermediate_size", "norm_topk_prob")} | {
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}},
    }, root="model.language_model."),
    "qwen3next": saved("Qwen3NextForCausalLM", SMALL | QWEN_EXPERTS | DELTA_NET | SHARED_EXPERT, "mtp.fc.weight"),
    "gemma4-experts": Family("Gemma4ForCausalLM", "characters", GEMMA4 | {
        "num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "hidden_size_per_layer_input": 0, "global_head_dim": 32,
        "intermediate_size": 96, "enable_moe_block": True, "num_experts": 3, "top_k_experts": 2, "moe_intermediate_size": 32}),
    "gemma4-unified": Family("Gemma4UnifiedForConditionalGeneration", "characters", {
        "text_config": {key: value for key, value in GEMMA4.items() if key != "vocab_size_per_layer_input"} | {
            "model_type": "gemma4_unified_text", "num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"],
            "intermediate_size": 96, "global_head_dim": 32, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    }, root="model.language_model.", others=["model.vision_embedder.patch_dense.weight", "model.embed_audio.embedding_projection.weight"]),
    "gpt-oss": saved("GptOssForCausalLM", SMALL | {"head_dim": 32, "sliding_window": 8, "num_local_experts": 3, "num_experts_per_tok": 2,
                                                   "rope_parameters": YARN | {"beta_fast": 32.0, "beta_slow": 1.0, "truncate": False}}),
    "lfm2": saved("Lfm2ForCausalLM", LFM | {"block_ff_dim": 130, "block_multiple_of": 32}),
    "lfm2moe": saved("Lfm2MoeForCausalLM", LFM | {"num_dense_layers": 1, "num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32}),
    "lfm3": saved("Lfm3ForCausalLM", LFM | {
        "num_hidden_layers": 3, "layer_types": ["conv", "sliding_attention", "full_attention"], "head_dim": 32, "sliding_window": 8}),
    "glm4moe": saved("Glm4MoeForCausalLM", SMALL | ROUTED | {"head_dim": 32, "attention_bias": True, "use_qk_norm": True}, "model.layers.2.eh_proj.weight"),
    "glm4moelite": saved("Glm4MoeLiteForCausalLM", LATENT | {"scoring_func": "sigmoid"}, "model.layers.2.eh_proj.weight"),
    "deepseek2": saved("DeepseekV2ForCausalLM", LATENT | {
        "norm_topk_prob": False, "scoring_func": "softmax", "rope_parameters": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}}),
    "deepseek3": saved("DeepseekV3ForCausalLM", LATENT | {"scoring_func": "sigmoid", "n_routed_experts": 6, "n_group": 3, "topk_group": 2}),
    "nemotron_h": saved("NemotronHForCausalLM", NEMOTRON | {"hybrid_override_pattern": "M-*-"}),
    "nemotron_h_moe": saved("NemotronHForCausalLM", NEMOTRON | {key: value for key, value in ROUTED.items() if key != "first_k_dense_replace"} | {
        "num_hidden_layers": 3, "hybrid_override_pattern": "ME*", "n_shared_experts": 1, "moe_shared_expert_intermediate_size": 96, "moe_latent_size": 32}),
}
FAMILIES["gpt-oss-mxfp4"] = replace(FAMILIES["gpt-oss"], publish=mxfp4, keys=FAMILIES["gpt-oss"].keys | {"quantization_config": {"quant_method": "mxfp4"}})
FAMILIES["deepseek3-fp8"] = replace(FAMILIES["deepseek3"], publish=fp8, keys=FAMILIES["deepseek3"].keys | {
    "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [64, 64]}})
