"""Saves small seeded models of the search families whose published weights cannot be had.

    python searchers.py FOLDER

Each is saved as its publisher saves it. The output maps each model's folder to a
request, and to the numbers that transformers answers with.
"""

import json
import sys
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

QUERY = "where is the cat"
DOCUMENTS = ["the cat sat on the mat " * 8 + "and then it left", "yes and no, said the other one"]
SIZES = {"vocab_size": 320, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 4,
         "max_position_embeddings": 1024, "initializer_range": 0.15}
QWEN_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct provided. "
    'Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
    "<Query>: {}\n<Document>: {}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n")


def write(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def save(folder: Path, model: Any, single: str, pair: str) -> tokenizers.Tokenizer:
    specials = ["<s>", "<pad>", "</s>", "[SEP]", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]
    steps, tokenizer = tokenizers.pre_tokenizers, tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = steps.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=300, special_tokens=specials, initial_alphabet=steps.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator([QUERY, *DOCUMENTS, *["yes", "no"] * 9], trainer)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(single, pair, [(token, i) for i, token in enumerate(specials)])
    model.eval().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    write(folder / "tokenizer_config.json", {"eos_token": "<|im_end|>"})
    return tokenizer


def ids(tokenizer: tokenizers.Tokenizer, *texts: str) -> torch.Tensor:
    return torch.tensor([tokenizer.encode(*texts).ids])


def ranking(scores: list[torch.Tensor]) -> dict[str, Any]:
    return {"route": "/v1/rerank", "request": {"query": QUERY, "documents": DOCUMENTS}, "want": [[score.item()] for score in scores]}


def embedding(folder: Path, pooling: str, vectors: list[torch.Tensor], dense: int = 0) -> dict[str, Any]:
    modules = [("1_Pooling", "Pooling")] + [(f"{2 + i}_Dense", "Dense") for i in range(dense)]
    write(folder / "modules.json", [{"path": path, "type": "sentence_transformers.models." + kind} for path, kind in modules])
    write(folder / "1_Pooling/config.json", {"pooling_mode_" + pooling: True})
    write(folder / "config_sentence_transformers.json", {"prompts": {"query": "ask: ", "document": ""}})
    want = [(vector / vector.norm()).tolist() for vector in vectors]
    return {"route": "/v1/embeddings", "request": {"input": DOCUMENTS, "prompt_name": "query"}, "want": want}


def xlm_roberta_reranker(folder: Path) -> dict[str, Any]:
    model = transformers.XLMRobertaForSequenceClassification(transformers.XLMRobertaConfig(**SIZES, num_labels=1, type_vocab_size=1))
    tokenizer = save(folder, model, "<s> $A </s>", "<s> $A </s> </s> $B </s>")
    return ranking([model(ids(tokenizer, QUERY, document)).logits for document in DOCUMENTS])


def modern_bert_reranker(folder: Path) -> dict[str, Any]:
    tokens = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = transformers.ModernBertConfig(**SIZES, **tokens, num_labels=1, local_attention=16, classifier_pooling="mean")
    model = transformers.ModernBertForSequenceClassification(config)
    tokenizer = save(folder, model, "<s> $A [SEP]", "<s> $A [SEP] $B [SEP]")
    pairs = [ids(tokenizer, QUERY, document) for document in DOCUMENTS]
    return ranking([model(pair, attention_mask=torch.ones_like(pair)).logits for pair in pairs])


def qwen3_reranker(folder: Path) -> dict[str, Any]:
    model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**SIZES, num_key_value_heads=2, head_dim=16, tie_word_embeddings=True))
    tokenizer = save(folder, model, "$A", "$A $B")
    rows = [model(ids(tokenizer, QWEN_PROMPT.format(QUERY, document))).logits[0, -1] for document in DOCUMENTS]
    return ranking([row[tokenizer.token_to_id("yes")] - row[tokenizer.token_to_id("no")] for row in rows])


def qwen3_embedding(folder: Path) -> dict[str, Any]:
    model = transformers.Qwen3Model(transformers.Qwen3Config(**SIZES, num_key_value_heads=2, head_dim=16))
    tokenizer = save(folder, model, "$A <|endoftext|>", "$A $B <|endoftext|>")
    return embedding(folder, "lasttoken", [model(ids(tokenizer, "ask: " + document)).last_hidden_state[0, -1] for document in DOCUMENTS])


def embedding_gemma(folder: Path) -> dict[str, Any]:
    window = 16
    model = transformers.Gemma3TextModel(transformers.Gemma3TextConfig(
        **SIZES, num_key_value_heads=2, head_dim=16, query_pre_attn_scalar=16, sliding_window=window, use_bidirectional_attention=True,
        layer_types=["sliding_attention", "full_attention", "sliding_attention"]))
    tokenizer = save(folder, model, "<s> $A </s>", "<s> $A </s> $B </s>")
    # transformers has halved the window, which the published file states whole.
    write(folder / "config.json", json.loads((folder / "config.json").read_text()) | {"sliding_window": window})
    layers = torch.nn.Sequential(torch.nn.Linear(64, 128, bias=False), torch.nn.Linear(128, 64, bias=False))
    for i, layer in enumerate(layers):
        write(folder / f"{2 + i}_Dense/config.json",
              {"in_features": layer.in_features, "out_features": layer.out_features, "activation_function": "torch.nn.modules.linear.Identity"})
        save_file({"linear.weight": layer.weight}, folder / f"{2 + i}_Dense/model.safetensors")
    vectors = [layers(model(ids(tokenizer, "ask: " + document)).last_hidden_state[0].mean(0)) for document in DOCUMENTS]
    return embedding(folder, "mean_tokens", vectors, dense=2)


if __name__ == "__main__":
    torch.manual_seed(1)
    makers = [xlm_roberta_reranker, modern_bert_reranker, qwen3_reranker, qwen3_embedding, embedding_gemma]
    with torch.no_grad():
        print(json.dumps({make.__name__: make(Path(sys.argv[1]) / make.__name__) for make in makers}))
