"""Renders cases.txt with transformers' Jinja2 environment, and writes golden.json.

    pip install transformers jinja2
    python generate.py

A case is a line, in which ⏎ is a line feed, ⇥ a tab and ␍ a carriage return. Its
golden value is the output, or null where Jinja2 raises an error.
"""

import datetime
import json
from pathlib import Path

from transformers.utils import chat_template_utils

HERE = Path(__file__).parent


class FixedTime(datetime.datetime):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> "FixedTime":
        return cls(2026, 3, 5, 7, 8, 9)


def render(source: str) -> str | None:
    variables = json.loads((HERE / "variables.json").read_text(encoding="utf-8"))
    try:
        return chat_template_utils._compile_jinja_template(source).render(**variables)
    except Exception:  # Jinja2 lets Python's own errors through
        return None


def main() -> None:
    chat_template_utils.datetime = FixedTime
    lines = (HERE / "cases.txt").read_text(encoding="utf-8").split("\n")
    sources = [line.translate(str.maketrans("⏎⇥␍", "\n\t\r")) for line in lines if line and not line.startswith("# ")]
    golden = {source: render(source) for source in sources}
    (HERE / "golden.json").write_text(json.dumps(golden, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
