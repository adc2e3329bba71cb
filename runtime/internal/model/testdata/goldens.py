"""Writes NAME.json for each case of cases.py, or for those named.

    python goldens.py LLAMA_CPP_SOURCE LLAMA_SERVER [NAME...]

A golden describes a GGUF exactly as llama.cpp's converter writes it, and holds
what transformers and llama.cpp compute from it. The weights are a hash of each
GGUF tensor's name, so that the Go tests can rebuild them. To learn where each
of them belongs in transformers' model, the script first converts a model whose
weights are their own serial numbers.
"""

import json
import logging
import math
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from cases import CASES, VOCAB, Case

SOURCE, SERVER = Path(sys.argv[1]), sys.argv[2]
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
import conversion  # noqa: E402
import gguf  # noqa: E402

TOKENS = [1] + [3 + (i * i * 7 + i * 5 + i // 3) % (VOCAB - 3) for i in range(99)]
# Around the window, the ends of pages and the tests' batch boundaries.
POSITIONS = [0, 1, 15, 23, 24, 36, 37, 64, 70, 71, 98, 99]
YES, NO = 5, 9
STEP = 4  # between serial numbers, so that the converter's +1 on some norms shows


def seeded(name: str, count: int, mean: float, spread: float) -> np.ndarray:
    """The twin of seeded in golden_test.go. Matrices come out exact in F16."""
    x = np.arange(count, dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))
    for _ in range(3):
        x = (x ^ x >> 16) * np.uint32(0x45D9F3B)
    return (mean + spread * ((x >> 22) / 512 - 1)).astype(np.float32)


def distribution(name: str, shape: list[int], architecture: str, layers: int) -> tuple[float, float]:
    """Returns a mean and a spread, large enough that every tensor matters."""
    if name.endswith("ssm_a"):
        return -0.25, 0.1875
    if name.endswith("attn_sinks.weight"):
        return 3, 1
    if re.search(r"(gate|up)_exps.bias", name):
        return 0, 8  # past gpt-oss's clamp
    if name.endswith("ssm_d"):
        return 1, 0.5
    if name.endswith("exp_probs_b.bias"):
        return 0, 0.25
    if name.endswith(".bias"):
        return 0, 0.5
    if architecture == "gemma4" and "attn_q_norm" in name:
        return 0.25, 0.125  # its scores have no scale
    if layers > 8 and "post_" in name:
        return 0.125, 0.0625  # or so many layers would be chaotic
    if "norm" in name or "scale" in name:
        return 1, 0.5
    gain = 0.125 if architecture == "gpt-oss" and "down" in name else 2 if re.match("token_embd|output|cls.output", name) else 1
    return 0, 2.0 ** round(math.log2(gain * math.sqrt(3 / shape[0])))


def write_vocabulary(writer: Any) -> None:
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", "<0x0A>"] + [f"t{i}" for i in range(4, VOCAB)])
    writer.add_token_types([2, 3, 3, 6] + [1] * (VOCAB - 4))
    writer.add_token_type_count(2)


def convert_mpnet(model: Any, path: Path, file_type: Any) -> Any:
    """llama.cpp lacks MPNet, so this writes our layout: BERT's names, and the table of biases."""
    writer, config = gguf.GGUFWriter(path, "mpnet"), model.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings - 2)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_relative_attn_buckets_count(config.relative_attention_num_buckets)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config.num_hidden_layers)
    as_bert = {"attn.q": "self.query", "attn.k": "self.key", "attn.v": "self.value", "attn.o": "output.dense",
               "attention.LayerNorm": "attention.output.LayerNorm"}
    for name, tensor in model.state_dict().items():
        if name.startswith("pooler."):
            continue
        for old, new in as_bert.items():
            name = name.replace(old, new)
        name = "attn_rel_b.weight" if "relative" in name else names.get_name(name, (".weight", ".bias"))
        half = file_type == gguf.LlamaFileType.MOSTLY_F16 and tensor.ndim == 2 and name.startswith(("blk.", "token_embd."))
        writer.add_tensor(name, tensor[2 if "position" in name else 0:].numpy().astype(np.float16 if half else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return gguf.GGUFReader(path)


def convert(model: Any, case: Case, folder: Path, file_type: Any) -> Any:
    if case.model == "MPNetModel":
        return convert_mpnet(model, folder / "model.gguf", file_type)
    model.save_pretrained(folder)
    # transformers saves some keys otherwise than the published files have them: it halves EmbeddingGemma's window.
    kept = ("sliding_window", "global_attn_every_n_layers", "layer_types", "hybrid_override_pattern", "first_k_dense_replace")
    saved = json.loads((folder / "config.json").read_text()) | {key: case.config[key] for key in kept if key in case.config}
    options = case.converter
    if "-" in case.config.get("hybrid_override_pattern", ""):  # transformers' defaults for these keys would make it a mixture.
        options = options | {"hparams": {key: value for key, value in saved.items() if "expert" not in key and "group" not in key or key == "n_groups"}}
    (folder / "config.json").write_text(json.dumps(saved))
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"type": "WordPiece", "vocab": list(range(VOCAB))}, "added_tokens": []}))

    class Converter(conversion.get_model_class(case.model)):  # type: ignore[misc]
        model_arch = conversion.get_model_class(case.model).model_arch
        no_mtp = True

        @classmethod
        def filter_tensors(cls, item: tuple[str, Any]) -> Any:
            name, read = item
            if "VLMoe" in case.model and ".experts." in name:  # Its published files hold them transposed.
                return super().filter_tensors((name, lambda: read().transpose(-1, -2)))
            # The converter drops BERT's pooler, but keeps the same layer under DistilBERT's name.
            return super().filter_tensors((name.replace("bert.pooler.dense", "pre_classifier"), read))

    converter = Converter(folder, file_type, folder / "model.gguf", eager=True, **options)
    inner = getattr(converter, "impl", converter)
    inner.set_vocab = lambda: write_vocabulary(inner.gguf_writer)
    inner.vocab_size = VOCAB
    if case.ranks:
        inner.is_rerank, inner.token_true_id, inner.token_false_id = True, YES, NO
    converter.write()
    return gguf.GGUFReader(folder / "model.gguf")


def metadata_of(reader: Any) -> dict[str, str]:
    """Each value is its GGUF type and its JSON: "uint32 64"."""
    return {
        key: f"{field.types[-1].name.lower()} {json.dumps(field.contents())}"
        for key, field in reader.fields.items()
        if key == "general.architecture" or not key.startswith(("GGUF.", "general.", "tokenizer."))
    }


def seed(model: Any, case: Case, folder: Path) -> dict[str, dict[str, Any]]:
    """Sets the model's weights, and returns how to make each GGUF tensor."""
    unique = {t.data_ptr(): (name, t) for name, t in model.state_dict().items() if t.is_floating_point() and ".act_fn." not in name}
    # The converter takes exp of A_log, whose numbers must be small to survive that.
    weights = sorted(unique.values(), key=lambda item: "A_log" not in item[0])

    def assign(values: np.ndarray) -> None:
        for name, t in weights:
            part, values = torch.from_numpy(values[:t.numel()]).view(t.shape), values[t.numel():]
            t.copy_(part.abs().log() if "A_log" in name else part)

    values = np.zeros(sum(t.numel() for _, t in weights), dtype=np.float32)
    assign(STEP * np.arange(1, len(values) + 1, dtype=np.float32))
    reader = convert(model, case, folder, gguf.LlamaFileType.ALL_F32)
    architecture = reader.fields["general.architecture"].contents()
    layers = reader.fields[architecture + ".block_count"].contents()
    recipes: dict[str, dict[str, Any]] = {}
    for t in reader.tensors:
        shape = t.shape.tolist()
        if t.name.startswith("rope_"):
            recipes[t.name] = {"shape": shape, "values": t.data.tolist()}
            continue
        mean, spread = distribution(t.name, shape, architecture, layers)
        recipes[t.name] = {"shape": shape, "mean": mean, "spread": spread}
        serial, added = np.divmod(np.rint(np.abs(t.data.ravel())).astype(int), STEP)
        values[serial - 1] = seeded(t.name, t.n_elements, mean, spread) - added
    assign(values)
    return recipes


def tensors_of(reader: Any, recipes: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Checks that the recipes give the converter's file, and merges those of equal layers."""
    merged: dict[str, dict[str, Any]] = {}
    for t in reader.tensors:
        recipe = recipes[t.name]
        if "spread" in recipe:
            np.testing.assert_allclose(t.data.ravel(), seeded(t.name, t.n_elements, recipe["mean"], recipe["spread"]), rtol=1e-6, err_msg=t.name)
        layer, name = re.fullmatch(r"(?:blk\.(\d+)\.)?(.*)", t.name).groups()  # type: ignore[union-attr]
        entry = {"name": name, "half": t.tensor_type.name == "F16"} | recipe
        entry = merged.setdefault(json.dumps(entry), entry)
        if layer:
            entry["layers"] = sorted(entry.get("layers", []) + [int(layer)])
    return list(merged.values())


def ask_transformers(model: Any, case: Case) -> np.ndarray:
    tokens = torch.tensor([TOKENS])
    if case.second_text:
        hidden = model.bert(tokens, token_type_ids=(torch.arange(len(TOKENS)) >= case.second_text).long()[None]).last_hidden_state
        # Only the first row gives the real score; the others check more of the model.
        return model.classifier(model.bert.pooler(hidden[0, POSITIONS, None])).numpy()
    if case.embeds:
        # MPNet gives no position to its padding token, which is the first here.
        positions = {"position_ids": torch.arange(len(TOKENS))[None] + 2} if case.model == "MPNetModel" else {}
        rows = model(tokens, **positions).last_hidden_state[0, POSITIONS]
        return (model.dense_3_out(model.dense_2_out(rows)) if hasattr(model, "dense_2_out") else rows).numpy()
    logits = model(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits
    if "Classification" in case.model:  # Every row has the whole text's scores.
        return logits.expand(len(POSITIONS), -1).numpy()
    logits = logits[0, POSITIONS]
    return (logits[:, [YES]] - logits[:, [NO]] if case.ranks else logits.log_softmax(-1)).numpy()


@contextmanager
def llama_server(path: Path, flags: str) -> Iterator[Callable[..., Any]]:
    """Yields a function that posts to a server of the model, which logs beside that file."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(route: str, **body: Any) -> Any:
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{route}", json.dumps(body).encode())
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))

    log, flags = path.with_suffix(".log"), f"--port {port} -np 1 -t 1 -fa off {flags}"
    with log.open("w") as output, subprocess.Popen([SERVER, "-m", path, *flags.split()], stdout=output, stderr=output) as server:
        try:
            while b"listening on" not in log.read_bytes():
                assert server.poll() is None, log.read_text(errors="replace")
                time.sleep(0.1)
            yield post
        finally:
            server.terminate()


def ask_llama_cpp(path: Path, case: Case) -> np.ndarray:
    with llama_server(path, f"-c {case.context}" + (" --embedding --pooling none" if case.embeds else "")) as post:
        if case.embeds:
            return np.array(post("embedding", content=TOKENS)[0]["embedding"])[POSITIONS]
        replies = [post("completion", prompt=TOKENS[:position + 1], n_predict=1, n_probs=VOCAB, cache_prompt=False, temperature=0) for position in POSITIONS]
    return np.array([[p["logprob"] for p in sorted(reply["completion_probabilities"][0]["top_logprobs"], key=lambda p: p["id"])] for reply in replies])


def make(name: str, case: Case, folder: Path) -> None:
    kind = getattr(transformers, case.model)
    model = kind(kind.config_class(**case.config, attn_implementation="eager")).eval()
    if case.model == "Gemma3TextModel":
        model.dense_2_out, model.dense_3_out = torch.nn.Linear(64, 96, bias=False), torch.nn.Linear(96, 64, bias=False)
    if case.model == "ApertusForCausalLM":  # Its activations' factors become metadata.
        for i, layer in enumerate(model.float().model.layers):
            layer.mlp.act_fn.alpha_p.fill_(-0.5 - i)
            layer.mlp.act_fn.alpha_n.fill_(0.25 + i)
    recipes = seed(model, case, folder)
    reader = convert(model, case, folder, gguf.LlamaFileType.MOSTLY_F16)
    results = {"transformers": ask_transformers(model, case)}
    if not case.not_llama_cpp:
        results["llama.cpp"] = ask_llama_cpp(folder / "model.gguf", case)
        print(f"{name}: the references differ by {np.abs(results['llama.cpp'] - results['transformers']).max():.4f}")
    golden = {
        "metadata": metadata_of(reader), "tensors": tensors_of(reader, recipes), "context": case.context,
        "tokens": TOKENS, "secondText": case.second_text, "positions": POSITIONS,
        "results": {source: rows.astype(float).round(3).tolist() for source, rows in results.items()},
    }
    # A line for each key, tensor and row.
    text = re.sub(r'(?<=[\[,])(?=[\[{])|(?<=[{,])(?="(?:[\w-]+\.|tensors|context|results|transformers))', "\n", json.dumps(golden, separators=(",", ":")))
    (Path(__file__).parent / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    logging.disable(logging.WARNING)
    for chosen in sys.argv[3:] or CASES:
        with tempfile.TemporaryDirectory() as temporary:
            make(chosen, CASES[chosen], Path(temporary))
