"""Animations as files, and the legend of a chart."""

import io
import textwrap
from collections.abc import Iterator, Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from maze_jax import plot_style
from maze_jax.reporting.tables import printable

# In milliseconds. A long animation runs faster, so that it lasts about a minute.
_SLOWEST_FRAME = 700
_FASTEST_FRAME = 100
_MINUTE = 60_000

_LEGEND_CHARACTERS = 50  # In a line across the figure.
_LEGEND_LINE = 0.15  # Inches.


def animation(frames: Iterator[Image.Image], count: int) -> bytes:
    """Returns a GIF of `count` frames, which rests on the last and then repeats."""
    duration = min(_SLOWEST_FRAME, max(_FASTEST_FRAME, _MINUTE // count))
    durations = [duration] * (count - 1) + [3 * _SLOWEST_FRAME]
    file = io.BytesIO()
    next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=durations, loop=0, optimize=True)
    return file.getvalue()


def legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Names the lines of a chart below it, and makes the figure taller by as much. No name is cut short."""
    texts = [textwrap.fill(printable(name), _LEGEND_CHARACTERS) for name in names]
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, texts)) + 10))
    lines = sum(text.count("\n") + 1 for text in texts)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * (1 + lines / columns))
    drawn = figure.legend(
        handles,
        texts,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=plot_style.TEXT_POINTS,
        handlelength=3.2,  # Long enough to show the dashes on both sides of the marker.
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)  # A run's name is text, whatever dollar signs it has.
