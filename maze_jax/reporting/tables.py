"""Tables as Markdown, which also reads well in a terminal, and as CSV, LaTeX and HTML. A cell is always text."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

_MARKUP = re.compile(r"[\\|<>`*\[\]&]")
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, these two would be options of it.
    "*": "{*}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    """Rows of text under a header. Each format escapes the cells in its own way."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    def markdown(self) -> str:
        """Returns the table with its columns padded to one width, so that they line up in a terminal."""
        lines = [list(map(_as_markdown, line)) for line in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        table = "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
        return f"{printable(self.title)}\n\n{table}" if self.title else table

    def latex(self) -> str:
        """Returns a `tabular` that needs no package."""
        header = _latex_row(self.header)
        rows = map(_latex_row, self.rows)
        opening = [f"% {printable(self.title)}", r"\begin{tabular}{" + "l" * len(self.header) + "}", r"\hline"]
        return "\n".join([*opening, header, r"\hline", *rows, r"\hline", r"\end{tabular}"])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{as_html(cell)}</{tag}>" for cell in cells) + "</tr>"

        rows = "\n".join([row("th", self.header), *(row("td", cells) for cells in self.rows)])
        table = f'<div class="wide"><table>{rows}</table></div>'
        return f"<h3>{as_html(self.title)}</h3>\n{table}" if self.title else table


def _as_markdown(cell: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(cell))


def _latex_row(cells: Sequence[str]) -> str:
    escapes = str.maketrans(_LATEX)
    return " & ".join(printable(cell).translate(escapes) for cell in cells) + r" \\"


def printable(text: str) -> str:
    """Spells out control characters, so that text from a user's file cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def printable_lines(text: str) -> str:
    """Does as `printable`, but keeps the line breaks."""
    return "\n".join(map(printable, text.split("\n")))


def as_html(text: str) -> str:
    return html.escape(printable_lines(text))


def as_csv(header: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    """Returns the rows as CSV. Text that a spreadsheet would run as a formula gets a quote in front."""

    def inert(cell: str | float | None) -> str | float | None:
        if not isinstance(cell, str):
            return cell
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            return "'" + printable(cell)
        return printable(cell)

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(inert, row) for row in rows)
    return file.getvalue().removesuffix("\n")


def share(value: float, interval: Sequence[float] | None = None) -> str:
    """Formats a share to four places, with its interval in brackets if it has one."""
    if not interval:
        return f"{value:.4f}"
    low, high = interval
    return f"{value:.4f} ({low:.4f} to {high:.4f})"


def spaced(name: str) -> str:
    return name.replace("_", " ")
