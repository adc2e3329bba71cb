"""Records a chat with a bundle in tmux, and prints the screen as SVG.

python3 docs/development/screenshot.py ./model.bin > docs/chat.svg
"""

import html
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

COLUMNS, ROWS = 92, 60
CELL, LINE, MARGIN = 8.4, 19, 18
MESSAGES = [
    "How do I check for a palindrome in Python? Be brief, and use a code block.",
    "/context",
]
FOREGROUNDS = range(30, 40)
COLOURS = {31: "#ff9187", 32: "#7ee2a8", 33: "#f0c674", 35: "#d2a8ff", 36: "#6cd6e8"}


def record(bundle: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*args: str) -> str:
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket", *args]
            return subprocess.run(command, check=True, capture_output=True, text=True, cwd=bundle.parent).stdout

        def enter(line: str) -> None:
            before = tmux("capture-pane", "-p")
            tmux("send-keys", line, "Enter")
            while (screen := tmux("capture-pane", "-p")) == before or not screen.rstrip().endswith("\n>"):
                time.sleep(0.5)

        tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "env", "PS1=$ ", "bash", "--norc")
        try:
            time.sleep(2)
            for line in [f"./{bundle.name} --temp 0", *MESSAGES]:
                enter(line)
            return tmux("capture-pane", "-p", "-e").rstrip().split("\n")
        finally:
            tmux("kill-server")


def spans(lines: list[str]) -> Iterator[str]:
    """Yields an element for each run of one style. A style lasts across lines."""
    codes: list[int] = []
    for row, line in enumerate(lines):
        column = 0
        for i, part in enumerate(re.split(r"\x1b\[([\d;]*)m", line)):
            if i % 2:
                for code in map(int, (part or "0").split(";")):
                    if code in FOREGROUNDS:
                        codes = [c for c in codes if c not in FOREGROUNDS]
                    codes = [*codes, code] if code else []
                continue
            if part.strip():
                style = "".join(f' fill="{COLOURS[c]}"' for c in codes if c in COLOURS)
                style += ' font-weight="bold"' * (1 in codes) + ' opacity=".6"' * (2 in codes) + ' font-style="italic"' * (3 in codes)
                place = f'x="{MARGIN + column * CELL:.1f}" y="{MARGIN + 14 + row * LINE}" textLength="{len(part) * CELL:.1f}"'
                yield f"<text {place}{style}>{html.escape(part).replace(' ', '&#160;')}</text>"
            column += len(part)


def main() -> None:
    lines = record(Path(sys.argv[1]).resolve())
    width, height = round(2 * MARGIN + COLUMNS * CELL), 2 * MARGIN + len(lines) * LINE
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">')
    print('<rect width="100%" height="100%" rx="10" fill="#17191c"/>')
    print("""<g font-family="Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="14" fill="#e7e9ec">""")
    print(*spans(lines), "</g></svg>", sep="\n")


if __name__ == "__main__":
    main()
