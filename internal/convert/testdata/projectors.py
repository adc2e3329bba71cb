"""Makes tiny models that see, and records the projectors that llama.cpp converts them to.

Usage: as generate.py. REAL_MODELS holds the folder SmolVLM-256M-Instruct.

llama.cpp's converter has no CLIP tower, so LLaVA gets a folder and no .golden file.
"""

import json
import shutil
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers
from families import GEMMA4, SIZES
from generate import HERE, REAL_MODELS, describe_key, describe_tensors, fresh, gguf, weights, write_json
from safetensors.torch import save_file
from transformers.core_model_loading import revert_weight_conversion

from conversion import get_model_class, llava  # isort: skip (generate puts it on the path)

TEXT = SIZES | {"num_hidden_layers": 1, "head_dim": 16}
# Rows of 40 take no 8-bit blocks.
TOWER = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 2, "image_size": 32, "patch_size": 4}
QWEN = {"depth": 3, "hidden_size": 32, "intermediate_size": 40, "num_heads": 2, "patch_size": 4, "out_hidden_size": 64, "num_position_embeddings": 16,
        "spatial_merge_size": 2}
CLIP = {"text_config": TEXT | {"model_type": "llama"}, "vision_config": TOWER | {"model_type": "clip_vision_model", "num_hidden_layers": 3}}
PIXTRAL = TOWER | {"model_type": "pixtral", "num_hidden_layers": 3, "head_dim": 16, "hidden_act": "silu"}
GEMMA4_TEXT = GEMMA4 | {"hidden_size_per_layer_input": 0, "global_head_dim": 16}
COLORS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.25, 0.5, 0.75]}

# The class, the tokenizer's folder, config.json and preprocessor_config.json.
MODELS: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
    "idefics3": ("Idefics3ForConditionalGeneration", "llama3", {
        "scale_factor": 4, "pad_token_id": 0, "text_config": TEXT | {"model_type": "llama", "architectures": ["VLlama3ForCausalLM"]},
        "vision_config": TOWER | {"model_type": "idefics3", "layer_norm_eps": 1e-6}}, {"size": {"longest_edge": 64}}),
    "qwen3vl": ("Qwen3VLForConditionalGeneration", "llama3", {
        "text_config": TEXT | {"rms_norm_eps": 1e-6, "rope_scaling": {"rope_type": "default", "mrope_section": [4, 2, 2]}},
        "vision_config": QWEN | {"deepstack_visual_indexes": [0, 2]}}, {}),
    "qwen35": ("Qwen3_5ForConditionalGeneration", "llama3", {
        "text_config": TEXT | {"rms_norm_eps": 1e-6, "layer_types": ["full_attention"], "full_attention_interval": 1}, "vision_config": QWEN}, {}),
    "gemma3": ("Gemma3ForConditionalGeneration", "mistral", {
        "mm_tokens_per_image": 16, "text_config": TEXT | {"model_type": "gemma3_text", "query_pre_attn_scalar": 16},
        "vision_config": TOWER | {"vision_use_head": False}}, {"image_seq_length": 16}),
    "gemma4": ("Gemma4ForConditionalGeneration", "characters", {
        "text_config": GEMMA4_TEXT, "audio_config": None,
        "vision_config": TOWER | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 24, "use_clipped_linears": True, "standardize": True}}, {}),
    "mistral3": ("Mistral3ForConditionalGeneration", "llama3", {
        "spatial_merge_size": 2, "text_config": TEXT | {"model_type": "mistral", "sliding_window": None}, "vision_config": PIXTRAL}, {}),
    "pixtral": ("LlavaForConditionalGeneration", "llama3", {
        "vision_feature_layer": -1, "vision_feature_select_strategy": "full",
        "text_config": TEXT | {"model_type": "mistral", "sliding_window": None}, "vision_config": PIXTRAL}, {}),
    "llava": ("LlavaForConditionalGeneration", "mistral", CLIP, {}),
    "llava-next": ("LlavaNextForConditionalGeneration", "mistral", CLIP | {"image_grid_pinpoints": [[32, 64], [64, 32], [96, 32]]}, {}),
}


def make(name: str) -> Path:
    architecture, tokenizer, keys, preprocessor = MODELS[name]
    model_class = getattr(transformers, architecture)
    config = {"architectures": [architecture], "model_type": model_class.config_class.model_type, "dtype": "bfloat16"} | keys
    with torch.device("meta"):
        model = model_class(model_class.config_class.from_dict(deepcopy(config)))
    shapes = {key: list(tensor.shape) for key, tensor in revert_weight_conversion(model, model.state_dict()).items()}
    if name.startswith("gemma"):  # Its output is tied.
        shapes = {key: shape for key, shape in shapes.items() if "lm_head" not in key}
    if name in ("gemma3", "llava"):  # as published, before transformers 5 flattened the tower
        shapes = {key.replace("vision_tower.", "vision_tower.vision_model."): shape for key, shape in shapes.items()}
    folder = fresh("seeing-" + name)
    write_json(folder / "config.json", config)
    write_json(folder / "preprocessor_config.json", COLORS | preprocessor)
    write_json(folder / "fixture.json", {"tokenizer": tokenizer, "shapes": shapes})
    if keys["vision_config"].get("model_type") == "pixtral":
        write_json(folder / "tokenizer_config.json", {"added_tokens_decoder": {"300": {"content": "[IMG_BREAK]", "special": True}}})
    return folder


def record_projector(name: str, folder: Path, scratch: Path) -> None:
    lines = []
    converter = get_model_class(json.loads((folder / "config.json").read_text())["architectures"][0], mmproj=True)
    for kind in ["F16", "Q8_0"]:
        converter(folder, gguf.LlamaFileType[f"MOSTLY_{kind}"], scratch / f"{name}-{kind}.gguf").write()
        reader = gguf.GGUFReader(scratch / f"{name}-{kind}.gguf")
        lines += [f"{kind}: {line}" for line in [describe_key(reader.fields["general.file_type"]), *describe_tensors(reader, False)]]
    lines += [describe_key(field) for key, field in reader.fields.items() if key.startswith(("clip.", "general.architecture", "general.quantization_version"))]
    (HERE / f"{name}.golden").write_text("".join(line + "\n" for line in sorted(lines)))


def main() -> None:
    # The converter drops the embedding before it would take [IMG_BREAK] out, which llama.cpp needs.
    keep = llava.LlavaVisionModel.filter_tensors
    llava.LlavaVisionModel.filter_tensors = staticmethod(lambda item: item if "embed_tokens" in item[0] else keep(item))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for name in sys.argv[4:] or ["smolvlm", *MODELS]:
            if name == "smolvlm":
                record_projector("smolvlm-projector", REAL_MODELS / "SmolVLM-256M-Instruct", scratch)
                continue
            own = make(name)
            if not name.startswith("llava"):
                folder = shutil.copytree(HERE / MODELS[name][1], scratch / name)
                shutil.copytree(own, folder, dirs_exist_ok=True)
                save_file(weights(folder), folder / "model.safetensors")
                record_projector(own.name, folder, scratch)


if __name__ == "__main__":
    main()
