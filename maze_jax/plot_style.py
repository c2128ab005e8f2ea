"""The style that all figures share. A figure is drawn at the size at which a paper prints it, so points are true."""

import base64
import html
import io
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

COLUMN_INCHES = 3.25  # One column of a paper that has two.
DPI = 300
TITLE_POINTS = 8
TEXT_POINTS = 7
_SCREEN_PIXELS_PER_INCH = 150

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the ones that are faint on white.
BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
BLACK = "#000000"

# No two of the three lengths have a common factor, so 140 lines differ in colour, dashes or marker.
_COLOURS = (BLUE, VERMILION, GREEN, BLACK, PURPLE)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "v", "D", "P", "X")


class LineStyle(NamedTuple):
    """Matplotlib's keywords for one line of a chart."""

    color: str
    linestyle: str
    marker: str
    linewidth: float = 1.0
    markersize: float = 3.5
    markeredgewidth: float = 0.7
    fillstyle: str = "none"  # Hollow, so that lines with the same values do not hide each other.


def line_style(index: int) -> LineStyle:
    """Returns the style of a chart's line. Its dashes and its marker identify it without colour."""
    return LineStyle(_COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)], _MARKERS[index % len(_MARKERS)])


def new_figure(height: float, width: float = COLUMN_INCHES) -> Figure:
    """Returns an empty figure of that many inches."""
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def size_labels(axes: Axes) -> None:
    """Sets the type of the ticks and of the axis labels."""
    size_axis(axes.xaxis)
    size_axis(axes.yaxis)


def size_axis(axis: Axis) -> None:
    axis.set_tick_params(which="both", labelsize=TEXT_POINTS)
    axis.label.set_fontsize(TEXT_POINTS)
    axis.labelpad = 2
    axis.get_offset_text().set_fontsize(TEXT_POINTS)


def style_chart(axes: Axes) -> None:
    """Gives a chart's panel its type, a light grid and an open frame."""
    size_labels(axes)
    axes.grid(color="0.88", linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)


def encoded(figure: Figure, file_format: str) -> bytes:
    """Returns the figure as the contents of a file."""
    file = io.BytesIO()
    # Many publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=file_format)
    return file.getvalue()


def html_image(figure: Figure, description: str) -> str:
    """Returns an `img` element that holds the figure, at a size that suits a screen."""
    content = base64.b64encode(encoded(figure, "png")).decode()
    width = round(figure.get_figwidth() * _SCREEN_PIXELS_PER_INCH)
    return f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{content}">'
