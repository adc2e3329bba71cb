"""Writes golden.json beside itself, with the gguf package and ggml as the references.

Usage: python generate.py LIBGGML_BASE_SO   (needs numpy, and llama.cpp's gguf-py in PYTHONPATH: releases of gguf lag)
"""

import base64
import ctypes
import hashlib
import json
import sys
from pathlib import Path

import gguf
import numpy as np


def text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def decoded(kind: gguf.GGMLQuantizationType) -> dict[str, str]:
    """Decodes enough noise to reach every codebook entry and every sort of scale."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    noise = hashlib.shake_128(kind.name.encode()).digest((1 << 18) // values * size)
    with np.errstate(all="ignore"):
        weights = gguf.dequantize(np.frombuffer(noise, np.uint8), kind)
    weights = np.where(np.isnan(weights), np.uint32(0x7FC00000), weights.view(np.uint32))
    return {"first": text(weights[: max(values, 16)]), "digest": hashlib.sha256(weights.tobytes()).hexdigest()}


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
        np.repeat([2, -2, 0.5, 1], 32),  # constant groups
        np.zeros(256),
        rng.standard_t(3, size=256) * 0.02,
    ]
    return np.concatenate(blocks).astype(np.float32)


def encoded(values: np.ndarray, kind: gguf.GGMLQuantizationType) -> str:
    if not kind.name.endswith("_K"):
        return text(gguf.quantize(values, kind))
    block = np.zeros(len(values) // 256 * gguf.GGML_QUANT_SIZES[kind][1], np.uint8)
    quantize = getattr(ctypes.CDLL(sys.argv[1]), f"quantize_row_q{kind.name[1:]}_ref")
    quantize(values.ctypes, block.ctypes, ctypes.c_int64(len(values)))
    return text(block)


def main() -> None:
    rng = np.random.default_rng(1)
    types = gguf.GGMLQuantizationType
    decode = {kind.name: decoded(kind) for kind in [types.F32, types.F16, *gguf.quants._type_traits]}
    values = hard_values(rng)
    golden = {
        "layouts": {t.name: [t.value, *gguf.GGML_QUANT_SIZES[t]] for t in types},
        "decode": decode,
        "values": text(values),
        "encode": {name: encoded(values, types[name]) for name in "F32 F16 BF16 Q8_0 Q4_0 Q5_0 Q5_1 Q4_K Q5_K Q6_K".split()},
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in golden.items())
    Path(__file__).with_name("golden.json").write_text("{\n" + lines + "\n}\n")


if __name__ == "__main__":
    main()
