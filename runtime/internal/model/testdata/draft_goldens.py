"""Writes drafts/NAME.json: a drafter for the golden NAME, and what llama.cpp drafts with it.

    python draft_goldens.py LLAMA_CPP_SOURCE LLAMA_SERVER

transformers does not run these heads. llama-server logs the three likeliest tokens of each
step of a draft, with their probabilities among the ten likeliest.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from goldens import TOKENS, distribution, gguf, llama_server, seeded, write_vocabulary

HERE, PROMPT, STEPS = Path(__file__).parent, 70, 3


def recipe(name: str, shape: list[int], architecture: str, layers: list[int] | None = None) -> dict[str, Any]:
    mean, spread = distribution(name, shape, architecture, 1)
    return {"name": name, "shape": shape, "mean": mean, "spread": spread, "half": len(shape) > 1} | ({"layers": layers} if layers else {})


def head(golden: dict[str, Any]) -> dict[str, Any]:
    """Returns the model with one more block like its last."""
    architecture = json.loads(golden["metadata"]["general.architecture"].split()[1])
    blocks = int(golden["metadata"][architecture + ".block_count"].split()[1])
    metadata = {key: value for key, value in golden["metadata"].items() if "recurrent_layers" not in key}
    metadata |= {architecture + ".block_count": f"uint32 {blocks + 1}", architecture + ".nextn_predict_layers": "uint32 1"}
    tensors = [t | {"layers": t["layers"] + [blocks]} if blocks - 1 in t.get("layers", []) else t for t in golden["tensors"]]
    shapes = {"enorm": [64], "hnorm": [64], "shared_head_norm": [64], "eh_proj": [128, 64]}
    return {"metadata": metadata, "tensors": tensors + [recipe(f"nextn.{name}.weight", shape, architecture, [blocks]) for name, shape in shapes.items()]}


def assistant(golden: dict[str, Any]) -> dict[str, Any]:
    """Returns a sliding layer and a full one, half as wide as the model."""
    metadata = {key.replace("gemma4", "gemma4-assistant"): value for key, value in golden["metadata"].items() if not re.search("per_layer|softcap", key)}
    metadata["general.architecture"] = 'string "gemma4-assistant"'
    sizes = {"block_count": 2, "nextn_predict_layers": 2, "embedding_length": 32, "embedding_length_out": 64, "feed_forward_length": 48,
             "attention.shared_kv_layers": 2, "attention.head_count_kv": 2}
    metadata |= {"gemma4-assistant." + key: f"uint32 {size}" for key, size in sizes.items()}
    metadata["gemma4-assistant.attention.sliding_window_pattern"] = "bool [true, false]"
    outer = {"token_embd": [32, 32], "output_norm": [32], "nextn.pre_projection": [128, 32], "nextn.post_projection": [32, 64]}
    tensors = [recipe(name + ".weight", shape, "gemma4") for name, shape in outer.items()]
    for layer, width in enumerate([16, 32]):
        shapes = {"attn_q": [32, 4 * width], "attn_q_norm": [width], "attn_output": [4 * width, 32], "layer_output_scale": [1],
                  "ffn_gate": [32, 48], "ffn_up": [32, 48], "ffn_down": [48, 32]}
        shapes |= {name: [32] for name in ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")}
        tensors += [recipe(name + ".weight", shape, "gemma4", [layer]) for name, shape in shapes.items()]
    return {"metadata": metadata, "tensors": tensors + [t for t in golden["tensors"] if "values" in t]}


def write(golden: dict[str, Any], path: Path) -> Path:
    """The twin of golden.file in golden_test.go."""
    metadata = {key: (text.split()[0], json.loads(text.split(maxsplit=1)[1])) for key, text in golden["metadata"].items()}
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture")[1])
    for key, (kind, value) in metadata.items():
        kinds = (gguf.GGUFValueType[kind.upper()],)
        writer.add_key_value(key, value, *((gguf.GGUFValueType.ARRAY, *kinds) if isinstance(value, list) else kinds))
    write_vocabulary(writer)
    for t in golden["tensors"]:
        for name in [f"blk.{layer}.{t['name']}" for layer in t.get("layers", [])] or [t["name"]]:
            values = np.array(t["values"]) if "values" in t else seeded(name, int(np.prod(t["shape"])), t["mean"], t["spread"])
            writer.add_tensor(name, values.reshape(t["shape"][::-1]).astype(np.float16 if t["half"] else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def make(name: str, folder: Path) -> None:
    golden = json.loads((HERE / f"{name}.json").read_text())
    flags = f"-c 256 -v --spec-type draft-mtp --spec-draft-n-max {STEPS} --spec-draft-p-min 0"
    if name == "gemma4":
        drafter = assistant(golden)
        model, flags = write(golden, folder / "model.gguf"), f"{flags} -md {write(drafter, folder / 'draft.gguf')}"
    else:
        drafter = head(golden)
        model = write(drafter, folder / "model.gguf")
    with llama_server(model, flags) as post:
        first = post("completion", prompt=TOKENS[:PROMPT], n_predict=2 * STEPS, temperature=0, ignore_eos=True, return_tokens=True)["tokens"][0]
    found = re.findall(r"draft candidate +\d, pos +\d: +(\d+) \( *([\d.]+)\)", model.with_suffix(".log").read_text(errors="replace"))
    drafts = [[{"token": int(token), "chance": float(chance)} for token, chance in found[3 * i:3 * i + 3]] for i in range(STEPS)]
    text = json.dumps(drafter | {"tokens": TOKENS[:PROMPT] + [first], "drafts": drafts}, separators=(",", ":"))
    (HERE / "drafts" / f"{name}.json").write_text(re.sub(r'(?<=[\[,])(?={"name)|(?<=[{,])(?="(?:[\w-]+\.|tokens|drafts))', "\n", text) + "\n")


if __name__ == "__main__":
    for chosen in ("qwen35", "qwen35moe", "qwen3next", "glm4moe", "deepseek3", "gemma4"):
        with tempfile.TemporaryDirectory() as temporary:
            make(chosen, Path(temporary))
