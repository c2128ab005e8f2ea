"""A walk through a grid world as a report. Matplotlib is slow to import, so it comes in only for a picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import jax
import numpy as np

from maze_jax.config.fields import convert
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.records import to_rows
from maze_jax.grid_worlds.walks import Walk
from maze_jax.reporting.reports import Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GridScene(Report, frozen=True, kw_only=True):
    """A walk, alone or beside a model's prediction of it.

    Attributes:
        symbols, colors: as in `GridWorld`.
        actions: the name of each action.
        frames: uint8 [T + 1, H, W], the true grid at the start and after each action.
        predicted: a model's grids in the same form, or None.
    """

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("symbols", "colors", "frames", "predicted")

    symbols: str
    colors: Mapping[str, str]
    actions: list[str]
    frames: np.ndarray
    predicted: np.ndarray | None = None

    @classmethod
    def of(cls, world: GridWorld, walk: Walk) -> "GridScene":
        """Returns the scene of one walk that has its `frames`."""
        walk = jax.device_get(walk)
        assert walk.frames is not None
        return cls(
            symbols=world.symbols,
            colors=dict(world.colors),
            actions=[world.actions[action] for action in walk.actions[: walk.length]],
            frames=np.concatenate([walk.first[None], walk.frames[: walk.length]]),
        )

    def to_dict(self) -> dict[str, object]:
        maps = {name: "\n".join(to_rows(grid, self.symbols)) for name, grid in self._maps().items()}
        return super().to_dict() | maps

    def blocks(self) -> list[Section]:
        columns = [
            [name.replace("_", " ").capitalize(), *to_rows(grid, self.symbols)] for name, grid in self._maps().items()
        ]
        width = max(len(line) for column in columns for line in column) + 4
        lines = ["".join(line.ljust(width) for line in row).rstrip() for row in zip(*columns, strict=True)]
        return ["\n".join(lines), f"Actions: {', '.join(self.actions) or 'none'}"]

    def figure(self) -> "Figure":
        """Returns a few frames side by side."""
        from maze_jax.grid_worlds import pictures

        return pictures.figure(self._panels(), self.actions, self.symbols, self.colors)

    def picture(self, file_format: str) -> bytes:
        """Returns a `png`, `svg` or `pdf`, or a `gif` with a frame for each action."""
        from maze_jax.grid_worlds import pictures
        from maze_jax.plot_style import encoded

        if convert("the format", Literal["png", "svg", "pdf", "gif"], file_format) != "gif":
            return encoded(self.figure(), file_format)
        return pictures.animate(self._panels(), self.actions, self.symbols, self.colors)

    def _repr_html_(self) -> str:
        from maze_jax.plot_style import html_image

        return html_image(self.figure(), "The frames of the walk")

    def _maps(self) -> dict[str, np.ndarray]:
        maps = {"map": self.frames[0], "final_map": self.frames[-1]}
        if self.predicted is not None:
            maps["predicted_map"] = self.predicted[-1]
        return maps

    def _panels(self) -> dict[str, np.ndarray]:
        if self.predicted is None:
            return {"World": self.frames}
        return {"World": self.frames, "Model": self.predicted}
