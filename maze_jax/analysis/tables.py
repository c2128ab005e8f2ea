"""Tables that read well in a terminal and paste into Markdown."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\|<>`*\[\]&]")


def printable(text: str) -> str:
    """Spells out control characters, so that text from a user's file cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_MARKUP.sub(r"\\\g<0>", printable(cell)) for cell in line] for line in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def share(value: float, interval: Sequence[float] | None = None) -> str:
    return f"{value:.4f}" + (" ({:.4f} to {:.4f})".format(*interval) if interval else "")
