"""Writes vision/NAME.json for each case of vision_cases.py, or for those named.

    python vision_goldens.py LLAMA_CPP_SOURCE [NAME...]

As in goldens.py, a golden describes the files that llama.cpp's converter writes,
here a model and its projector. It holds the tokens that transformers makes of a
prompt with two pictures, and the log-probabilities in the text after each.
"""

import importlib
import json
import logging
import math
import re
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from cases import VOCAB
from PIL import Image
from safetensors.torch import load_file, save_file
from vision_cases import CASES, Case

NAMES, sys.argv[2:] = sys.argv[2:], ["no llama-server"]  # which goldens.py looks for
import goldens  # noqa: E402
from goldens import STEP, conversion, gguf, seeded  # noqa: E402

TEXTS = ["abcdefg", "hgfedcbaabc", "cabbagefacedabadhead"]  # around the pictures
SHAPES = [(1, 1), (2, 7), (8, 8), (17, 16), (20, 28), (33, 100), (100, 33), (150, 12), (257, 255), (640, 480), (1000, 1777)]


def picture(width: int, height: int) -> Any:
    """The twin of patterned in vision_test.go."""
    y, x, channel = np.indices((height, width, 3))
    return Image.fromarray((((x // 3) ** 2 * 37 + (y // 2) ** 2 * 59 + x * y * (channel + 1) + channel * 90 + width) % 256).astype(np.uint8))


def distribution(name: str, shape: list[int], architecture: str) -> tuple[float, float]:
    if name.endswith(("_min", "_max")):
        return (-1 if name.endswith("_min") else 1) * (0.5 if "ffn_down" in name or "attn_out" in name else 1), 0.125
    if name.endswith("attn_out.bias"):
        return 0.5, 0.5  # so that rows have a mean to take out
    if name == "v.std_bias":
        return 0, 8
    if re.search(r"position_embd|class_embd|newline", name):
        return 0, 1
    if re.search(r"ln\d?\.weight", name):
        return 1, 0.5
    if name == "mm.input_projection.weight" or len(shape) == 4:
        return 0, 0.25
    return goldens.distribution(name, shape, architecture, 2)


def write_llava(model: Any, case: Case, path: Path, half: bool) -> None:
    """llama.cpp converts CLIP with a script for LLaVA's first checkpoints. This writes that script's names and keys."""
    writer, tower = gguf.GGUFWriter(path, "clip"), model.config.vision_config
    blocks = tower.num_hidden_layers - 1
    for key, value in {"image_size": tower.image_size, "patch_size": tower.patch_size, "embedding_length": tower.hidden_size, "block_count": blocks,
                       "feed_forward_length": tower.intermediate_size, "attention.head_count": tower.num_attention_heads}.items():
        writer.add_uint32("clip.vision." + key, value)
    writer.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
    writer.add_vision_image_mean(case.settings["image_mean"])
    writer.add_vision_image_std(case.settings["image_std"])
    writer.add_bool("clip.use_gelu", False)
    writer.add_array("clip.vision.image_grid_pinpoints", sum(case.config.get("image_grid_pinpoints", []), []))
    renames = {r"model.vision_tower.(vision_model.)?": "v.", "encoder.layers": "blk", "embeddings.": "", "embedding": "embd", "layer_norm": "ln",
               "pre_layrnorm": "pre_ln", r"self_attn.(\w+)_proj": r"attn_\1", "mlp.fc1": "ffn_down", "mlp.fc2": "ffn_up",
               "model.multi_modal_projector.linear_1": "mm.0", "model.multi_modal_projector.linear_2": "mm.2"}
    for name, tensor in model.state_dict().items():
        if not re.search(rf"language_model|lm_head|post_layernorm|layers\.{blocks}\.", name):
            for old, new in renames.items():
                name = re.sub(old, new, name)
            writer.add_tensor(name, tensor.numpy().astype(np.float16 if half and tensor.ndim > 1 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(model: Any, case: Case, folder: Path, half: bool) -> list[Any]:
    """Returns a reader of the language model, and one of the projector."""
    model.save_pretrained(folder)
    if "Gemma3" in case.model:  # as published, before transformers 5 flattened the tower
        tensors = load_file(folder / "model.safetensors")
        save_file({name.replace("vision_tower.", "vision_tower.vision_model."): t.clone() for name, t in tensors.items()}, folder / "model.safetensors")
    architecture = case.model.replace("LlavaNext", "Llava")
    (folder / "preprocessor_config.json").write_text(json.dumps(case.settings))
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"type": "WordPiece", "vocab": list(range(VOCAB))}, "added_tokens": []}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": {"0": {"content": "[IMG_BREAK]"}}}))
    file_type = gguf.LlamaFileType.MOSTLY_F16 if half else gguf.LlamaFileType.ALL_F32
    paths = [folder / "model.gguf", folder / "mmproj.gguf"]

    text = conversion.get_model_class(case.config["text_config"].get("architectures", [architecture])[0])
    converter = type("Text", (text,), {"model_arch": text.model_arch, "no_mtp": True})(folder, file_type, paths[0], eager=True)
    inner = getattr(converter, "impl", converter)
    inner.set_vocab, inner.vocab_size = lambda: goldens.write_vocabulary(inner), VOCAB
    converter.write()
    if case.config["vision_config"].get("model_type") == "clip_vision_model":
        write_llava(model, case, paths[1], half)
    else:
        converter = conversion.get_model_class(architecture, mmproj=True)(folder, file_type, paths[1], eager=True)
        if not half:
            converter.tensor_force_quant = lambda *_: gguf.GGMLQuantizationType.F32
        converter.write()
    return [gguf.GGUFReader(path) for path in paths]


def seed(model: Any, case: Case, folder: Path) -> dict[str, dict[str, Any]]:
    """Sets the model's weights as goldens.seed does, and returns how to make each tensor of either file."""
    unique = {t.data_ptr(): (name, t) for name, t in model.state_dict().items() if t.is_floating_point()}
    weights = sorted(unique.values(), key=lambda item: "A_log" not in item[0])

    def assign(values: np.ndarray) -> None:
        for name, t in weights:
            part, values = torch.from_numpy(values[:t.numel()]).view(t.shape), values[t.numel():]
            t.copy_(part.abs().log() if "A_log" in name else part)

    values = np.zeros(sum(t.numel() for _, t in weights), dtype=np.float32)
    assign(STEP * np.arange(1, len(values) + 1, dtype=np.float32))
    text, projector = convert(model, case, folder, False)
    recipes: dict[str, dict[str, Any]] = {}
    for t in text.tensors + projector.tensors:
        shape = t.shape.tolist()
        if t.name.startswith("rope_"):
            recipes[t.name] = {"shape": shape, "values": t.data.tolist()}
            continue
        mean, spread = distribution(t.name, shape, text.fields["general.architecture"].contents())
        recipes[t.name] = {"shape": shape, "mean": mean, "spread": spread}
        serial, added = np.divmod(np.rint(np.abs(t.data.ravel())).astype(int), STEP)
        values[serial - 1] = seeded(t.name, t.n_elements, mean, spread) - added
    assign(values)
    return recipes


def module_of(case: Case, kind: str) -> Any:
    """Imports a processor's module with Pillow in the place of torchvision."""
    family = re.sub("(?<=[a-z2])(?=Next|VL)", "_", case.image_processor.removesuffix("ImageProcessorPil")).lower()
    package = f"transformers.models.{family}"
    sys.modules[f"{package}.image_processing_{family}"] = importlib.import_module(f"{package}.image_processing_pil_{family}")
    return importlib.import_module(f"{package}.{kind}_{family}")


def preprocess(case: Case, sizes: list[tuple[int, int]]) -> Any:
    more = {"return_row_col_info": True} if "Idefics" in case.model else {}
    processor = getattr(module_of(case, "image_processing_pil"), case.image_processor)(**case.settings)
    return processor([[picture(*size) for size in sizes]], return_tensors="pt", **more)


def expand(model: Any, case: Case, images: Any, i: int) -> str:
    """Returns the text that takes the place of picture i."""
    if case.processor:
        processor = getattr(module_of(case, "processing"), case.image_processor.replace("ImageProcessorPil", "Processor"))
        return processor.replace_image_token(SimpleNamespace(image_token=case.image_token, **case.processor), images, i)
    if "Qwen" in case.model:
        return case.template.replace(case.image_token, case.image_token * int(images["image_grid_thw"][i].prod() // 4))
    return case.image_token * len(model.get_image_features(**images, return_dict=True).pooler_output[i])


def split(text: str) -> list[str]:
    return re.findall(r"<[^>]+>|\[[^]]+]|\n\n|.|\n", text)


def make(name: str, case: Case, folder: Path) -> None:
    kind = getattr(transformers, case.model)
    ids = {"image_token_index" if "image_token_id" in kind.config_class.attribute_map else "image_token_id": VOCAB - 1}
    model = kind(kind.config_class(**deepcopy(case.config), **ids, attn_implementation="eager")).eval()
    recipes = seed(model, case, folder)
    files = [{"metadata": goldens.metadata_of(r), "tensors": goldens.tensors_of(r, recipes)} for r in convert(model, case, folder, True)]
    if "Qwen" in case.model:  # The converter leaves this out, and the published value suits larger patches.
        files[1]["metadata"]["clip.vision.image_min_pixels"] = f"uint32 {case.settings['size']['shortest_edge']}"

    images = preprocess(case, case.sizes)
    words, positions = split(TEXTS[0]), []
    for i, text in enumerate(TEXTS[1:]):
        words += split(expand(model, case, images, i))
        positions += [len(words) - 1, len(words), len(words) + 4, len(words) + len(text) - 1]
        words += split(text)
    vocabulary = ["<pad>", *sorted(set(words + ["\n\n"]) - {case.image_token})]
    vocabulary += [f"<unused{i}>" for i in range(len(vocabulary), VOCAB - 1)] + [case.image_token]
    tokens = torch.tensor([[vocabulary.index(word) for word in words]])
    inputs = {key: value for key, value in images.items() if key not in ("rows", "cols", "num_crops", "num_soft_tokens_per_image")}
    if re.match("Qwen|Gemma", case.model):
        inputs["token_type_ids" if "Gemma3" in case.model else "mm_token_type_ids"] = (tokens == VOCAB - 1).long()
    if "Unified" in case.model:  # These are the masks that it generates with. Left to itself, forward sees ahead in full layers too.
        module = sys.modules[kind.__module__]
        module.create_masks_for_generate = module.create_masks_for_vision_model
    results = model(input_ids=tokens, attention_mask=torch.ones_like(tokens), **inputs).logits[0, positions].log_softmax(-1).numpy()

    shapes = [[*size, len(split(expand(model, case, preprocess(case, [size]), 0)))] for size in SHAPES]
    golden = files[0] | {
        "projector": files[1], "context": 512, "maxTokens": case.max_tokens, "vocabulary": vocabulary, "template": case.template,
        "texts": TEXTS, "sizes": case.sizes, "shapes": shapes,
        "tokens": tokens[0].tolist(), "positions": positions, "results": {"transformers": results.astype(float).round(3).tolist()},
    }
    assert math.isfinite(results.sum())
    # A line for each key, tensor and row.
    text = re.sub(r'(?<=[\[,])(?=[\[{])|(?<=[{,])(?="(?:[\w-]+\.|tensors|projector|context|texts|tokens|results))', "\n", json.dumps(golden, separators=(",", ":")))
    (Path(__file__).parent / "vision" / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    logging.disable(logging.WARNING)
    for chosen in NAMES or CASES:
        with tempfile.TemporaryDirectory() as temporary:
            make(chosen, CASES[chosen], Path(temporary))
