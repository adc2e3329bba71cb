"""Writes reference.hex beside itself: a GGUF file made by the gguf package.

Usage: python generate.py   (needs gguf and numpy)
"""

import tempfile
from pathlib import Path

import gguf
import numpy as np


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "reference.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        # The keys are in sorted order, which is how the Go writer stores them.
        writer.add_bool("is.bool", True)
        writer.add_array("is.bools", [True, False])
        writer.add_float32("is.f32", 0.5)
        writer.add_float64("is.f64", 0.1)
        writer.add_array("is.floats", [1.5, -2.0])
        writer.add_int16("is.i16", -16)
        writer.add_int32("is.i32", -32)
        writer.add_int64("is.i64", -64)
        writer.add_int8("is.i8", -8)
        writer.add_array("is.ints", [1, -2, 3])
        writer.add_array("is.strings", ["a", "", "né"])
        writer.add_uint16("is.u16", 16)
        writer.add_uint32("is.u32", 32)
        writer.add_uint64("is.u64", 1 << 63)
        writer.add_uint8("is.u8", 8)
        writer.add_tensor("vector", np.array([1, 2, 3], dtype=np.float32))
        writer.add_tensor("matrix", np.arange(68, dtype=np.uint8).reshape(2, 34), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        Path(__file__).with_name("reference.hex").write_text(path.read_bytes().hex("\n", -32) + "\n")


if __name__ == "__main__":
    main()
