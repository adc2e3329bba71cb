"""Prints what Hugging Face's tokenizers make of a JSON list of texts, for references_test.go.

    python compare.py [TOKENIZER_JSON] < texts.json

With a file it prints the ids, and without one the lengths of each pre-tokenizer's words.
"""

import json
import sys

from generate import word_lengths
from tokenizers import Tokenizer


def main() -> None:
    texts: list[str] = json.load(sys.stdin.buffer)
    if len(sys.argv) == 1:
        json.dump(word_lengths(texts), sys.stdout)
        return
    tokenizer = Tokenizer.from_file(sys.argv[1])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    json.dump([tokenizer.encode(text).ids for text in texts], sys.stdout)


if __name__ == "__main__":
    main()
