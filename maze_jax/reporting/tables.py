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
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    def markdown(self) -> str:
        lines = [[_MARKUP.sub(r"\\\g<0>", printable(cell)) for cell in line] for line in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        table = "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
        return f"{printable(self.title)}\n\n{table}" if self.title else table

    def latex(self) -> str:
        """A `tabular` that needs no package."""
        escaped = (
            [printable(cell).translate(str.maketrans(_LATEX)) for cell in row] for row in [self.header, *self.rows]
        )
        header, *rows = (" & ".join(row) + r" \\" for row in escaped)
        opening = [f"% {printable(self.title)}", r"\begin{tabular}{" + "l" * len(self.header) + "}", r"\hline"]
        return "\n".join([*opening, header, r"\hline", *rows, r"\hline", r"\end{tabular}"])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{as_html(cell)}</{tag}>" for cell in cells) + "</tr>"

        rows = "\n".join([row("th", self.header), *(row("td", cells) for cells in self.rows)])
        return f"<h3>{as_html(self.title)}</h3>\n" * bool(self.title) + f'<div class="wide"><table>{rows}</table></div>'


def printable(text: str) -> str:
    """Spells out control characters, so that text from a user's file cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def as_html(text: str) -> str:
    return html.escape(printable_lines(text))


def as_csv(header: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    """Text that a spreadsheet would run as a formula gets a quote in front."""

    def inert(cell: str | float | None) -> str | float | None:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)

    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([header, *(map(inert, row) for row in rows)])
    return file.getvalue().removesuffix("\n")


def share(value: float, interval: Sequence[float] | None = None) -> str:
    return f"{value:.4f}" + (" ({:.4f} to {:.4f})".format(*interval) if interval else "")


def spaced(name: str) -> str:
    return name.replace("_", " ")
