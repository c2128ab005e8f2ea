"""Mazes of the game's stages that can be won, and that lie in a given split."""

import concurrent.futures
import os
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.arguments import check_key, check_single, check_type, in_32_bits
from maze_jax.env.generate import redraw_until
from maze_jax.env.maze import GEAR, Maze
from maze_jax.env.splits import Split, split_of
from maze_jax.env.stages.draw import draw_maze
from maze_jax.env.stages.settings import STAGES, StageSettings, stack_settings
from maze_jax.errors import InputError

_SHARED_SIDE = 8
_CHUNK = 64


@in_32_bits
def generate_stage(key: jax.Array, settings: StageSettings, split: Split | jax.Array = Split.TRAIN) -> Maze:
    """A maze of a stage that can be won, with the stage's budget. It works under `jit` and `vmap`.

    Args:
        key: a JAX random key.
        settings: one of `STAGES`, or `settings_at` of a stack.
        split: the `Split` that its layout belongs to.
    """
    check_key(key)
    check_type("the settings", settings, StageSettings)
    check_single("the settings", settings.size, 1)
    if not isinstance(split, jax.core.Tracer) and (np.ndim(split) or np.asarray(split).item() not in list(Split)):
        raise InputError(f"the split is {split!r}, but must be a Split, such as Split.TRAIN")
    return _trimmed(_generate(key, on_shared_canvas(settings), jnp.asarray(split, jnp.int32)), settings)


def stage_mazes(names: Sequence[str], count: int, split: Split | str = Split.TRAIN, seed: int = 0) -> Maze:
    """A stack of NumPy mazes, in which the stages take turns. A larger count only adds mazes at the end.

    Args:
        names: keys of `STAGES`.
        count: how many mazes in all.
        split: `train`, `valid` or `test`, or a `Split`.
        seed: another seed gives other mazes.
    """
    stack = stack_settings([STAGES[name] for name in names])
    shared = on_shared_canvas(stack)
    split_number = np.int32(Split.named(split))
    key = jax.random.key(seed)

    def chunk(first: int) -> Maze:
        numbers = np.arange(first, first + _CHUNK, dtype=np.int32)
        settings = jax.tree.map(lambda column: column[numbers % len(names)], shared)
        return jax.device_get(_generate_chunk(key, numbers, settings, split_number))

    chunks = [chunk(0)]  # Alone, so that the program is compiled once.
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as threads:
        chunks += threads.map(chunk, range(_CHUNK, count, _CHUNK))
    return _trimmed(jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *chunks), stack)


def on_shared_canvas(settings: StageSettings) -> StageSettings:
    """All boards up to 8x8 are drawn on that canvas, so they share a program, and a key gives one maze in any mix."""
    height, width = settings.canvas
    return settings.replace(canvas=(max(height, _SHARED_SIDE), max(width, _SHARED_SIDE)), gear=GEAR)


def _trimmed(maze: Maze, settings: StageSettings) -> Maze:
    height, width = settings.canvas
    unused = dict.fromkeys(name for name in GEAR if name not in settings.gear)
    return maze.replace(sides=maze.sides[..., :height, :width, :], tiles=maze.tiles[..., :height, :width], **unused)


@jax.jit
@jax.custom_batching.sequential_vmap  # In lockstep, every loop would take as long as its slowest maze.
def _generate(key: jax.Array, settings: StageSettings, split: jax.Array) -> Maze:
    def suits(drawn: tuple[Maze, jax.Array]) -> jax.Array:
        maze, winnable = drawn
        return winnable & (split_of(maze) == split)

    return redraw_until(key, lambda key: draw_maze(key, settings), suits)[0]


@jax.jit
@in_32_bits
def _generate_chunk(key: jax.Array, numbers: jax.Array, settings: StageSettings, split: jax.Array) -> Maze:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    return jax.vmap(_generate, (0, 0, None))(keys, settings, split)
