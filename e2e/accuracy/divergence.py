"""Measures how far servers' next-token distributions are from transformers'.

    python divergence.py MODEL.gguf URL [URL...]

Each URL is a running bundle or llama-server that holds MODEL.gguf, a ChatML
model of the llama architecture. The reference is transformers in float32 with
that file's own weights, dequantized, so that only an engine's error counts.
Every server is measured along the greedy text of the first. The output is a
JSON object for each server, prompt length and arithmetic.
"""

import argparse
import json
import urllib.request
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import LlamaConfig, LlamaForCausalLM

QUESTIONS = [
    "Explain why the sky is blue.",
    "Write a Python function that merges two sorted lists.",
    "Tell me a story about a lighthouse keeper.",
    "What is 17 times 23? Show your steps.",
]
LONG_TEXT = Path(__file__).parent.parent / "testdata" / "canal.txt"
LONG_QUESTION = "Retell this text in your own words, in detail."

# The likeliest tokens are compared one by one, and all the rest as one outcome.
CANDIDATES = 1000

TENSOR_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}

# A server's log-probabilities at one position, by token id.
Distribution = dict[int, float]


@dataclass
class Server:
    url: str

    def post(self, path: str, **body: Any) -> Any:
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=1800) as response:
            return json.load(response)

    def prompt(self, message: str) -> list[int]:
        text = f"<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
        return self.post("/tokenize", content=text, parse_special=True)["tokens"]

    def complete(self, prompt: list[int], count: int) -> list[tuple[int, Distribution]]:
        reply = self.post(
            "/completion", prompt=prompt, n_predict=count, n_probs=CANDIDATES,
            temperature=0, ignore_eos=True, seed=1, cache_prompt=True,
        )
        return [
            (step["id"], {c["id"]: c["logprob"] for c in step["top_logprobs"]})
            for step in reply["completion_probabilities"]
        ]

    def follow(self, prompt: list[int], text: list[int]) -> list[Distribution]:
        """Returns the distribution before each token of text, fed as part of a prompt."""
        return [self.complete(prompt + text[:i], 1)[0][1] for i in range(len(text))]


def load_reference(path: Path) -> LlamaForCausalLM:
    reader = gguf.GGUFReader(path)

    def key(name: str) -> Any:
        return reader.fields["llama." + name].contents()

    if "llama.rope.scaling.factor" in reader.fields:
        raise SystemExit(f"{path}: this script does not know scaled RoPE")
    width, heads = key("embedding_length"), key("attention.head_count")
    weights: dict[str, torch.Tensor] = {}
    for tensor in reader.tensors:
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type), dtype=torch.float32)
        *block, name, kind = tensor.name.split(".")
        if name in ("attn_q", "attn_k"):
            # GGUF rotates neighbouring pairs, and transformers the halves of a head.
            values = values.reshape(-1, width // heads // 2, 2, width).transpose(1, 2).reshape(-1, width)
        prefix = f"model.layers.{block[1]}." if block else ""
        weights[f"{prefix}{TENSOR_NAMES[name]}.{kind}"] = values
    weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])

    config = LlamaConfig(
        vocab_size=len(weights["lm_head.weight"]),
        hidden_size=width,
        intermediate_size=key("feed_forward_length"),
        num_hidden_layers=key("block_count"),
        num_attention_heads=heads,
        num_key_value_heads=key("attention.head_count_kv"),
        max_position_embeddings=key("context_length"),
        rms_norm_eps=key("attention.layer_norm_rms_epsilon"),
        rope_parameters={"rope_type": "default", "rope_theta": key("rope.freq_base")},
        tie_word_embeddings=False,
    )
    # On the meta device nothing is allocated or initialized only to be replaced.
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    model.load_state_dict(weights, assign=True)
    model.model.rotary_emb = type(model.model.rotary_emb)(config)
    return model.eval()


def reference_rows(model: LlamaForCausalLM, prompt: list[int], text: list[int]) -> torch.Tensor:
    """Returns the log-probabilities before each token of text."""
    with torch.inference_mode():
        logits = model(torch.tensor([prompt + text[:-1]]), logits_to_keep=len(text), use_cache=False).logits
    return logits[0].double().log_softmax(-1)


def divergence(reference: torch.Tensor, measured: Distribution) -> float:
    """Returns KL(reference || measured) in nats."""
    if len(measured) != CANDIDATES:
        raise SystemExit(f"a server gave {len(measured)} probabilities, not {CANDIDATES}")
    log_p = reference[list(measured)]
    log_q = torch.tensor(list(measured.values()), dtype=torch.float64)
    # What a server leaves for the rest is only known to the precision of float32.
    rest_p, rest_q = ((1 - x.exp().sum()).clamp(min=1e-6).reshape(1) for x in (log_p, log_q))
    log_p, log_q = (torch.cat(x).log_softmax(0) for x in ((log_p, rest_p.log()), (log_q, rest_q.log())))
    return float((log_p.exp() * (log_p - log_q)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("servers", type=Server, nargs="+", metavar="URL")
    parser.add_argument("--tokens", type=int, default=128, help="positions to measure for each prompt length")
    args = parser.parse_args()
    first: Server = args.servers[0]

    cases = [("short", question, args.tokens // len(QUESTIONS)) for question in QUESTIONS]
    cases.append(("long", f"{LONG_TEXT.read_text(encoding='utf-8')}\n{LONG_QUESTION}", args.tokens))
    model = load_reference(args.model)
    results: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for length, message, count in cases:
        prompt = first.prompt(message)
        steps = first.complete(prompt, count)
        text = [token for token, _ in steps]
        runs = [(first, "decode", [distribution for _, distribution in steps])]
        runs += [(server, "prefill", server.follow(prompt, text)) for server in args.servers]
        rows = reference_rows(model, prompt, text)
        for server, arithmetic, distributions in runs:
            results[server.url, length, arithmetic] += [
                divergence(row, distribution) for row, distribution in zip(rows, distributions, strict=True)
            ]

    for (url, length, arithmetic), values in results.items():
        print(json.dumps({
            "server": url, "prompt": length, "arithmetic": arithmetic,
            "positions": len(values), "mean": sum(values) / len(values), "max": max(values),
        }))


if __name__ == "__main__":
    main()
