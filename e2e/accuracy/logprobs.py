"""Prints how far a server's log-probabilities are from those of transformers in float32.

    python logprobs.py REPOSITORY_OR_FOLDER URL

The reference's matrices are rounded to F16 as the server's are, so that only the
engine's error counts. For "prefill" the figures are of each token of some texts,
and for "decode" of the likeliest tokens at each step of their greedy continuations.
"""

import json
import sys

import torch
from divergence import Server, reference_rows
from search import TEXTS
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM
from transformers.utils import cached_file

LONGEST, STEPS, CANDIDATES = 128, 4, 20


def main(model_name: str, url: str) -> None:
    tokenizer = Tokenizer.from_file(cached_file(model_name, "tokenizer.json"))
    model = AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
    for name, weights in model.named_parameters():
        if weights.ndim > 1 and ".wpe." not in name:  # A table of positions stays in float32.
            weights.data.copy_(weights.half())
    server = Server(url)
    errors: dict[str, list[float]] = {"prefill": [], "decode": []}
    for text in TEXTS:
        prompt = tokenizer.encode(text).ids[:LONGEST]
        scored = server.post("/v1/completions", prompt=prompt, echo=True, logprobs=0, max_tokens=0)
        scores = scored["choices"][0]["logprobs"]["token_logprobs"][1:]
        steps = server.complete(prompt, STEPS)
        rows = reference_rows(model, prompt[:1], prompt[1:] + [token for token, _ in steps])
        for row, token, score in zip(rows[:-STEPS], prompt[1:], scores, strict=True):
            errors["prefill"].append(abs(row[token].item() - score))
        for row, (_, distribution) in zip(rows[-STEPS:], steps, strict=True):
            errors["decode"] += [abs(row[token].item() - distribution[token]) for token in list(distribution)[:CANDIDATES]]
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
