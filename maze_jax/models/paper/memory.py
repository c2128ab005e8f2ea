"""The spatial memory: a canvas of cells that each action rewrites, in a scan.

Shapes: T actions, C canvas cells, W frames of history, D frame width.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax import platforms
from maze_jax.env.maze import cell_grid
from maze_jax.models.base import Edit
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import Attention, Dropout, LayerFactory, blocks, scan
from maze_jax.nn.positions import waves
from maze_jax.text.map_text import SPACE
from maze_jax.trees import Array

_WIDE, _MAX_UNROLLED = 64, 7


def _stacked_xavier(key: jax.Array, shape: tuple[int, ...], dtype: jnp.dtype) -> jax.Array:
    """Xavier's uniform, as for one matrix that stacks the query, the key and the value."""
    bound = math.sqrt(6 / (4 * shape[0]))
    return jax.random.uniform(key, shape, dtype, -bound, bound)


class Canvas(nnx.Module):
    """The map as a frame, and the attention among its cells."""

    def __init__(self, factory: LayerFactory, width: int) -> None:
        model = factory.config.model
        self.canvas = model.canvas
        self.kind, self.shape = model.memory, (1, model.slots) if model.memory == "slots" else model.canvas
        self.grid, self.column_step = factory.grid, factory.column_step
        self.characters = factory.embed(256, width)
        if self.kind == "slots":
            self.places = factory.positions(math.prod(model.canvas), width)
            self.slots = factory.embed(model.slots, width, 1.0)
            self.map_norm = factory.norm(width)
            self.read_map = Attention(factory, width, width)
        elif not self.grid:
            self.rows = factory.embed(model.canvas[0], width)
            self.columns = factory.embed(model.canvas[1], width)
        self.slot_scale = 1.0 if factory.unit_tables else 0.02
        attention_init = _stacked_xavier if model.init == "paper" else None
        self.spatial_blocks = blocks(factory, model.spatial_layers, width, attention_init=attention_init)

    def board_cells(self) -> np.ndarray:
        """The board's cell under each place. A wall goes with the cell below it or to its right."""
        places = cell_grid((self.shape[0], self.shape[1]))
        return np.full_like(places, -1) if self.kind == "slots" else places // (2, 4)

    def embed(self, characters: jax.Array, dropout: Dropout) -> jax.Array:
        lines, columns = self.canvas
        characters = characters[:lines, :columns]
        canvas = jnp.pad(
            characters,
            ((0, lines - characters.shape[0]), (0, columns - characters.shape[1])),
            constant_values=SPACE,
        )
        text_CD = self.characters(canvas.ravel())
        if self.kind == "slots":
            slots, text = self.slots.embedding[...], self.map_norm(text_CD + self.places(self._coordinates()))
            return self.read_map(slots, self.read_map.keys(text), None, dropout) + self.slot_scale * slots
        if self.grid:
            return text_CD + waves(self._coordinates(), text_CD.shape[1], self.column_step)
        if self.kind == "shuffled":
            places_C2 = jnp.asarray(self._coordinates())
            return text_CD + self.rows(places_C2[:, 0]) + self.columns(places_C2[:, 1])
        cells = text_CD.reshape(lines, columns, -1) + self.rows.first(lines)[:, None] + self.columns.first(columns)
        return cells.reshape(text_CD.shape)

    def _coordinates(self) -> np.ndarray:
        """The line and column that each character of the canvas is told it has."""
        places = cell_grid((self.canvas[0], self.canvas[1])).reshape(-1, 2)
        # Attention has no order, so to shuffle the places is to shuffle the cells. RandomState's stream is frozen.
        return places[np.random.RandomState(0).permutation(len(places))] if self.kind == "shuffled" else places

    def mix_cells(self, frame_CD: jax.Array, dropout: Dropout) -> jax.Array:
        at = None if self.kind == "slots" else self._coordinates()
        for block in self.spatial_blocks:
            frame_CD = block(frame_CD, block.keys(frame_CD, at), None, dropout, at=at)
        return frame_CD


class SpatialMemory(Canvas):
    def __init__(self, factory: LayerFactory, width: int) -> None:
        super().__init__(factory, width)
        model = factory.config.model
        self.history, self.remat = model.history, model.remat
        # Unrolled steps need not copy their activations into stacks, which repays the compiling in a wide model.
        self.unroll = model.unroll or (_MAX_UNROLLED if width >= _WIDE else 1)
        self.temporal_blocks = blocks(dataclasses.replace(factory, locality=0.0), model.temporal_layers, width)

    def __call__(
        self, characters: jax.Array, writes_TD: jax.Array, active_T: jax.Array, dropout: Dropout, edit: Edit
    ) -> jax.Array:
        """The first frame and the frame after each action: [T+1, C, D]."""
        memory = self
        if platforms.choices().saves_launches:
            memory = nnx.clone(self)
            memory.spatial_blocks, memory.temporal_blocks = (
                nnx.List([block.with_norms_folded() for block in own])
                for own in (self.spatial_blocks, self.temporal_blocks)
            )
        return memory._frames(characters, writes_TD, active_T, dropout, edit)

    def _frames(
        self, characters: jax.Array, writes_TD: jax.Array, active_T: jax.Array, dropout: Dropout, edit: Edit
    ) -> jax.Array:
        def edited(index: jax.Array, frame_CD: jax.Array) -> jax.Array:
            return edit(index, frame_CD.reshape(*self.shape, -1)).reshape(frame_CD.shape)

        first_CD = edited(jnp.int32(0), self.mix_cells(dropout(self.embed(characters, dropout)), dropout))
        steps = (jnp.arange(len(writes_TD)), writes_TD, active_T)
        dropout_at = dropout.fork()
        # Until the window of history slides, the keys of earlier frames can be kept.
        cached = min(len(writes_TD), self.history - 1) if self.temporal_blocks else len(writes_TD)

        def with_cache(carry: tuple[jax.Array, list[KVCache]], step: tuple) -> tuple[tuple, jax.Array]:
            (frame_CD, caches), (index, write_D, active) = carry, step
            dropout = dropout_at(index)
            pair_C2D = jnp.stack([frame_CD, self.mix_cells(frame_CD + write_D, dropout)], 1)
            caches = list(caches)

            def keys(layer: int, new: KVCache) -> KVCache:
                caches[layer] = caches[layer].written(new, index)
                return caches[layer]

            visible = jnp.arange(cached + 1) <= index + jnp.arange(2)[:, None]
            frame_CD = jnp.where(active, edited(index + 1, self._mix_time(pair_C2D, keys, visible, dropout)), frame_CD)
            return (frame_CD, caches), frame_CD

        def with_window(window_CWD: jax.Array, step: tuple) -> tuple[jax.Array, jax.Array]:
            index, write_D, active = step
            dropout, last_CD = dropout_at(index), window_CWD[:, -1]
            stack = jnp.concatenate([window_CWD, self.mix_cells(last_CD + write_D, dropout)[:, None]], 1)
            frame_CD = self._mix_time(stack, lambda layer, new: new, causal(self.history).visible_QK, dropout)
            frame_CD = jnp.where(active, edited(index + 1, frame_CD), last_CD)
            return jnp.concatenate([window_CWD[:, 1:], frame_CD[:, None]], 1), frame_CD

        caches = [block.attention.empty_cache(len(first_CD), cached + 1) for block in self.temporal_blocks]
        early_steps = [column[:cached] for column in steps]
        early = scan(with_cache, (first_CD, caches), early_steps, remat=self.remat, unroll=self.unroll)[1]
        frames = [first_CD[None], early]
        if cached < len(writes_TD):
            later = [column[cached:] for column in steps]
            frames.append(scan(with_window, early.swapaxes(0, 1), later, remat=self.remat)[1])
        return jnp.concatenate(frames)

    def _mix_time(
        self, x_CWD: jax.Array, keys: Callable[[int, KVCache], KVCache], visible: Array, dropout: Dropout
    ) -> jax.Array:
        """Each cell attends to its own past. Only the newest frame leaves the last block."""
        for layer, block in enumerate(self.temporal_blocks):
            source = keys(layer, block.keys(x_CWD))
            if layer == len(self.temporal_blocks) - 1:
                x_CWD, visible = x_CWD[:, -1:], visible[-1:]
            x_CWD = block(x_CWD, source, visible, dropout)
        return x_CWD[:, -1]
