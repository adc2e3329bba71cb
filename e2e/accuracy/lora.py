"""Has PEFT make a seeded LoRA adapter, and records what the adapted model predicts.

    python lora.py MODEL FOLDER

MODEL is a llama on the hub. The adapter, which is saved in FOLDER, has rsLoRA, rank
and alpha patterns, and a term for the embedding. The reference is that folder, loaded
again and not merged, in float32. The output is a JSON object: the tokens of a text,
the log-probabilities of the likeliest tokens after each, and the most that the adapter
has moved one of those.
"""

import json
import sys

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

TEXT = "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\nAir scatters short waves of light more than long ones."
CANDIDATES = 50


def load(name: str) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def save_adapter(name: str, folder: str) -> None:
    torch.manual_seed(1)
    config = LoraConfig(
        r=8, lora_alpha=16, use_rslora=True,
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj", "embed_tokens"],
        rank_pattern={"v_proj": 3, r"layers\.1\d\.mlp\.down_proj": 17}, alpha_pattern={"k_proj": 40, "embed_tokens": 1},
    )
    model = get_peft_model(load(name), config)
    for parameter_name, parameter in model.named_parameters():
        if "lora_B" in parameter_name or "lora_embedding_A" in parameter_name:  # These start as zeros.
            torch.nn.init.normal_(parameter, std=0.02)
    model.save_pretrained(folder)


def main() -> None:
    name, folder = sys.argv[1:]
    save_adapter(name, folder)
    tokens = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    model = PeftModel.from_pretrained(load(name), folder).eval()
    with torch.no_grad():
        tuned = model(tokens).logits[0].log_softmax(-1).topk(CANDIDATES)
        with model.disable_adapter():
            base = model(tokens).logits[0].log_softmax(-1).gather(-1, tuned.indices)
    print(json.dumps({
        "tokens": tokens[0].tolist(),
        "logprobs": [dict(zip(ids, values, strict=True)) for ids, values in zip(tuned.indices.tolist(), tuned.values.tolist(), strict=True)],
        "moved": float((tuned.values - base).abs().max()),
    }))


if __name__ == "__main__":
    main()
