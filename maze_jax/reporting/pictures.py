"""Figures as files."""

import base64
import io
from collections.abc import Iterable, Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from maze_jax.env.picture import encoded

_MILLISECONDS_A_FRAME = 700


def as_image(figure: Figure) -> Image.Image:
    return Image.open(io.BytesIO(encoded(figure, "png"))).convert("RGB")


def animation(figures: Iterable[Figure]) -> bytes:
    """A GIF that rests on its last frame, and then repeats."""
    frames = list(map(as_image, figures))
    file, durations = io.BytesIO(), [_MILLISECONDS_A_FRAME] * (len(frames) - 1) + [3 * _MILLISECONDS_A_FRAME]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    for text in figure.legend(handles, names, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)  # A run's name is text, whatever dollar signs it has.


def html_image(figure: Figure, description: str) -> str:
    content = base64.b64encode(encoded(figure, "png")).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{content}">'
