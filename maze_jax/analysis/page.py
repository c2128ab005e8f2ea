"""The report as one HTML page, which runs no script and loads nothing."""

import base64
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from maze_jax.analysis import pictures
from maze_jax.analysis.comparison import Arm
from maze_jax.analysis.curves import learning_curves
from maze_jax.analysis.tables import Sheet, as_html
from maze_jax.formats.alphamaze.parse import parse_puzzle
from maze_jax.formats.maps import parse_map
from maze_jax.formats.sentences import ACTION_WORDS

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>maze-jax report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #222; }
img { max-width: 100%; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left; }
td { white-space: nowrap; }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(15rem, 1fr)); gap: 1rem; }
figure { margin: 0; padding: .6rem; border: 1px solid #ddd; border-radius: 6px; }
dl { margin: 0; font-size: 13px; }
dt { color: #666; }
dd { margin: 0 0 .3rem; font-family: monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
</style>
<h1>maze-jax report</h1>"""
_LONGEST_TEXT = 400


def report_page(
    sheets: Sequence[Sheet], arms: Sequence[Arm], galleries: dict[str, list[dict[str, Any]] | str], plot: Figure | None
) -> str:
    """A gallery is a run's wrong records, or the reason why they could not be had."""
    parts = [_HEAD, "<h2>Tables</h2>", *(sheet.html() for sheet in sheets)]
    if arms:
        parts += ["<h2>Learning curves</h2>", _image(learning_curves(arms), "Loss and accuracy by step, for each run")]
    if plot:
        parts += ["<h2>Extrapolation</h2>", _image(plot, "Accuracy against board size and walk length")]
    parts += ["<h2>Wrong predictions</h2>", "<p>The first few on the test set, for one seed. Red is the true walk.</p>"]
    for name, wrong in galleries.items():
        parts.append(f"<h3>{as_html(name)}</h3>")
        if isinstance(wrong, str) or not wrong:
            parts.append(f"<p>{as_html(str(wrong or 'Every answer is right.'))}</p>")
        else:
            parts += ['<div class="gallery">', *map(_card, wrong), "</div>"]
    return "\n".join([*parts, "</html>\n"])


def _card(wrong: dict[str, Any]) -> str:
    if "Prompt" in wrong:
        puzzle = parse_puzzle(wrong["Prompt"])
        maze, cells = pictures.puzzle_maze(puzzle), pictures.solution_cells(puzzle)
        fields = {"Predicted moves": " ".join(wrong["moves"]), "Verdict": wrong["verdict"].replace("_", " ")}
    else:
        step = wrong.get("first_wrong_step")
        maze, actions = parse_map(wrong["map"]), wrong["actions"][:step]
        cells = pictures.walk_cells(maze, list(map(ACTION_WORDS.index, actions)), is_trace=bool(step))
        truth, ours = (wrong[key].split("\n")[step - 1] if step else wrong[key] for key in ("truth", "prediction"))
        fields = {"Actions": " ".join(actions), "Truth": truth, "Prediction": ours}
    texts = {name: text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT) for name, text in fields.items()}
    entries = "".join(f"<dt>{k}</dt><dd>{as_html(v)}</dd>" for k, v in (texts | {"Source": wrong["source"]}).items())
    return (
        f"<figure>{_image(pictures.walk_figure(maze, cells), 'The maze and the true walk')}<dl>{entries}</dl></figure>"
    )


def _image(figure: Figure, description: str) -> str:
    content = base64.b64encode(pictures.still(figure, "png")).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{content}">'
