"""The small models that goldens.py makes: each has every trait of its family."""

from dataclasses import dataclass, field
from typing import Any

VOCAB = 32
WINDOW = 24


@dataclass
class Case:
    model: str  # the class in transformers
    config: dict[str, Any]
    converter: dict[str, Any] = field(default_factory=dict)  # options of llama.cpp's converter
    context: int = 256
    second_text: int = 0
    ranks: bool = False  # by the logits of two tokens
    # Why llama.cpp cannot be a reference for this case.
    not_llama_cpp: str = ""

    @property
    def embeds(self) -> bool:
        return self.model.endswith("Model") and "LMHead" not in self.model


def config(**changes: Any) -> dict[str, Any]:
    return {
        "vocab_size": VOCAB, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024,
        "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
    } | changes


def rope(kind: str = "default", theta: float = 500.0, **more: Any) -> dict[str, Any]:
    """A low base makes even the slowest pairs turn within a short text."""
    return {"rope_type": kind, "rope_theta": theta} | more


def yarn(**more: Any) -> dict[str, Any]:
    return rope("yarn", factor=4.0, original_max_position_embeddings=256) | more


def phi3(original: int, **changes: Any) -> dict[str, Any]:
    factors = {"short_factor": [1 + i / 4 for i in range(6)], "long_factor": [1.0 + 2 * i for i in range(6)]}
    parameters = rope("longrope", partial_rotary_factor=0.75, original_max_position_embeddings=original, **factors)
    return config(original_max_position_embeddings=original, rope_parameters=parameters, **changes)


def gpt_oss(truncate: bool) -> dict[str, Any]:
    return config(head_dim=32, sliding_window=WINDOW, intermediate_size=32, num_local_experts=4, num_experts_per_tok=2,
                  rope_parameters=yarn(truncate=truncate))


def gemma3(**changes: Any) -> dict[str, Any]:
    parameters = {"full_attention": rope("linear", 2000.0, factor=8.0), "sliding_attention": rope(theta=100.0)}
    return config(head_dim=32, sliding_window=WINDOW, rope_parameters=parameters, intermediate_size=32) | changes


def gemma4(layers: int, **changes: Any) -> dict[str, Any]:
    parameters = {"full_attention": rope("proportional", partial_rotary_factor=0.25), "sliding_attention": rope(theta=100.0)}
    return config(
        num_hidden_layers=layers, layer_types=["sliding_attention", "full_attention"] * (layers // 2), intermediate_size=32,
        head_dim=16, global_head_dim=32, sliding_window=WINDOW, rope_parameters=parameters,
        final_logit_softcapping=6.0, vocab_size_per_layer_input=VOCAB, **changes)


def qwen35(**changes: Any) -> dict[str, Any]:
    return config(
        num_hidden_layers=4, head_dim=32, linear_key_head_dim=16, linear_value_head_dim=16,
        linear_num_key_heads=2, linear_num_value_heads=4,
        rope_parameters=rope(partial_rotary_factor=0.5, mrope_section=[3, 3, 2], mrope_interleaved=True), **changes)


def qwen3vl(**changes: Any) -> dict[str, Any]:
    text = config(head_dim=16, rope_parameters=rope(mrope_section=[3, 3, 2], mrope_interleaved=True), **changes)
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2,
              "out_hidden_size": 64, "num_position_embeddings": 4, "deepstack_visual_indexes": [0]}
    return {"text_config": text, "vision_config": vision}


def bert(**changes: Any) -> dict[str, Any]:
    return config(num_key_value_heads=4, max_position_embeddings=128) | changes


def modern_bert(**changes: Any) -> dict[str, Any]:
    parameters = {"full_attention": rope(theta=2000.0), "sliding_attention": rope(theta=100.0)}
    return bert(num_hidden_layers=4, local_attention=WINDOW, global_attn_every_n_layers=3, rope_parameters=parameters,
                cls_token_id=1, sep_token_id=2, layer_norm_eps=1e-5, **changes)


def granite(**changes: Any) -> dict[str, Any]:
    return config(embedding_multiplier=3.0, residual_multiplier=0.6, attention_multiplier=0.35, logits_scaling=1.5, rope_parameters=rope()) | changes


def granite_hybrid(**changes: Any) -> dict[str, Any]:
    return granite(
        num_hidden_layers=3, layer_types=["mamba", "attention", "mamba"], position_embedding_type="nope", intermediate_size=32,
        shared_intermediate_size=64, mamba_n_heads=4, mamba_d_head=32, mamba_d_state=16, mamba_n_groups=1, mamba_chunk_size=32, **changes)


def nemotron(pattern: str, **changes: Any) -> dict[str, Any]:
    return config(
        num_hidden_layers=len(pattern), hybrid_override_pattern=pattern, head_dim=16, mamba_num_heads=8, mamba_head_dim=16,
        ssm_state_size=16, n_groups=2, chunk_size=32, use_mamba_kernels=False, num_nextn_predict_layers=0, **changes)


def gemma2(**changes: Any) -> dict[str, Any]:
    return config(head_dim=32, query_pre_attn_scalar=32, sliding_window=WINDOW, intermediate_size=32,
                  attn_logit_softcapping=2.0, final_logit_softcapping=6.0) | changes


def lfm(**changes: Any) -> dict[str, Any]:
    return config(num_hidden_layers=3, layer_types=["conv", "full_attention", "conv"], rope_parameters=rope()) | changes


def sigmoid_experts(**changes: Any) -> dict[str, Any]:
    return {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "n_shared_experts": 2, "n_group": 1, "topk_group": 1,
            "routed_scaling_factor": 1.75, "norm_topk_prob": True} | changes


def latent(**changes: Any) -> dict[str, Any]:
    return config(num_key_value_heads=4, kv_lora_rank=32, q_lora_rank=48, qk_nope_head_dim=24, qk_rope_head_dim=8, v_head_dim=16,
                  first_k_dense_replace=1, rope_parameters=rope(), **sigmoid_experts()) | changes


EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
# What the converter reads from the published model's config.json.
NOMIC = {
    "n_positions": 8192, "max_position_embeddings": 2048, "activation_function": "swiglu", "causal": False, "prenorm": False,
    "qkv_proj_bias": False, "mlp_fc1_bias": False, "mlp_fc2_bias": False,
    "rotary_emb_fraction": 1.0, "rotary_emb_interleaved": False, "rotary_emb_scale_base": None,
}
LLAMA3 = rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64)

CASES = {
    "llama": Case("LlamaForCausalLM", config(rope_parameters=LLAMA3)),
    "mixtral": Case("MixtralForCausalLM", config(rope_parameters=rope(), head_dim=16, intermediate_size=32, num_local_experts=4)),
    "mistral3": Case("Ministral3ForCausalLM", config(head_dim=32, rope_parameters=yarn(
        factor=16.0, original_max_position_embeddings=64, beta_fast=4.0, beta_slow=2.0,
        mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.5))),
    "qwen2": Case("Qwen2ForCausalLM", config(rope_parameters=yarn(), tie_word_embeddings=True), {"fuse_qkv": True}),
    "qwen3": Case("Qwen3ForCausalLM", config(head_dim=32, rope_parameters=rope())),
    "qwen3moe": Case("Qwen3MoeForCausalLM", config(head_dim=32, rope_parameters=rope(), norm_topk_prob=True, **EXPERTS)),
    "qwen3vl": Case("Qwen3VLForConditionalGeneration", qwen3vl()),
    "qwen3vlmoe": Case("Qwen3VLMoeForConditionalGeneration", qwen3vl(**EXPERTS)),
    "qwen35": Case("Qwen3_5ForCausalLM", qwen35()),
    "qwen35moe": Case("Qwen3_5MoeForCausalLM", qwen35(shared_expert_intermediate_size=64, **EXPERTS), {"fuse_gate_up_exps": True}),
    "phi3-short": Case("Phi3ForCausalLM", phi3(256)),
    "phi3-long": Case("Phi3ForCausalLM", phi3(64)),
    "phi3-window": Case("Phi3ForCausalLM", config(rope_parameters=rope(), original_max_position_embeddings=1024, sliding_window=WINDOW),
                        not_llama_cpp="it ignores the window"),
    "gpt-oss": Case("GptOssForCausalLM", gpt_oss(truncate=False), not_llama_cpp="it always truncates YaRN's range"),
    "gpt-oss-truncated": Case("GptOssForCausalLM", gpt_oss(truncate=True)),
    "gemma3": Case("Gemma3ForCausalLM", gemma3(num_hidden_layers=7, query_pre_attn_scalar=32)),
    "gemma3-27b": Case("Gemma3ForCausalLM", gemma3(
        num_hidden_layers=62, hidden_size=16, intermediate_size=8, num_attention_heads=1, num_key_value_heads=1, query_pre_attn_scalar=16)),
    "gemma4": Case("Gemma4ForCausalLM", gemma4(6, num_kv_shared_layers=2, use_double_wide_mlp=True, hidden_size_per_layer_input=16)),
    "gemma4-moe": Case("Gemma4ForCausalLM", gemma4(
        2, hidden_size_per_layer_input=0, attention_k_eq_v=True, num_global_key_value_heads=1,
        enable_moe_block=True, num_experts=4, top_k_experts=2, moe_intermediate_size=32)),
    "gemma2": Case("Gemma2ForCausalLM", gemma2(num_hidden_layers=3)),
    "gemma2-27b": Case("Gemma2ForCausalLM", gemma2(
        num_hidden_layers=46, hidden_size=16, intermediate_size=8, num_attention_heads=1, num_key_value_heads=1, query_pre_attn_scalar=16)),
    "granite": Case("GraniteForCausalLM", granite()),
    "granitemoe": Case("GraniteMoeSharedForCausalLM", granite(intermediate_size=32, shared_intermediate_size=64, num_local_experts=4)),
    "granitehybrid": Case("GraniteMoeHybridForCausalLM", granite_hybrid(num_local_experts=4)),
    "smollm3": Case("SmolLM3ForCausalLM", config(num_hidden_layers=5, intermediate_size=32, rope_parameters=rope())),
    "gpt2": Case("GPT2LMHeadModel", {"vocab_size": VOCAB, "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 128, "n_ctx": 128,
                                     "bos_token_id": 1, "eos_token_id": 2}, context=128),
    "glm4": Case("Glm4ForCausalLM", config(head_dim=32, rope_parameters=rope(partial_rotary_factor=0.5))),
    "glm4moe": Case("Glm4MoeForCausalLM", config(
        head_dim=32, rope_parameters=rope(partial_rotary_factor=0.5), attention_bias=True, use_qk_norm=True, **sigmoid_experts())),
    "apertus": Case("ApertusForCausalLM", config(rope_parameters=LLAMA3)),
    "qwen3next": Case("Qwen3NextForCausalLM", qwen35(shared_expert_intermediate_size=64, **EXPERTS) | {
        "rope_parameters": rope(partial_rotary_factor=0.5)}),
    "lfm2": Case("Lfm2ForCausalLM", lfm(block_auto_adjust_ff_dim=False)),
    "lfm2moe": Case("Lfm2MoeForCausalLM", lfm(num_dense_layers=1, **EXPERTS)),
    "lfm3": Case("Lfm3ForCausalLM", lfm(
        layer_types=["sliding_attention", "conv", "full_attention"], head_dim=32, sliding_window=WINDOW,
        rope_parameters={"full_attention": rope("proportional", partial_rotary_factor=0.5), "sliding_attention": rope(theta=100.0)})),
    "deepseek2": Case("DeepseekV2ForCausalLM", latent(q_lora_rank=None, norm_topk_prob=False, routed_scaling_factor=4.0),
                      not_llama_cpp="it knows the lite models by their number of layers"),
    "deepseek3": Case("DeepseekV3ForCausalLM", latent(
        scoring_func="sigmoid", n_group=4, topk_group=2, rope_parameters=yarn(mscale=1.0, mscale_all_dim=1.0))),
    "glm4-flash": Case("Glm4MoeLiteForCausalLM", latent(v_head_dim=32), not_llama_cpp="it knows the sigmoid by the number of layers"),
    "nemotron_h": Case("NemotronHForCausalLM", nemotron("M-*M-")),
    "nemotron_h_moe": Case("NemotronHForCausalLM", nemotron(
        "ME*E", moe_shared_expert_intermediate_size=64, moe_latent_size=32, **sigmoid_experts(n_shared_experts=1))),
    "bert": Case("BertModel", bert(), context=128),
    "bert-reranker": Case("BertForSequenceClassification", bert(num_labels=8), context=128, second_text=30,
                          not_llama_cpp="it has no token types"),
    "modern-bert": Case("ModernBertModel", modern_bert(), context=128),
    "modern-bert-reranker": Case("ModernBertForSequenceClassification", modern_bert(num_labels=8, classifier_pooling="mean"), context=128,
                                 not_llama_cpp="it gives one score"),
    "mpnet": Case("MPNetModel", bert(max_position_embeddings=130), context=128, not_llama_cpp="it lacks the architecture"),
    "gemma-embedding": Case("Gemma3TextModel", gemma3(num_hidden_layers=7, query_pre_attn_scalar=32, use_bidirectional_attention=True),
                            not_llama_cpp="it applies the dense layers only after pooling"),
    "qwen3-reranker": Case("Qwen3ForCausalLM", config(head_dim=32, rope_parameters=rope()), ranks=True, not_llama_cpp="it gives one score"),
    "nomic-bert": Case("NomicBertModel", bert(rope_parameters=rope(), **NOMIC)),
}
