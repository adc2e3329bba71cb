"""The small models that vision_goldens.py makes: each has every trait of its family."""

from dataclasses import dataclass, field
from typing import Any

from cases import config, gemma3, gemma4, qwen35, rope


@dataclass
class Case:
    model: str  # the class in transformers
    config: dict[str, Any]
    image_processor: str
    settings: dict[str, Any]  # of the image processor
    template: str  # what a chat template writes for a picture
    sizes: list[tuple[int, int]]  # of the prompt's pictures
    # Attributes of transformers' processor, which expands image_token. Without any, it is repeated for each row.
    processor: dict[str, Any] = field(default_factory=dict)
    image_token: str = "<image>"
    max_tokens: int = 0


COLORS = {"image_mean": [0.375, 0.5, 0.625], "image_std": [0.25, 0.5, 0.375]}
LLAMA = config(model_type="llama", rope_parameters=rope())
# Heads of 24, and rows of 40, are no multiples of 32.
TOWER = {"num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 40, "num_attention_heads": 2, "patch_size": 2}
SECTIONS = rope(mrope_section=[4, 2, 2], mrope_interleaved=True)


def qwen(model: str, text: dict[str, Any], deepstack: list[int]) -> Case:
    tower = {"depth": 3, "hidden_size": 48, "intermediate_size": 40, "num_heads": 2, "patch_size": 4, "out_hidden_size": 64,
             "num_position_embeddings": 25, "spatial_merge_size": 2, "deepstack_visual_indexes": deepstack}
    settings = {"patch_size": 4, "merge_size": 2, "size": {"shortest_edge": 64 * 4, "longest_edge": 64 * 1024}}
    return Case(model, {"text_config": text, "vision_config": tower}, "Qwen2VLImageProcessorPil", COLORS | settings,
                "<|vision_start|><|image_pad|><|vision_end|>", [(70, 36), (11, 20)], image_token="<|image_pad|>")


def pixtral(model: str, merge: int, **keys: Any) -> Case:
    tower = TOWER | {"model_type": "pixtral", "num_hidden_layers": 3, "head_dim": 24, "hidden_act": "silu", "image_size": 16 * merge}
    text = config(model_type="mistral", head_dim=16, sliding_window=None, rope_parameters=rope())
    return Case(model, {"text_config": text, "vision_config": tower} | keys, "PixtralImageProcessorPil",
                COLORS | {"patch_size": 2 * merge, "size": {"longest_edge": 16 * merge}}, "[IMG]", [(70, 45), (5, 9)],
                {"patch_size": 2, "spatial_merge_size": merge, "image_break_token": "[IMG_BREAK]", "image_end_token": "[IMG_END]"}, "[IMG]")


def gemma4_case(model: str, text: dict[str, Any], tower: dict[str, Any], settings: dict[str, Any], **keys: Any) -> Case:
    settings = settings | {"max_soft_tokens": 70, "image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    return Case(model, {"text_config": text | {"sliding_window": 72}, "vision_config": tower, "audio_config": None} | keys,
                "Gemma4ImageProcessorPil", settings, "<|image|>", [(90, 41), (13, 20)],
                {"boi_token": "<|image>", "eoi_token": "<image|>"}, "<|image|>", 70)


def gemma4_tower(**changes: Any) -> dict[str, Any]:
    return TOWER | {"num_key_value_heads": 2, "head_dim": 24, "position_embedding_size": 48} | changes


CLIP = {"text_config": LLAMA, "image_seq_length": 16,
        "vision_config": TOWER | {"model_type": "clip_vision_model", "num_hidden_layers": 3, "image_size": 8}}
CROP = COLORS | {"size": {"shortest_edge": 8}, "crop_size": {"height": 8, "width": 8}}
PINPOINTS = {"image_grid_pinpoints": [[8, 16], [16, 8], [16, 16], [24, 8], [8, 24]]}
TWO_WAY = {"hidden_size_per_layer_input": 0, "use_bidirectional_attention": "vision"}

CASES = {
    "idefics3": Case(
        "Idefics3ForConditionalGeneration",
        {"scale_factor": 2, "pad_token_id": 0, "text_config": LLAMA | {"architectures": ["VLlama3ForCausalLM"]},
         "vision_config": TOWER | {"image_size": 8}},
        "Idefics3ImageProcessorPil", COLORS | {"size": {"longest_edge": 24}, "max_image_size": {"longest_edge": 8}},
        "<image>", [(50, 27), (3, 11)],
        {"fake_image_token": "<fake_token_around_image>", "global_image_tag": "<global-img>", "image_seq_len": 4}),
    "qwen3vl": qwen("Qwen3VLForConditionalGeneration", config(num_hidden_layers=3, head_dim=16, rope_parameters=SECTIONS), [0, 1]),
    "qwen35": qwen("Qwen3_5ForConditionalGeneration", qwen35(full_attention_interval=2), []),
    "gemma3": Case(
        "Gemma3ForConditionalGeneration",
        {"mm_tokens_per_image": 16, "text_config": gemma3(num_hidden_layers=7, query_pre_attn_scalar=32),
         "vision_config": TOWER | {"image_size": 16, "vision_use_head": False}},
        "Gemma3ImageProcessorPil", COLORS | {"size": {"height": 16, "width": 16}, "image_seq_length": 16},
        "<start_of_image>", [(30, 21), (5, 9)],
        {"full_image_sequence": "\n\n<start_of_image>" + "<image_soft_token>" * 16 + "<end_of_image>\n\n"}, "<image_soft_token>"),
    "gemma4": gemma4_case("Gemma4ForConditionalGeneration", gemma4(4, **TWO_WAY), gemma4_tower(standardize=True), {"patch_size": 2}),
    "gemma4-small": gemma4_case("Gemma4ForConditionalGeneration", gemma4(4, num_kv_shared_layers=2, hidden_size_per_layer_input=16),
                                gemma4_tower(use_clipped_linears=True), {"patch_size": 2}),
    # Its own image processor needs torchvision. That of Gemma 4 cuts the same patches.
    "gemma4-unified": gemma4_case("Gemma4UnifiedForConditionalGeneration", gemma4(4, **TWO_WAY),
                                  {"patch_size": 2, "mm_embed_dim": 64, "output_proj_dims": 64, "mm_posemb_size": 70},
                                  {"patch_size": 6, "pooling_kernel_size": 1}, audio_config={"audio_embed_dim": 8}),
    "mistral3": pixtral("Mistral3ForConditionalGeneration", 2, spatial_merge_size=2),
    "pixtral": pixtral("LlavaForConditionalGeneration", 1, vision_feature_layer=-1, vision_feature_select_strategy="full"),
    "llava": Case("LlavaForConditionalGeneration", CLIP, "LlavaImageProcessorPil", CROP | {"do_pad": True}, "<image>", [(30, 17), (5, 8)]),
    "llava-next": Case("LlavaNextForConditionalGeneration", CLIP | PINPOINTS, "LlavaNextImageProcessorPil", CROP | PINPOINTS,
                       "<image>", [(40, 24), (5, 23)]),
}
