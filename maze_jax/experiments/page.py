"""The report as one HTML page, which runs no script and loads nothing."""

from collections.abc import Sequence

import jax
from absl import logging
from matplotlib.figure import Figure

from maze_jax.errors import InputError
from maze_jax.experiments.comparison import Arm
from maze_jax.experiments.curves import learning_curves
from maze_jax.plot_style import html_image
from maze_jax.reporting.scene import Mistake
from maze_jax.reporting.tables import Table, as_html, printable
from maze_jax.runs.model_file import RunStore
from maze_jax.training.result import has_test_split
from maze_jax.training.stored import open_run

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
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 0; padding: .6rem; border: 1px solid #ddd; border-radius: 6px; }
dl { margin: 0; font-size: 13px; }
dt { color: #666; }
dd { margin: 0 0 .3rem; font-family: monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
</style>
<h1>maze-jax report</h1>"""
_LONGEST_TEXT = 400
_WRONG_SHOWN = 4


def report_page(
    tables: Sequence[Table], arms: Sequence[Arm], plot: Figure | None, *, hides_test: bool, trust_code: bool
) -> str:
    parts = [_HEAD, "<h2>Tables</h2>", *(table.html() for table in tables)]
    if arms:
        parts += [
            "<h2>Learning curves</h2>",
            html_image(learning_curves(arms), "Loss and accuracy by step, for each run"),
        ]
    if plot:
        parts += ["<h2>Extrapolation</h2>", html_image(plot, "Accuracy against board size and walk length")]
    parts += ["<h2>Wrong predictions</h2>", "<p>The first few, for one seed. The arrows are the true walk.</p>"]
    for arm in arms:
        folder = arm.runs[min(arm.runs)]
        split = "test" if has_test_split(folder.provenance()) else "validation"
        parts += [f"<h3>{as_html(arm.name)}</h3>", f"<p>On the {split} split.</p>"]
        if hides_test and split == "test":
            parts.append("<p>Left out, since this report is on validation alone.</p>")
        else:
            parts += _gallery(arm.name, folder, trust_code)
    return "\n".join([*parts, "</html>\n"])


def _card(wrong: Mistake) -> str:
    scene, fields = wrong.card()
    texts = {name: _shortened(text) for name, text in fields.items()}
    entries = "".join(f"<dt>{k}</dt><dd>{as_html(v)}</dd>" for k, v in (texts | {"Source": wrong.source or ""}).items())
    return f"<figure>{html_image(scene.figure(), 'The maze and the true walk')}<dl>{entries}</dl></figure>"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _gallery(name: str, folder: RunStore, trust_code: bool) -> list[str]:
    jax.clear_caches()  # Else every run's programs stay loaded.
    try:
        run = open_run(str(folder.path), trust_code=trust_code)
        wrong = run.task.mistakes(run.weights, _WRONG_SHOWN)
        cards = list(map(_card, wrong))
    except InputError as error:
        logging.warning("The page has no wrong predictions of %s: %s.", printable(name), error)
        return [f"<p>Not available: {as_html(str(error))}</p>"]
    return ['<div class="gallery">', *cards, "</div>"] if cards else ["<p>Every answer is right.</p>"]
