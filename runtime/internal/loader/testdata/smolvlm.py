"""Writes smolvlm.json: what transformers, in float32, makes of prompts with pictures.

    python smolvlm.py HuggingFaceTB/SmolVLM-256M-Instruct
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.idefics3.processing_idefics3 import Idefics3Processor

CASES = {"wide": [(2400, 560)], "tall": [(310, 700)], "tiny": [(12, 3)], "several": [(900, 200), (150, 640)]}
STEPS, TOP = 4, 10


def picture(width: int, height: int) -> Any:
    """The twin of shapes in real_test.go: a disc and a bar on a gradient."""
    y, x = np.indices((height, width))
    pixels = np.stack([x * 255 // width, y * 255 // height, np.full_like(x, 200)], axis=-1)
    pixels[(x - width // 3) ** 2 + (y - height // 2) ** 2 < min(width, height) ** 2 // 9] = (220, 20, 20)
    pixels[(x * 10 // width == 7) & (y * 5 // height > 0)] = (10, 90, 30)
    return Image.fromarray(pixels.astype(np.uint8))


def main(name: str) -> None:
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    processor = Idefics3Processor(Idefics3ImageProcessorPil.from_pretrained(name), tokenizer, image_seq_len=64)
    lines = []
    for case, sizes in CASES.items():
        text = f"<|im_start|>User:{'<image>' * len(sizes)}What do you see?<end_of_utterance>\nAssistant:"
        inputs = processor(text=text, images=[picture(*size) for size in sizes], return_tensors="pt")
        reply = model.generate(**inputs, min_new_tokens=STEPS, max_new_tokens=STEPS, do_sample=False, output_logits=True, return_dict_in_generate=True)
        tops = [logits[0].log_softmax(-1).topk(TOP) for logits in reply.logits]
        lines.append(json.dumps({
            "name": case, "text": text, "sizes": sizes, "length": inputs["input_ids"].shape[1], "reply": reply.sequences[0, -STEPS:].tolist(),
            "steps": [{token: round(value, 4) for token, value in zip(top.indices.tolist(), top.values.tolist())} for top in tops],
        }))
    (Path(__file__).parent / "smolvlm.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main(sys.argv[1])
