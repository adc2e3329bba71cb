"""Records the distributions that llama.cpp's sampler chain leaves for some settings.

Usage: python3 distributions.py PATH/TO/libllama.so > distributions.json
"""

import ctypes
import json
import random
import sys
from ctypes import c_bool, c_float, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

VOCABULARY = 64
DEFAULTS: dict[str, Any] = {
    "Temperature": 0.8, "TopK": 40, "TopP": 0.95, "MinP": 0.05,
    "RepeatLastN": 64, "RepeatPenalty": 1.0, "PresencePenalty": 0.0, "FrequencyPenalty": 0.0, "Bias": [],
}
OFF: dict[str, Any] = {"Temperature": 1.0, "TopK": 0, "TopP": 1.0, "MinP": 0.0}
CASES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "everything off": OFF,
    "greedy": {"Temperature": 0.0},
    "top-k": OFF | {"TopK": 5},
    "top-k beyond the vocabulary": OFF | {"TopK": 1000, "TopP": 0.5},
    "top-p": OFF | {"TopP": 0.9},
    "top-p of zero": OFF | {"TopP": 0.0},
    "top-p within top-k": OFF | {"TopK": 8, "TopP": 0.7},
    "top-p before min-p": OFF | {"TopP": 0.6, "MinP": 0.2},
    "min-p": OFF | {"MinP": 0.1},
    "min-p of one": OFF | {"MinP": 1.0},
    "temperature comes last": {"Temperature": 3.0, "TopP": 0.8},
    "repeat penalty": OFF | {"RepeatPenalty": 1.8, "Temperature": 2.0},
    "penalties in a window": {"RepeatLastN": 20, "RepeatPenalty": 1.3, "PresencePenalty": 0.4, "FrequencyPenalty": 0.3},
    "no window": {"RepeatLastN": 0, "RepeatPenalty": 2.0},
    "bias before penalties": {"RepeatPenalty": 1.5, "Bias": [{"Token": t, "Add": 4.0 - t} for t in range(8)]},
}


class Token(ctypes.Structure):
    _fields_ = [("id", c_int32), ("logit", c_float), ("p", c_float)]


class Tokens(ctypes.Structure):
    _fields_ = [("data", ctypes.POINTER(Token)), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool)]


class Bias(ctypes.Structure):
    _fields_ = [("token", c_int32), ("bias", c_float)]


def distribution(llama: ctypes.CDLL, logits: list[float], history: list[int], p: dict[str, Any]) -> dict[int, float]:
    tokens = Tokens((Token * VOCABULARY)(*(Token(i, x, 0) for i, x in enumerate(logits))), VOCABULARY, -1, False)
    biases = (Bias * len(p["Bias"]))(*(Bias(b["Token"], b["Add"]) for b in p["Bias"]))
    penalties = (c_float(p[name + "Penalty"]) for name in ("Repeat", "Frequency", "Presence"))
    for name, *arguments in (
        ("logit_bias", VOCABULARY, len(biases), biases),
        ("penalties", VOCABULARY, p["RepeatLastN"], *penalties),
        ("top_k", p["TopK"]),
        ("top_p", c_float(p["TopP"]), c_size_t(0)),
        ("min_p", c_float(p["MinP"]), c_size_t(0)),
        ("temp", c_float(p["Temperature"])),
        ("dist", 0),
    ):
        create = getattr(llama, "llama_sampler_init_" + name)
        create.restype = c_void_p
        sampler = c_void_p(create(*arguments))
        for token in history:
            llama.llama_sampler_accept(sampler, token)
        llama.llama_sampler_apply(sampler, ctypes.byref(tokens))
    return {t.id: round(t.p, 7) for t in tokens.data[: tokens.size] if t.p > 0}


def main() -> None:
    llama = ctypes.CDLL(sys.argv[1])
    random.seed(1)
    logits = [round(random.gauss(0, 1.5), 3) for _ in range(VOCABULARY)]
    history = [random.randrange(VOCABULARY) for _ in range(100)]
    cases = ",\n".join(
        json.dumps({"Name": name, "Params": change, "Want": distribution(llama, logits, history, DEFAULTS | change)})
        for name, change in CASES.items()
    )
    print(f'{{"Logits": {logits},\n"History": {history},\n"Cases": [\n{cases}\n]}}')


if __name__ == "__main__":
    main()
