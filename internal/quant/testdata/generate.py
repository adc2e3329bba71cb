"""Writes golden.json beside itself, with the gguf package as the reference.

Usage: python generate.py   (needs gguf and numpy)
"""

import base64
import json
from pathlib import Path

import gguf
import numpy as np

# Where each type keeps its f16 scales, which must be finite in random blocks.
SCALES: dict[str, list[int]] = {
    "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0],
    "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208],
}


def text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def random_blocks(name: str, rng: np.random.Generator) -> np.ndarray:
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    if name not in SCALES:
        return gguf.quantize(rng.normal(size=32).astype(np.float32), kind).view(np.uint8)
    blocks = rng.integers(0, 256, (2 if values == 256 else 4, size), dtype=np.uint8)
    for at in SCALES[name]:
        scales = rng.normal(size=(len(blocks), 1)) * 0.01
        scales[0] *= 1e-3  # subnormal
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
    return blocks.reshape(-1)


def hard_values(rng: np.random.Generator) -> np.ndarray:
    blocks = [rng.normal(size=32) * scale for scale in (1, 0.02, 1e-6, 5000)]
    blocks += [
        np.zeros(32),
        np.append(np.arange(31) - 15.5, 127),  # ties in Q8_0
        np.append(np.arange(31) / 2 - 7.5, -8),  # ties in Q4_0
        np.tile([3, -3, 1, 0], 8),  # the extreme has both signs
        np.tile([-3, 3, 1, 0], 8),
        1 + np.arange(32) * 2.0**-11,  # ties in F16
        1 + np.arange(32) * 2.0**-8,  # ties in BF16
        np.arange(32) * 2.0**-25,  # ties among subnormal halves
    ]
    return np.concatenate(blocks).astype(np.float32)


def main() -> None:
    rng = np.random.default_rng(1)
    types = gguf.GGMLQuantizationType
    decode = {}
    for name in ["F32", "F16", "BF16", *SCALES]:
        blocks = random_blocks(name, rng)
        decode[name] = {"blocks": text(blocks), "values": text(gguf.dequantize(blocks, types[name]))}
    values = hard_values(rng)
    golden = {
        "layouts": {t.name: [t.value, *gguf.GGML_QUANT_SIZES[t]] for t in types},
        "decode": decode,
        "values": text(values),
        "encode": {name: text(gguf.quantize(values, types[name])) for name in ["F32", "F16", "BF16", "Q8_0", "Q4_0"]},
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in golden.items())
    Path(__file__).with_name("golden.json").write_text("{\n" + lines + "\n}\n")


if __name__ == "__main__":
    main()
