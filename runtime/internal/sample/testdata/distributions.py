"""Records the distributions that llama.cpp's sampler chain leaves for some settings.

The library is that of build 9222, which conda-forge has.
Usage: python3 distributions.py PATH/TO/libllama.so > distributions.json
"""

import ctypes
import json
import math
import random
import struct
import sys
import tempfile
from ctypes import c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

VOCABULARY = 64
END = 2
PIECES = ["<unk>", "<s>", "</s>", *"abcdefghijklmnopqrstuvwxyz:*;=", *(a + b for a in "abcdo" for b in "abcd:;"), "abc"]
DEFAULTS: dict[str, Any] = {
    "Temperature": 0.8, "TopK": 40, "TopP": 0.95, "MinP": 0.05,
    "RepeatLastN": 64, "RepeatPenalty": 1.0, "PresencePenalty": 0.0, "FrequencyPenalty": 0.0, "Bias": [],
    "TypicalP": 1.0, "TopNSigma": -1.0, "MinKeep": 0, "XTCProbability": 0.0, "XTCThreshold": 0.1,
    "DynamicRange": 0.0, "DynamicExponent": 1.0,
    "DRYMultiplier": 0.0, "DRYBase": 1.75, "DRYAllowedLength": 2, "DRYLastN": 64, "DRYBreakers": ["\n", ":", '"', "*"],
    "Mirostat": 0, "MirostatTau": 5.0, "MirostatEta": 0.1, "AdaptiveTarget": -1.0, "AdaptiveDecay": 0.9,
    "Samplers": "edskypmxt",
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
    "min-keep of top-p": {"TopP": 0.1, "MinKeep": 6},
    "min-keep of min-p": OFF | {"MinP": 0.9, "MinKeep": 4},
    "typical": OFF | {"TypicalP": 0.5},
    "typical within the defaults": {"TypicalP": 0.7},
    "min-keep of typical": OFF | {"TypicalP": 0.01, "MinKeep": 5},
    "top-n-sigma": OFF | {"TopNSigma": 1.5},
    "top-n-sigma before top-k": {"TopNSigma": 2.0, "TopK": 12, "MinP": 0.0},
    "XTC": {"XTCProbability": 1.0, "XTCThreshold": 0.05},
    "XTC with one token above": {"XTCProbability": 1.0, "XTCThreshold": 0.15},
    "min-keep of XTC": {"XTCProbability": 1.0, "XTCThreshold": 0.01, "TopK": 5, "MinKeep": 3},
    "XTC before a temperature of zero": {"XTCProbability": 1.0, "XTCThreshold": 0.05, "Temperature": 0.0},
    "dynamic temperature": {"DynamicRange": 0.5},
    "dynamic temperature around zero": {"Temperature": 0.0, "DynamicRange": 1.5, "DynamicExponent": 2.5},
    "temperature first": {"Samplers": "tkpm", "Temperature": 0.5},
    "min-p before top-p": {"Samplers": "mpt", "TopP": 0.6, "MinP": 0.2},
    "penalties last": {"Samplers": "kte", "TopK": 10, "RepeatPenalty": 1.5, "PresencePenalty": 0.5},
    "no samplers": {"Samplers": "", "Temperature": 0.0},
}


def tokens_of(text: str) -> list[int]:
    return [PIECES.index(piece) for piece in text.split()]


def logits_of(**probabilities: float) -> list[float]:
    return [round(math.log(probabilities.get("end" if i == END else piece, 1e-6)), 4) for i, piece in enumerate(PIECES)]


DRY: dict[str, Any] = OFF | {"DRYMultiplier": 0.8}
REPEATS = tokens_of("a b c d e o x c d e f y d e g z a b c d e")
INFILL: dict[str, Any] = {"Samplers": "kpi", "TopP": 0.99}
CASES |= {
    "DRY": DRY | {"History": REPEATS},
    "DRY in a window": DRY | {"History": REPEATS, "DRYLastN": 16},
    "DRY of single tokens": DRY | {"DRYAllowedLength": 1, "DRYLastN": -1, "DRYBase": 3.0, "History": REPEATS + REPEATS[:12]},
    "DRY in a loop": DRY | {"History": tokens_of("o p q") * 30, "DRYBase": 1.02},
    "DRY after top-k": DRY | {"History": REPEATS, "Samplers": "kd", "TopK": 20},
    "DRY up to a breaker": DRY | {"History": tokens_of("a b c: d e f o x a b c: d e f")},
    "DRY spares a breaker": DRY | {"History": tokens_of("a b c : x a b c o y a b c")},
    "DRY up to a breaker of two tokens": DRY | {"History": tokens_of("a b; = d e o x a b; = d e"), "DRYBreakers": [";="]},
    "infill of a confident model": INFILL | {"Logits": logits_of(x=0.45, y=0.35, z=0.15, w=0.05)},
    "infill merges prefixes": INFILL | {"Logits": logits_of(a=0.1, ab=0.18, abc=0.12, x=0.35, y=0.15, z=0.1)},
    "infill of an unsure model": INFILL | {"Logits": logits_of(t=0.19, u=0.18, v=0.17, w=0.16, x=0.155, y=0.145)},
    "infill near the end": INFILL | {"Logits": logits_of(x=0.6, y=0.25, end=0.15)},
    "infill far from the end": INFILL | {"Logits": logits_of(x=0.65, y=0.3, end=0.05)},
    "Mirostat": {"Mirostat": 1, "MirostatTau": 2.0, "MirostatEta": 0.4, "Steps": 8},
    "Mirostat 2": {"Mirostat": 2, "MirostatTau": 2.5, "MirostatEta": 0.5, "Temperature": 1.2, "Steps": 8},
    "adaptive-p": {"Samplers": "amt", "MinP": 0.15, "AdaptiveTarget": 0.2, "AdaptiveDecay": 0.5, "Steps": 6},
}


class Token(ctypes.Structure):
    _fields_ = [("id", c_int32), ("logit", c_float), ("p", c_float)]


class Tokens(ctypes.Structure):
    _fields_ = [("data", ctypes.POINTER(Token)), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool)]


class Bias(ctypes.Structure):
    _fields_ = [("token", c_int32), ("bias", c_float)]


class ModelParams(ctypes.Structure):
    _fields_ = [("before", ctypes.c_uint64 * 8), ("vocab_only", c_bool), ("after", c_bool * 7)]


def load_vocabulary(llama: ctypes.CDLL) -> c_void_p:
    """Writes PIECES as a GGUF without weights, and loads it."""

    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    kinds = [2, 3, 3] + [1] * (VOCABULARY - 3)
    keys = {
        "general.architecture": struct.pack("<I", 8) + text("llama"),
        "tokenizer.ggml.model": struct.pack("<I", 8) + text("llama"),
        "tokenizer.ggml.add_space_prefix": struct.pack("<I?", 7, False),
        "tokenizer.ggml.tokens": struct.pack("<IIQ", 9, 8, VOCABULARY) + b"".join(map(text, PIECES)),
        "tokenizer.ggml.token_type": struct.pack(f"<IIQ{VOCABULARY}i", 9, 5, VOCABULARY, *kinds),
    }
    llama.llama_model_default_params.restype = ModelParams
    llama.llama_model_load_from_file.restype = llama.llama_model_get_vocab.restype = c_void_p
    params = llama.llama_model_default_params()
    params.vocab_only = True
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, 0, len(keys)) + b"".join(text(k) + v for k, v in keys.items()) + bytes(32))
        file.flush()
        return c_void_p(llama.llama_model_get_vocab(c_void_p(llama.llama_model_load_from_file(file.name.encode(), params))))


def chain(vocabulary: c_void_p, p: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Lists the samplers and their arguments, as llama.cpp's common_sampler_init does."""

    def floats(*names: str) -> list[c_float]:
        return [c_float(p[name]) for name in names]

    keep = c_size_t(p["MinKeep"])
    bias = ("logit_bias", VOCABULARY, len(p["Bias"]), (Bias * len(p["Bias"]))(*(Bias(b["Token"], b["Add"]) for b in p["Bias"])))
    if p["Mirostat"]:
        rates = floats("MirostatTau", "MirostatEta")
        last = ("mirostat", VOCABULARY, 0, *rates, 100) if p["Mirostat"] == 1 else ("mirostat_v2", 0, *rates)
        return [bias, ("temp", *floats("Temperature")), last]
    breakers = (c_char_p * len(p["DRYBreakers"]))(*(b.encode() for b in p["DRYBreakers"]))
    stages = {
        "e": ("penalties", p["RepeatLastN"], *floats("RepeatPenalty", "FrequencyPenalty", "PresencePenalty")),
        "d": ("dry", vocabulary, 4096, *floats("DRYMultiplier", "DRYBase"), p["DRYAllowedLength"], p["DRYLastN"], breakers, c_size_t(len(breakers))),
        "s": ("top_n_sigma", *floats("TopNSigma")),
        "k": ("top_k", p["TopK"]),
        "y": ("typical", *floats("TypicalP"), keep),
        "p": ("top_p", *floats("TopP"), keep),
        "m": ("min_p", *floats("MinP"), keep),
        "x": ("xtc", *floats("XTCProbability", "XTCThreshold"), keep, 0),
        "t": ("temp_ext", *floats("Temperature", "DynamicRange", "DynamicExponent")),
        "i": ("infill", vocabulary),
    }
    last = ("adaptive_p", *floats("AdaptiveTarget", "AdaptiveDecay"), 0) if "a" in p["Samplers"] else ("dist", 0)
    return [bias, *(stages[letter] for letter in p["Samplers"] if letter != "a"), last]


def steps(llama: ctypes.CDLL, vocabulary: c_void_p, p: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns each step's distribution, and the token that llama.cpp drew from it."""
    samplers = []
    for name, *arguments in chain(vocabulary, p):
        create = getattr(llama, "llama_sampler_init_" + name)
        create.restype = c_void_p
        samplers.append(c_void_p(create(*arguments)))
    recorded, accepted = [], p["History"]
    for _ in range(p.get("Steps", 1)):
        data = (Token * VOCABULARY)(*(Token(i, x, 0) for i, x in enumerate(p["Logits"])))
        tokens = Tokens(data, VOCABULARY, -1, False)
        for sampler in samplers:
            for token in accepted:
                llama.llama_sampler_accept(sampler, token)
            llama.llama_sampler_apply(sampler, ctypes.byref(tokens))
        accepted = [tokens.data[tokens.selected].id]
        recorded.append({"Drew": accepted[0], "Want": {t.id: round(t.p, 7) for t in tokens.data[: tokens.size] if t.p > 0}})
    return recorded


def main() -> None:
    llama = ctypes.CDLL(sys.argv[1])
    vocabulary = load_vocabulary(llama)
    random.seed(1)
    inputs = {
        "Logits": [round(random.gauss(0, 1.5), 3) for _ in range(VOCABULARY)],
        "History": [random.randrange(VOCABULARY) for _ in range(100)],
    }
    cases = ",\n".join(
        json.dumps({"Name": name, "Params": change, "Steps": steps(llama, vocabulary, DEFAULTS | inputs | change)})
        for name, change in CASES.items()
    )
    print(f'{{"Pieces": {json.dumps(PIECES)},\n"Inputs": {json.dumps(inputs)},\n"Cases": [\n{cases}\n]}}')


if __name__ == "__main__":
    main()
