"""Checks the arguments of the public functions. This happens while tracing, and costs a program nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from maze_jax.aliases import Tree
from maze_jax.env.cells import ACTION_WORDS, ALL_ACTIONS, MAX_PITS
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")
_USE_VMAP = "take one at a time, or use jax.vmap"


def in_32_bits(function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function in 32 bits, so that under `jax_enable_x64` a key gives the same draws and types."""

    @functools.wraps(function)
    def narrow(*arguments: P.args, **keywords: P.kwargs) -> T:
        with jax.enable_x64(False):
            return function(*arguments, **keywords)

    return narrow


def check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not a value of type {type(value).__name__}")


def check_single(name: str, array: ArrayLike, rank: int) -> None:
    if np.ndim(array) != rank:
        raise InputError(f"{name} is a batch of shape {np.shape(array)[: np.ndim(array) - rank]}: {_USE_VMAP}")


def check_maze(maze: Maze) -> None:
    check_type("the maze", maze, Maze)
    check_single("the maze", maze.tiles, 2)
    check_shapes(maze)


def check_shapes(maze: Maze) -> None:
    """Refuses a maze or a stack whose arrays do not fit each other. JAX would clamp the indices and go on."""
    try:
        chex.assert_shape(maze.sides, (*maze.tiles.shape, 4))
        chex.assert_shape(maze.pits, (*maze.tiles.shape[:-2], MAX_PITS, 2))
    except AssertionError:
        raise InputError(
            f"the maze's sides have shape {maze.sides.shape} and its pits {maze.pits.shape}, "
            f"but with tiles of {maze.tiles.shape} they must be [..., H, W, 4] and [..., {MAX_PITS}, 2]"
        ) from None


def check_listed(maze: Maze, actions: Sequence[int]) -> None:
    """Refuses an index into `ALL_ACTIONS` that the maze does not list."""
    listed = maze.actions
    for action in actions:
        if ALL_ACTIONS[action] not in listed:
            raise InputError(f"--actions: this maze has no {ALL_ACTIONS[action]}; its actions are {', '.join(listed)}")


def check_key(key: jax.Array) -> None:
    dtype = getattr(key, "dtype", None)
    is_typed = dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)
    if not is_typed and (dtype != np.uint32 or not np.ndim(key)):
        raise InputError("the key must come from jax.random.key(SEED)")
    check_single("the key", key, 0 if is_typed else 1)


def as_actions(actions: Tree, rank: int, words: Sequence[str] = ACTION_WORDS) -> jax.Array:
    """Returns one index into `words`, or a sequence of them, as int32.

    Traced values are not checked, and wrap around.
    """
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(actions))
    try:
        array = jnp.asarray(actions) if is_traced else np.asarray(actions)
    except (TypeError, ValueError):
        raise InputError("the actions must be numbers in one flat sequence") from None
    if array.size and not np.issubdtype(array.dtype, np.integer):
        raise InputError(f"an action must be an Action or a whole number, not of type {array.dtype.name}")
    if array.ndim != rank:
        needed = "a sequence of actions" if rank else "one action"
        raise InputError(f"{needed} is needed, not shape {array.shape}")
    if not is_traced:
        wrong = array[(array < 0) | (array >= len(words))]
        if wrong.size:
            listed = f"{', '.join(words[:-1])} and {words[-1]}"
            raise InputError(f"unknown action {wrong[0]}; the actions are 0 to {len(words) - 1}, for {listed}")
    numbers = array.astype(np.int32)
    # For four actions a mask does the same as the remainder, in fewer operations.
    return jnp.asarray(numbers & 3 if len(words) == 4 else numbers % len(words))
