"""The map as a frame of vectors, one for each character, which the spatial and the gated memory both rewrite.

Shapes: C places of the canvas, D width of a frame.
"""

import dataclasses
import math
from typing import Literal

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.fields import MAX_LAYERS, MAX_WIDTH, bounded
from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import cell_grid
from maze_jax.errors import InputError
from maze_jax.models.paper.byte import TransformerConfig
from maze_jax.nn.layers import Attention, Dropout, LayerFactory
from maze_jax.nn.positions import waves
from maze_jax.text.map_text import SPACE


@dataclasses.dataclass(frozen=True)
class CanvasConfig(TransformerConfig):
    """The keys of a model with a canvas.

    Attributes:
        canvas: a frame's lines and characters.
        spatial_layers: the layers of attention within a frame.
        memory: `canvas`, or one of two controls: the places `shuffled`, or as many `slots` without any geometry.
        remat: recompute each frame in the backward pass.
    """

    canvas: tuple[int, ...] = bounded((9, 17), 1, 1026)
    spatial_layers: int = bounded(2, 1, MAX_LAYERS + 1)
    memory: Literal["canvas", "shuffled", "slots"] = "canvas"
    slots: int = bounded(16, 1, MAX_WIDTH + 1)
    remat: bool = False

    def check(self, config: WorldConfig) -> None:
        super().check(config)
        if len(self.canvas) != 2:
            raise InputError(f"{config.model_key('canvas')} must be two numbers: lines, characters")

    def board_problem(self, config: WorldConfig, rows: int, columns: int) -> str | None:
        lines = 2 * rows + 1
        characters = 4 * columns + 1
        if lines <= self.canvas[0] and characters <= self.canvas[1]:
            return None
        return (
            f"a {rows}x{columns} board is {lines} lines of {characters} characters, "
            f"too large for {config.model_key('canvas')} {self.canvas}"
        )

    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = super().unused_keys(config)
        if self.memory != "slots":
            unused["slots"] = f"{config.model_key('memory')} is {self.memory}"
        return unused


class Canvas(nnx.Module):
    """Embeds the map as a frame, and mixes a frame's places by attention."""

    def __init__(self, factory: LayerFactory, model: CanvasConfig, width: int) -> None:
        self.kind = model.memory
        self.lines, self.line_length = model.canvas
        self.shape = (1, model.slots) if self.kind == "slots" else (self.lines, self.line_length)
        self.grid = factory.grid
        self.column_step = factory.column_step
        self.slot_scale = 1.0 if factory.unit_tables else 0.02

        self.characters = factory.embed(256, width)
        if self.kind == "slots":
            self.places = factory.positions(self.lines * self.line_length, width)
            self.slots = factory.embed(model.slots, width, 1.0)
            self.map_norm = factory.norm(width)
            self.read_map = Attention(factory, width, width)
        elif not self.grid:
            self.rows = factory.embed(self.lines, width)
            self.columns = factory.embed(self.line_length, width)
        attention_init = _stacked_xavier if model.init == "paper" else None
        self.spatial_blocks = factory.blocks(model.spatial_layers, width, attention_init=attention_init)

    def embed(self, characters: jax.Array, dropout: Dropout) -> jax.Array:
        """Returns the frame [C, D] of a map, before any attention among its places."""
        chex.assert_rank(characters, 2)
        # The batch may be padded to a larger or a smaller board than the canvas holds.
        characters = characters[: self.lines, : self.line_length]
        padding = ((0, self.lines - characters.shape[0]), (0, self.line_length - characters.shape[1]))
        text_CD = self.characters(jnp.pad(characters, padding, constant_values=SPACE).ravel())

        if self.kind == "slots":
            slots = self.slots.embedding[...]
            keys = self.read_map.keys(self.map_norm(text_CD + self.places(self._coordinates())))
            return self.read_map(slots, keys, None, dropout) + self.slot_scale * slots
        if self.grid:
            return text_CD + waves(self._coordinates(), text_CD.shape[1], self.column_step)
        if self.kind == "shuffled":
            places_C2 = jnp.asarray(self._coordinates())
            return text_CD + self.rows(places_C2[:, 0]) + self.columns(places_C2[:, 1])
        frame = text_CD.reshape(self.lines, self.line_length, -1)
        frame = frame + self.rows.first(self.lines)[:, None] + self.columns.first(self.line_length)
        return frame.reshape(text_CD.shape)

    def mix_cells(self, frame_CD: jax.Array, dropout: Dropout) -> jax.Array:
        """Lets every place of the frame attend to every other."""
        coordinates = None if self.kind == "slots" else self._coordinates()
        for block in self.spatial_blocks:
            frame_CD = block(frame_CD, block.keys(frame_CD, coordinates), None, dropout, coordinates=coordinates)
        return frame_CD

    def board_cells(self) -> np.ndarray:
        """Returns the board's cell under each place. A wall goes with the cell below it or to its right."""
        places = cell_grid(self.shape)
        return np.full_like(places, -1) if self.kind == "slots" else places // (2, 4)

    def _coordinates(self) -> np.ndarray:
        """Returns the line and the column that each character of the canvas is told it has."""
        places = cell_grid((self.lines, self.line_length)).reshape(-1, 2)
        if self.kind != "shuffled":
            return places
        # Attention has no order, so to shuffle the coordinates is to shuffle the cells. Unlike NumPy's newer
        # generators, RandomState gives the same numbers in every release.
        return places[np.random.RandomState(0).permutation(len(places))]


def _stacked_xavier(key: jax.Array, shape: tuple[int, ...], dtype: jnp.dtype) -> jax.Array:
    """Draws from Xavier's uniform distribution, as for one matrix that stacks the query, the key and the value."""
    bound = math.sqrt(6 / (4 * shape[0]))
    return jax.random.uniform(key, shape, dtype, -bound, bound)
