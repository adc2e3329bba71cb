"""Makes tiny models, and records what llama.cpp converts them to.

Usage: python generate.py LLAMA_CPP_SOURCE LLAMA_QUANTIZE REAL_MODELS [NAME...]

REAL_MODELS holds the folders SmolLM2-135M-Instruct and all-MiniLM-L6-v2. NAMEs choose
among the .golden files.

The folders are written without weights: weights() here and the package
converttest compute the same ones. Each .golden file has a line for every
metadata key, and a line per type with a digest of all tensors.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers
from families import FAMILIES, Family
from safetensors.torch import save_file

HERE = Path(__file__).parent
SOURCE, QUANTIZE, REAL_MODELS = (Path(argument) for argument in sys.argv[1:4])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]

import gguf  # noqa: E402
from conversion import base, get_model_class, glm, qwen  # noqa: E402

RECOGNIZE = base.TextModel.get_vocab_base_pre
MIXES = ["Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]
TEXT = ["the cat sat on the mat and then the other cat sat there too", "one file that chats, in the year 2026"] * 20
SIZES = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4,
         "num_key_value_heads": 2, "vocab_size": 304, "max_position_embeddings": 512, "rms_norm_eps": 1e-5}
LLAMA3_PATTERN = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def make_llama3(folder: Path) -> None:
    steps = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = steps.Sequence([
        steps.Split(tokenizers.Regex(LLAMA3_PATTERN), "isolated"),
        steps.ByteLevel(add_prefix_space=False, use_regex=False),
    ])
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.train_from_iterator(TEXT, tokenizers.trainers.BpeTrainer(vocab_size=280, initial_alphabet=steps.ByteLevel.alphabet()))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"])
    tokenizer.add_tokens(["<think>", "<|unmarked|>"])
    tokenizer.post_processor = tokenizers.processors.Sequence([
        tokenizers.processors.ByteLevel(),
        tokenizers.processors.TemplateProcessing(
            single="<|begin_of_text|> $A", pair="<|begin_of_text|> $A <|begin_of_text|> $B", special_tokens=[("<|begin_of_text|>", 280)]),
    ])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {
        "tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|begin_of_text|>", "eos_token": {"__type": "AddedToken", "content": "<|eot_id|>"},
        "pad_token": None, "unk_token": None, "chat_template": "overruled", "clean_up_tokenization_spaces": True})
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}<|eot_id|>\n{% endfor %}")
    write_json(folder / "generation_config.json", {"temperature": 0.6, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.1, "eos_token_id": [281, 282]})
    write_json(folder / "config.json", SIZES | {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "head_dim": 32, "attention_bias": True, "dtype": "bfloat16",
        "bos_token_id": 280, "eos_token_id": [281, 282], "rope_theta": 65536.0,
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256}})


def make_mistral(folder: Path) -> None:
    with (folder / "tokenizer.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT), model_writer=model, model_type="bpe", vocab_size=300, byte_fallback=True,
            normalization_rule_name="identity", remove_extra_whitespaces=False, minloglevel=2)
    added = {0: ("<unk>", True), 1: ("<s>", True), 2: ("</s>", True), 300: ("[INST]", True), 301: ("<tool>", False)}
    write_json(folder / "tokenizer_config.json", {
        "tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
        "add_bos_token": True, "add_eos_token": False, "add_prefix_space": True,
        "added_tokens_decoder": {key: {"content": text, "special": special} for key, (text, special) in added.items()},
        "chat_template": [{"name": "default", "template": "[INST]{{ messages[0].content }}"}, {"name": "tool use", "template": "<tool>"}]})
    write_json(folder / "config.json", SIZES | {
        "architectures": ["MistralForCausalLM"], "model_type": "mistral", "head_dim": 16, "dtype": "float16", "tie_word_embeddings": True,
        "sliding_window": None, "bos_token_id": 1, "eos_token_id": 2,
        "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 128, "beta_fast": 16.0}})
    transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def make_wordpiece(folder: Path) -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "##s", "#", "##at", "c"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer", **tokenizer.special_tokens_map})
    write_json(folder / "modules.json", [{"path": "pooling", "type": "sentence_transformers.models.Pooling"}])
    (folder / "pooling").mkdir()
    write_json(folder / "pooling/config.json", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})


def make_characters(folder: Path) -> None:
    words = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<|turn>", "<turn|>", "<|channel>", *(f"<0x{i:02X}>" for i in range(256))]
    words += ["▁", "c", "a", "t", "at", "▁c", "▁cat"]
    words += [chr(0x4E00 + i) for i in range(SIZES["vocab_size"] - len(words))]
    tokenizer = transformers.GemmaTokenizer(vocab={word: i for i, word in enumerate(words)}, merges=[("a", "t"), ("▁", "c"), ("▁c", "at")],
                                            extra_special_tokens=words[5:8], add_bos_token=True)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "GemmaTokenizer", "extra_special_tokens": words[5:8], **tokenizer.special_tokens_map})


def make_family(folder: Path, family: Family) -> None:
    write_json(folder / "config.json", family.config)
    write_json(folder / "fixture.json", {"tokenizer": family.tokenizer, "shapes": family.shapes()})


def weights(folder: Path) -> dict[str, torch.Tensor]:
    config = transformers.AutoConfig.from_pretrained(folder)
    if (folder / "fixture.json").exists():
        shapes = json.loads((folder / "fixture.json").read_text())["shapes"]
    else:
        shapes = {name: parameter.shape for name, parameter in transformers.AutoModelForCausalLM.from_config(config).named_parameters()}
    tensors = {}
    for name, shape in shapes.items():
        bits = (np.arange(prod(shape), dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))) * np.uint32(2654435761)
        bits = (bits ^ bits >> 15) * np.uint32(2246822519)
        values = (bits.view(np.int32) >> 8).astype(np.float32) * np.float32(2.0**-25)
        tensors[name] = torch.from_numpy(values).reshape(shape).to(config.dtype)
        codes = torch.from_numpy((bits >> 24).astype(np.uint8)).reshape(shape)
        if name.endswith(("_blocks", "_scales")):
            tensors[name] = codes if name.endswith("_blocks") else 120 + codes % 4
        elif name + "_scale_inv" in shapes:
            tensors[name] = (codes & 0xBF).view(torch.float8_e4m3fn)
    return tensors


def describe_key(field: gguf.ReaderField) -> str:
    kind, value = field.types[-1], field.contents()
    items = value if isinstance(value, list) else [value]
    if kind == gguf.GGUFValueType.FLOAT32:
        items = [f"{np.float32(item).view(np.uint32):#x}" for item in items]
    text = "\n".join(str(item).lower() if isinstance(item, bool) else str(item) for item in items)
    if len(text) > 32 or "\n" in text:
        text = "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:16]
    return f"{field.name} {'[]' * isinstance(value, list)}{kind.name.lower()} {text}"


def describe_tensors(reader: gguf.GGUFReader, with_powers: bool) -> list[str]:
    digest, lines = hashlib.sha256(), []
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        shape = tensor.shape[:1] if list(tensor.shape[1:]) == [1] else tensor.shape  # llama-quantize drops that dimension.
        digest.update(f"{tensor.name} {tensor.tensor_type.name} [{' '.join(map(str, shape))}]".encode())
        if tensor.name.endswith(("rope_freqs.weight", "ssm_a")):  # torch's float32 powers are not exact
            lines.append(tensor.name + " " + " ".join(f"{value:.4e}" for value in tensor.data.flat))
        else:
            digest.update(tensor.data.tobytes())
    return [*lines * with_powers, f"{len(reader.tensors)} tensors sha256:{digest.hexdigest()[:16]}"]


def convert(folder: Path, kind: gguf.LlamaFileType, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    # With transformers' defaults filled in, every Nemotron would be taken for a mixture of experts.
    hparams = config if config["model_type"] == "nemotron_h" else None
    get_model_class(config["architectures"][0])(folder, kind, path, hparams=hparams).write()


def record(name: str, folder: Path, scratch: Path) -> None:
    lines = []
    convert(folder, gguf.LlamaFileType.ALL_F32, scratch / "F32.gguf")
    for kind in ["F16", "BF16", "Q8_0", *MIXES]:
        path = scratch / f"{kind}.gguf"
        if kind in MIXES:
            kept = ["--tensor-type", "exps=mxfp4"] * name.endswith("mxfp4")
            subprocess.run([QUANTIZE, *kept, scratch / "F32.gguf", path, kind], check=True, capture_output=True)
        else:
            convert(folder, gguf.LlamaFileType[f"MOSTLY_{kind}"], path)
        reader = gguf.GGUFReader(path)
        lines += [f"{kind}: {line}" for line in [describe_key(reader.fields["general.file_type"]), *describe_tensors(reader, kind == "F16")]]
    prefixes = (reader.fields["general.architecture"].contents() + ".", "tokenizer.", "xielu.", "general.architecture", "general.sampling.", "general.quantization_version")
    # llama.cpp reads these only for rerankers, and for BPE without bytes.
    unread = ("tokenizer.ggml.add_sep_token", "tokenizer.ggml.metaspace.prepend_scheme")
    lines += [describe_key(field) for key, field in reader.fields.items() if key.startswith(prefixes) and key not in unread]
    (HERE / f"{name}.golden").write_text("".join(line + "\n" for line in sorted(lines)))


def record_tiny(name: str, tokenizer: str, scratch: Path) -> None:
    # llama.cpp knows a pre-tokenizer only by a hash of a real vocabulary's output.
    base.TextModel.get_vocab_base_pre = lambda self, _: "bert-bge" if tokenizer == "wordpiece" else "llama-bpe"
    folder = shutil.copytree(HERE / tokenizer, scratch / name)
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    save_file(weights(folder), folder / "model.safetensors")
    record(name, folder, scratch)


def fresh(name: str) -> Path:
    shutil.rmtree(HERE / name, ignore_errors=True)
    (HERE / name).mkdir()
    return HERE / name


def main() -> None:
    names = sys.argv[4:] or ["smollm2", "minilm", "llama3", "mistral", *FAMILIES]
    # Older releases of llama.cpp read no merged inputs.
    qwen.Qwen3_5TextModel._SHARED_INPUT_MERGES = qwen.Qwen3_5MoeTextModel._SHARED_INPUT_MERGES = ()
    # These look for GLM's own special tokens.
    glm.Glm4Model.set_vocab = base.TextModel._set_vocab_glm = base.TextModel._set_vocab_gpt2
    for name, make in [("llama3", make_llama3), ("mistral", make_mistral), ("wordpiece", make_wordpiece), ("characters", make_characters)]:
        make(fresh(name))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for name in names:
            base.ModelBase.no_mtp = not name.endswith("-mtp")
            if name in FAMILIES:
                make_family(fresh(name), FAMILIES[name])
                record_tiny(name, FAMILIES[name].tokenizer, scratch)
            elif name in ("llama3", "mistral"):
                record_tiny(name, name, scratch)
            else:
                # WordPiece has no use for the name, which the hash makes that of another model.
                base.TextModel.get_vocab_base_pre = RECOGNIZE if name == "smollm2" else lambda self, _: "bert-bge"
                record(name, REAL_MODELS / {"smollm2": "SmolLM2-135M-Instruct", "minilm": "all-MiniLM-L6-v2"}[name], scratch)


if __name__ == "__main__":
    main()
