"""Writes testdata/embeddings.json: transformers' results, in float32, for two published BERT models.

    python embeddings.py [EMBEDDER RERANKER]

The arguments are folders that stand in for the hub's repositories.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

EMBEDDER, RERANKER = sys.argv[1:] or ["sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"]
TESTDATA = Path(__file__).parent.parent / "testdata"
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
    "Hi",
    "Crème brûlée, 東京, 안녕하세요 and 🙂!",
    "def merge(a, b):\n\treturn sorted(a + b)",
    (TESTDATA / "canal.txt").read_text(encoding="utf-8")[:1800],
]


def embed() -> list[list[float]]:
    tokenizer, model = AutoTokenizer.from_pretrained(EMBEDDER), AutoModel.from_pretrained(EMBEDDER, dtype=torch.float32)
    means = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in TEXTS]
    return [[round(x, 5) for x in (mean / mean.norm()).tolist()] for mean in means]


def rerank() -> list[float]:
    tokenizer = AutoTokenizer.from_pretrained(RERANKER)
    model = AutoModelForSequenceClassification.from_pretrained(RERANKER, dtype=torch.float32)
    return [round(model(**tokenizer(QUERY, text, return_tensors="pt")).logits.item(), 4) for text in TEXTS]


if __name__ == "__main__":
    with torch.no_grad():
        golden = {"query": QUERY, "texts": TEXTS, "scores": rerank(), "embeddings": embed()}
    (TESTDATA / "embeddings.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")
