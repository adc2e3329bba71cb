"""Records the shapes of llama-server's answers: the path and type of every value.

Usage, with llama-server running any chat model at a context of 256 tokens:
    python3 shapes.py http://127.0.0.1:PORT > shapes.json
"""

import itertools
import json
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any

CHAT: dict[str, Any] = {"messages": [{"role": "user", "content": "Tell a story."}], "max_tokens": 3, "temperature": 0}
TEXT: dict[str, Any] = {"prompt": "Once upon", "n_predict": 3, "temperature": 0}
REQUESTS: list[tuple[str, dict[str, Any] | None]] = [
    ("/health", None),
    ("/v1/models", None),
    ("/tokenize", {"content": "Hello"}),
    ("/tokenize", {"content": "a\U00010348", "with_pieces": True}),
    ("/detokenize", {"tokens": [100, 101]}),
    ("/completion", TEXT | {"n_probs": 2, "return_tokens": True, "stop": ["never"], "logit_bias": [[5, 1], [6, False]]}),
    ("/completion", TEXT | {"n_probs": 2, "stream": True}),
    ("/completion", {"prompt": "1 " * 300, "stream": True}),
    ("/v1/chat/completions", CHAT | {"logprobs": True, "top_logprobs": 2}),
    ("/v1/chat/completions", CHAT | {"stream": True}),
    ("/v1/chat/completions", CHAT | {"stream": True, "logprobs": True, "stream_options": {"include_usage": True}}),
    ("/v1/chat/completions", {}),
    ("/nowhere", None),
]
TYPES: dict[type, str] = {str: "string", bool: "bool", int: "number", float: "number", type(None): "null"}


def paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield path + " object"
        for key, child in value.items():
            yield from paths(child, f"{path}.{key}")
    elif isinstance(value, list):
        yield path + " array"
        for child in value:
            yield from paths(child, path + "[]")
    else:
        yield f"{path} {TYPES[type(value)]}"


def shape(text: str) -> list[str]:
    return [text] if text == "[DONE]" else sorted(set(paths(json.loads(text))))


def record(base: str, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
    try:
        response = urllib.request.urlopen(base + path, None if body is None else json.dumps(body).encode())
    except urllib.error.HTTPError as refusal:
        response = refusal
    text, kind = response.read().decode(), response.headers["Content-Type"]
    parts = [event.removeprefix("data: ") for event in text.strip().split("\n\n")] if "stream" in kind else [text]
    # A run of events of one shape counts once.
    shapes = [key for key, _ in itertools.groupby(map(shape, parts))]
    return {"Path": path, "Body": body, "Status": response.status, "Type": kind, "Shapes": shapes}


if __name__ == "__main__":
    print("[\n" + ",\n".join(json.dumps(record(sys.argv[1], *request)) for request in REQUESTS) + "\n]")
