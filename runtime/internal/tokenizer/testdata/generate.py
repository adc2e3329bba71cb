"""Writes the golden files in this folder, with Hugging Face's tokenizers and Google's sentencepiece.

    pip install tokenizers sentencepiece protobuf
    python generate.py
"""

import base64
import io
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

TEXTS = [
    "",
    " ",
    "Hello world",
    " Hello,  world!   ",
    "The quick brown fox's den isn't there; THEY'RE sure we'll've I'M he'd 'tis y'all ſ'ſ.",
    "def merge(a: list[int]) -> None:\n\tif a != []:\n        return a[0] ** 2  # note\r\n\r\n}\n",
    "camelCaseName HTTPServer XMLHttpRequest2 snake_case ǅungla ʰAʰB path/to//file.txt/\n/",
    "3 33 333 3333 33333 1,000,000.25 0x1F 1e-9 ٣٤٥٦ ½ Ⅷ x²\n\n7 \n 8",
    "\n \n\n \n\n\n \t \t\t \t\n  \n   \n    a\u00a0\u00a0b\u3000\u3000c\u2028d\x0b\x0c\x85e  ",
    "你好，世界！今日はカタカナ。안녕하세요 123个 Привет, МИР ΟΔΟΣ",
    "नमस्ते दुनिया สวัสดี مرحبا e\u0301e\u0301 \u0301ABC A\u0301B café",
    "🚀 (ok) 😶\u200d🌫️ 👩\u200d👩\u200d👧 🇨🇭✅ ©€$+<=>^~|`",
    "a\x00b\x04c!\x04!\x1d\x7f\u00ad\ufeff\ufffd\U000e0041\U0010ffff",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa ......... ======== abababababa",
    "<|im_start|>user\nHi <think>there</think><|im_end|>\n<|im_end <|im_start|><|im_start|>",
    "İstanbul ÅNGSTRÖM a▁the " + "a" * 100 + " " + "a" * 101,
]
FRAGMENTS = [*"aaeehstTAZ'''    \n\n\r\t0179./!-_$`éÉǅʰ你カ한д٣½\u0301\u0940\u00a0\u3000，😀\x04", "'re", "'LL", "the"]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PREFIX, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
ASIAN = "[\u0800-\u9fa5\uac00-\ud7ff]+"


def words(letters: str, digits: str) -> str:
    return rf"{CONTRACTIONS}|{PREFIX}[{letters}]+|\p{{N}}{digits}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{SPACE}"


def cased(ending: str, digits: str) -> str:
    word = f"{PREFIX}{UPPER}*{LOWER}+{ending}|{PREFIX}{UPPER}+{LOWER}*{ending}"
    return rf"{word}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACE}"


EXPRESSIONS = {
    "gpt-2": [GPT2],
    "smollm": [r"\p{N}", GPT2],
    "llama-bpe": [words(r"\p{L}", "{1,3}")],
    "minicpm5": [r"\p{N}{1,3}", words(r"\p{L}", "+")],
    "qwen2": [words(r"\p{L}", "")],
    "qwen35": [words(r"\p{L}\p{M}", "")],
    "tekken": [cased("", "")],
    "tekken-num3": [cased("", r"{1,3}(?=(?:\p{N}{3})*(?!\p{N}))")],
    "gpt-4o": [cased(CONTRACTIONS + "?", "{1,3}")],
    "deepseek-coder": [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", ASIAN, r"\p{N}"],
    # DeepSeek lists its letters one by one; the texts have none that it leaves out.
    "deepseek-llm": [r"[\r\n]", r"\s?[\p{Lu}\p{Ll}\p{Lt}]+", "\\s?[!-/:-~！-／：-～‘-‟\u3000-。]+", r"\s+$", ASIAN, r"\p{N}+"],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u30ff]+",
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACE,
    ],
    "falcon": [r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"],
    "default": [r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"],
}
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6


def splitter(name: str) -> pre_tokenizers.PreTokenizer:
    stages = [pre_tokenizers.Split(Regex(e), "isolated") for e in EXPRESSIONS[name]]
    return pre_tokenizers.Sequence([*stages, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def word_lengths(texts: list[str]) -> dict[str, list[list[int]]]:
    """A byte-level word has one character for each byte."""
    splitters = {name: splitter(name) for name in EXPRESSIONS}
    return {name: [[len(w) for w, _ in s.pre_tokenize_str(t)] for t in texts] for name, s in splitters.items()}


def byte_level(texts: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter("gpt-2")
    # As in SmolLM2, a byte is missing.
    alphabet = [c for c in pre_tokenizers.ByteLevel.alphabet() if c != "Ą"]
    trainer = trainers.BpeTrainer(
        vocab_size=560, initial_alphabet=alphabet, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False
    )
    tokenizer.train_from_iterator([t.replace("\x04", "") for t in TEXTS], trainer)
    # Without its last merges, only a tokenizer that takes whole words finds the last tokens.
    saved = json.loads(tokenizer.to_str())
    del saved["model"]["merges"][-60:]
    result: dict[str, Any] = {"merges": [" ".join(pair) for pair in saved["model"]["merges"]], "ids": {}}
    for name in ("smollm", "llama-bpe", "qwen2"):
        saved["model"]["ignore_merges"] = name == "llama-bpe"
        tokenizer = Tokenizer.from_str(json.dumps(saved))
        tokenizer.add_tokens([AddedToken(t, normalized=False) for t in ("<think>", "</think>")])
        tokenizer.pre_tokenizer = splitter(name)
        if name == "qwen2":
            tokenizer.normalizer = normalizers.NFC()
        result["ids"][name] = [tokenizer.encode(t).ids for t in texts]
    size = tokenizer.get_vocab_size()
    result["tokens"] = [tokenizer.id_to_token(i) for i in range(size)]
    result["types"] = [CONTROL] * 2 + [NORMAL] * (size - 4) + [USER_DEFINED] * 2
    return result


def sentence_piece(texts: list[str]) -> dict[str, Any]:
    import sentencepiece  # not at the top, since compare.py runs without it

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[:9]),  # so that the later texts fall back to bytes
        model_writer=model,
        model_type="bpe",
        vocab_size=500,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    s = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = range(s.get_piece_size())
    return {
        "tokens": [s.id_to_piece(i) for i in ids],
        "scores": [s.get_score(i) for i in ids],
        "types": [UNKNOWN if s.is_unknown(i) else CONTROL if s.is_control(i) else BYTE if s.is_byte(i) else NORMAL for i in ids],
        "ids": {"default": [s.encode(t) for t in texts]},
    }


def character_level(texts: list[str]) -> dict[str, Any]:
    """Gemma 4's kind: merges over whole texts, with bytes for unknown characters."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(vocab_size=520, special_tokens=["<|im_start|>", "<|im_end|>", *fallback], show_progress=False)
    tokenizer.train_from_iterator(TEXTS[:9], trainer)
    saved = json.loads(tokenizer.to_str())
    del saved["added_tokens"][2:]
    tokenizer = Tokenizer.from_str(json.dumps(saved))
    size = tokenizer.get_vocab_size()
    return {
        "tokens": [tokenizer.id_to_token(i) for i in range(size)],
        "types": [CONTROL] * 2 + [BYTE] * 256 + [NORMAL] * (size - 258),
        "merges": [" ".join(pair) for pair in saved["model"]["merges"]],
        "ids": {"default": [tokenizer.encode(t).ids for t in texts]},
    }


def word_piece(texts: list[str]) -> dict[str, Any]:
    specials = ["[UNK]", "[CLS]", "[SEP]", "<|im_start|>", "<|im_end|>"]
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    variants = {
        "uncased": normalizers.BertNormalizer(lowercase=True),
        "cased": normalizers.BertNormalizer(lowercase=False),
        "accented": normalizers.BertNormalizer(lowercase=True, strip_accents=False),
    }
    corpus = [n.normalize_str(t) for n in variants.values() for t in [*TEXTS, *FRAGMENTS] if "🚀" not in t]
    tokenizer.train_from_iterator(corpus, trainers.WordPieceTrainer(vocab_size=480, special_tokens=specials, show_progress=False))
    ids = {}
    for name, normalizer in variants.items():
        tokenizer.normalizer = normalizer
        ids[name] = [tokenizer.encode(t).ids for t in texts]
    pieces = [tokenizer.id_to_token(i) for i in range(len(specials), tokenizer.get_vocab_size())]
    return {
        "tokens": specials + [piece[2:] if piece.startswith("##") else "▁" + piece for piece in pieces],
        "types": [CONTROL] * len(specials) + [NORMAL] * len(pieces),
        "ids": ids,
    }


def unigram(texts: list[str]) -> dict[str, Any]:
    import sentencepiece
    from sentencepiece import sentencepiece_model_pb2

    # A normalizer of a few rules, with keys of one and of two characters, keeps the file small.
    rules = {"\t": " ", "\n": " ", "\u00a0": " ", "\u3000": " ", "\x04": "", "½": "1⁄2", "，": ",", "e\u0301": "é", "▁": " "}
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as table:
        table.writelines("\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) + "\n" for rule in rules.items())
        table.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS[:10] * 3), model_writer=model, vocab_size=200, hard_vocab_limit=False,
            normalization_rule_tsv=table.name, minloglevel=2)
    s = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [(s.id_to_piece(i), s.get_score(i)) for i in range(s.get_piece_size())]
    chars_map = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap
    tokenizer, ids = Tokenizer(models.Unigram(pieces, unk_id=0)), {}
    compiled, metaspace = normalizers.Precompiled(chars_map), pre_tokenizers.Metaspace()
    for name, normalizer, pre_tokenizer in [
        ("trimmed", compiled, pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), metaspace])),
        ("collapsed", normalizers.Sequence([compiled, normalizers.Replace(Regex(" {2,}"), " ")]), metaspace),
        ("verbatim", compiled, metaspace),
    ]:
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
        ids[name] = [tokenizer.encode(t).ids for t in texts]
    return {
        "tokens": [piece for piece, _ in pieces], "scores": [score for _, score in pieces], "ids": ids,
        "types": [UNKNOWN, CONTROL, CONTROL] + [NORMAL] * (len(pieces) - 3), "charsMap": base64.b64encode(chars_map).decode(),
    }


def write(name: str, value: Any) -> None:
    (Path(__file__).parent / name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main() -> None:
    rng = random.Random(1)
    texts = TEXTS + ["".join(rng.choices(FRAGMENTS, k=30)) for _ in range(25)]
    write("texts.json", texts)
    write("words.json", word_lengths(texts))
    write("bytelevel.json", byte_level(texts))
    write("sentencepiece.json", sentence_piece(texts))
    write("characters.json", character_level(texts))
    write("unigram.json", unigram(texts))
    write("wordpiece.json", word_piece(texts))


if __name__ == "__main__":
    main()
