"""Prints the cosines between a server's embeddings and transformers' in float32.

    python search.py REPOSITORY URL

The texts are in several scripts, and the last is longer than any sliding window.
"""

import json
import sys
import urllib.request
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoModel

TEXTS = [
    "How many people live in Berlin?",
    "Wie viele Menschen leben in Köln und Düsseldorf?",
    "東京には何人住んでいますか。北京有多少人？",
    "Сколько человек живёт в Москве? كم عدد سكان القاهرة؟",
    "दिल्ली में कितने लोग रहते हैं? 서울에는 몇 명이 살고 있나요? 🙂",
    "def merge(a, b):\n    return sorted(a + b)  ",
    (Path(__file__).parent.parent / "testdata/canal.txt").read_text(encoding="utf-8")[:1500],
]


def main() -> None:
    repository, url = sys.argv[1:]
    request = urllib.request.Request(url + "/v1/embeddings", json.dumps({"input": TEXTS}).encode())
    reply = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    model = AutoModel.from_pretrained(repository, dtype=torch.float32)
    cosines = []
    for text, entry in zip(TEXTS, reply["data"], strict=True):
        want = model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0].mean(0)
        cosines.append(torch.cosine_similarity(want.double(), torch.tensor(entry["embedding"]).double(), dim=0).item())
    print(json.dumps(cosines))


if __name__ == "__main__":
    with torch.no_grad():
        main()
