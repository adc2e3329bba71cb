"""Saves a small seeded model of each family that generates text.

    python generators.py FOLDER

The configurations are those of the converter's own tests. A model whose tensors transformers
holds otherwise than it saves them is saved both ways. The output maps each model's folder to
a prompt, and to the log-probability that transformers gives each token after the first.
"""

import json
import shutil
import sys
from copy import deepcopy
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).parents[2] / "internal/convert/testdata"
sys.path.append(str(FIXTURES))

from families import FAMILIES, Family  # noqa: E402

PROMPT = [(37 * i * i + 11 * i) % 250 + 20 for i in range(24)]
TOWER = {"depth": 1, "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "num_attention_heads": 2}
# Scores of experts that lie closer than this could change places in F16.
NEAR_TIE = 2e-3


def seeded(family: Family, seed: int) -> Any:
    kind, keys = getattr(transformers, family.architecture), deepcopy(family.config) | {"dtype": "float32"}
    if "text_config" in keys and "Gemma4" not in family.architecture:
        keys["vision_config"] = keys.get("vision_config", {}) | TOWER
    if "linear_key_head_dim" in (text := keys.get("text_config", keys)):  # Keys must be as wide as values to run.
        text["linear_key_head_dim"] = text["linear_value_head_dim"]
    # Only eager attention caps its scores.
    model = kind(kind.config_class.from_dict(keys, attn_implementation="eager")).eval()
    torch.manual_seed(seed)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(std=0.15)
        elif not name.endswith((".beta", ".eps")):
            tensor.add_(0.2 * torch.randn_like(tensor))
        tensor.copy_(tensor.half())
    return model


def score(model: Any) -> list[float] | None:
    """Returns nothing if a choice of experts is close."""
    gaps, topk = [1.0], torch.topk

    def watched(scores: torch.Tensor, k: int, *rest: Any, **named: Any) -> Any:
        if k < scores.shape[-1]:
            best = topk(scores, k + 1).values
            gaps.append((best[..., -2] - best[..., -1]).min().item())
        return topk(scores, k, *rest, **named)

    with mock.patch("torch.topk", watched), mock.patch("torch.Tensor.topk", watched):
        rows = model(torch.tensor([PROMPT]), use_cache=False).logits[0].log_softmax(-1)
    return [rows[i, token].item() for i, token in enumerate(PROMPT[1:])] if min(gaps) > NEAR_TIE else None


def save(folder: Path, family: Family, model: Any, original: bool) -> dict[str, torch.Size]:
    shutil.copytree(FIXTURES / family.tokenizer, folder)
    model.save_pretrained(folder, save_original_format=original)
    tensors = {name: tensor for name, tensor in load_file(folder / "model.safetensors").items() if "visual" not in name and "vision" not in name}
    save_file(tensors, folder / "model.safetensors")
    return {name: tensor.shape for name, tensor in tensors.items()}


def main(root: Path) -> dict[str, Any]:
    # Encoders have a test of their own, and the bytes of quantized checkpoints are compared with llama.cpp's.
    families = {name: family for name, family in FAMILIES.items() if family.root and "quantization_config" not in family.keys}
    families = {name: family for name, family in families.items() if not name.endswith("-mtp")}  # transformers runs no head.
    # llama-quantize knows these only by their depth, so they have no golden file.
    families["deepseek2-lite"] = replace(families["deepseek2"], keys=families["deepseek2"].keys | {"q_lora_rank": None})
    if not hasattr(transformers, "Lfm3ForCausalLM"):  # It is newer than conda-forge's release.
        del families["lfm3"]
    cases = {}
    for name, family in families.items():
        model, want = next((model, want) for seed in count() if (want := score(model := seeded(family, seed))))
        cases[name] = {"prompt": PROMPT, "want": want}
        if save(root / name, family, model, True) != save(root / f"{name}-as-held", family, model, False):
            cases[f"{name}-as-held"] = cases[name]
    return cases


if __name__ == "__main__":
    with torch.no_grad():
        print(json.dumps(main(Path(sys.argv[1]))))
