"""Mazes of the game's stages that can be won, and that lie in a given split."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.config.fields import convert
from maze_jax.env.arguments import check_key, check_single, check_type, in_32_bits
from maze_jax.env.maze import GEAR, Maze
from maze_jax.env.splits import Split, check_split, split_of
from maze_jax.env.stages.config import StageConfig, config_of_bundle
from maze_jax.env.stages.draw import draw_maze
from maze_jax.env.stages.names import stages_named
from maze_jax.env.stages.settings import STAGES, StageSettings, settings_of, stack_settings
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.errors import InputError
from maze_jax.trees import join_rows, take

# Raise it with any change to the maze that a key gives, so that no run or set continues on other data.
STAGE_GENERATOR_VERSION = 1

_SHARED_SIDE = 8
_CHUNK = 64
_UNTIL_IT_SUITS = np.int32(2**31 - 1)
_TRIAL_DRAWS = 32  # For each maze of a trial chunk, when new settings are checked.
_MIN_IN_TRIAL = 2  # With fewer of a split, drawing again until one comes could take too long.


@in_32_bits
def generate_stage(key: jax.Array, settings: StageSettings, split: Split | jax.Array = Split.TRAIN) -> Maze:
    """Returns a maze of a stage that can be won, with the stage's budget. It works under `jit` and `vmap`.

    Args:
        key: a JAX random key.
        settings: one of `STAGES`, `bundle_settings` of a bundle, or `settings_at` of a stack.
        split: the `Split` that its layout belongs to.
    """
    check_key(key)
    check_type("the settings", settings, StageSettings)
    check_single("the settings", settings.size, 1)
    check_split(split)
    maze, _ = _generate(key, on_shared_canvas(settings), jnp.asarray(split, jnp.int32), _UNTIL_IT_SUITS)
    return _trimmed(maze, settings)


@in_32_bits
def stage_mazes(
    names: str | Sequence[str | StageSettings], count: int, split: Split | str = Split.TRAIN, seed: int = 0
) -> Maze:
    """Returns a stack of NumPy mazes, in which the stages take turns. A larger count only adds mazes at the end.

    Args:
        names: stages, folders of stages or `scored`, as after `stage:` in a family; or their settings.
        count: how many mazes in all.
        split: `train`, `valid` or `test`, or a `Split`.
        seed: another seed gives other mazes.
    """
    stages = []
    for name in [names] if isinstance(names, str) else names:
        stages += [name] if isinstance(name, StageSettings) else [STAGES[each] for each in stages_named(name)]
    stack = stack_settings(stages)
    count = convert("count", int, count, 1, 2**31 - _CHUNK)
    key = jax.random.key(np.uint32(convert("seed", int, seed, 0, 2**32)))
    splits = np.full(_CHUNK, split if isinstance(split, Split) else Split.named(split), np.int32)
    chunks = []
    for first in range(0, count, _CHUNK):
        numbers = np.arange(first, first + _CHUNK, dtype=np.int32)
        settings = take(on_shared_canvas(stack), numbers % len(stages))
        max_draws = np.where(numbers < count, _UNTIL_IT_SUITS, np.int32(0))
        chunks.append(_generate_chunk(key, numbers, settings, splits, max_draws)[0])
    return _trimmed(join_rows(jax.device_get(chunks), count), stack)


def bundle_settings(bundle: object) -> StageSettings:
    """Returns the settings that a bundle was generated from, refused unless they give mazes that can be won.

    Args:
        bundle: the parsed JSON of a `labyrinth.bundle.v1` file. Only its `config` is read.
    """
    return checked_settings(config_of_bundle(bundle))


@functools.lru_cache(maxsize=1024)
@in_32_bits
def checked_settings(config: StageConfig) -> StageSettings:
    """Tries settings out, since `generate_stage` would never return from those that give no suitable maze."""
    settings = settings_of(config)
    if config in STAGE_CONFIGS.values():
        return settings
    numbers = np.arange(_CHUNK, dtype=np.int32)
    splits = numbers % len(Split)
    repeated = on_shared_canvas(stack_settings([settings] * _CHUNK))
    with jax.core.eval_context():  # The caller may be under `jit`.
        _, found = _generate_chunk(jax.random.key(0), numbers, repeated, splits, np.full_like(numbers, _TRIAL_DRAWS))
    counts = np.bincount(splits, np.asarray(found))
    if counts.min() < _MIN_IN_TRIAL:
        lacking = f" for the {Split(int(counts.argmin())).name.lower()} split" if counts.any() else ""
        raise InputError(
            f"its settings give too few mazes that can be won{lacking}: "
            f"a {config.board.n}x{config.board.m} board may be too small for its rivers, pits and objects"
        )
    return settings


def on_shared_canvas(settings: StageSettings) -> StageSettings:
    """Puts all boards up to 8x8 on that canvas, so that they share a program and a key gives one maze in any mix."""
    height, width = settings.canvas
    return settings.replace(canvas=(max(height, _SHARED_SIDE), max(width, _SHARED_SIDE)), gear=GEAR)


def _trimmed(maze: Maze, settings: StageSettings) -> Maze:
    """Undoes `on_shared_canvas` for the generated mazes."""
    height, width = settings.canvas
    unused = dict.fromkeys(name for name in GEAR if name not in settings.gear)
    return maze.replace(sides=maze.sides[..., :height, :width, :], tiles=maze.tiles[..., :height, :width], **unused)


def _first_that_suits(
    key: jax.Array, settings: StageSettings, split: jax.Array, max_draws: jax.Array
) -> tuple[Maze, jax.Array]:
    """Returns the first maze that can be won and is of the split, and whether one came."""

    def draw_again(carry: tuple[jax.Array, Maze, jax.Array]) -> tuple[jax.Array, Maze, jax.Array]:
        draws, _, _ = carry
        maze, winnable = draw_maze(jax.random.fold_in(key, draws), settings)
        return draws + 1, maze, winnable & (split_of(maze) == split)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw_maze, key, settings)[0])
    first = jnp.int32(0), blank, jnp.bool_(False)
    return jax.lax.while_loop(lambda carry: (carry[0] < max_draws) & ~carry[2], draw_again, first)[1:]


@jax.jit
def _generate(
    key: jax.Array, settings: StageSettings, split: jax.Array, max_draws: jax.Array
) -> tuple[Maze, jax.Array]:
    if platforms.choices().saves_launches:
        return _first_that_suits(key, settings, split, max_draws)
    # In lockstep, every loop would take as long as its slowest maze. So under `vmap` a CPU takes one at a time.
    return jax.custom_batching.sequential_vmap(_first_that_suits)(key, settings, split, max_draws)


@jax.jit
def _generate_chunk(
    key: jax.Array, numbers: jax.Array, settings: StageSettings, splits: jax.Array, max_draws: jax.Array
) -> tuple[Maze, jax.Array]:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    return jax.vmap(_generate)(keys, settings, splits, max_draws)
