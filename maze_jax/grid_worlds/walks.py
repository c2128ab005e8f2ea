"""Walks through a grid world. A function that handles one walk runs under `jit` and `vmap`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax import trees
from maze_jax.aliases import Tree
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld, require
from maze_jax.grid_worlds.contract import check_world
from maze_jax.grid_worlds.splits import split_of_grid

_MAX_BATCH = 256
_MAX_BATCH_CELLS = 1 << 26
_MAX_REJECTED = 20_000  # Walks in a row with too few events, after which `make_walks` gives up.


class Walk(struct.PyTreeNode):
    """A first grid, some actions, and what they lead to.

    Attributes:
        first, final: uint8 [H, W], the grids before and after the walk.
        actions: int32 [T], of which the first `length` were taken.
        length: int32.
        events: int32, the number of steps for which the world's `is_event` holds.
        frames: uint8 [T, H, W], the grid after each action, or None unless it was asked for.
    """

    first: jax.Array
    actions: jax.Array
    length: jax.Array
    final: jax.Array
    events: jax.Array
    frames: jax.Array | None = None


def draw_state(world: GridWorld, key: jax.Array, split: ArrayLike | None = None) -> Tree:
    """Draws first states until one has a layout in the split. With None, any layout will do."""
    check_world(world)  # It refuses a world with an empty split, for which the loop below would not end.
    if split is None:
        return world.reset(key)

    def is_elsewhere(carry: tuple[jax.Array, Tree]) -> jax.Array:
        attempts, state = carry
        return (attempts == 0) | (split_of_grid(world.render(state), world.symbols, world.layout) != split)

    def draw(carry: tuple[jax.Array, Tree]) -> tuple[jax.Array, Tree]:
        attempts, _ = carry
        return attempts + 1, world.reset(jax.random.fold_in(key, attempts))

    # Starting from zeros, and not from a first draw, compiles `reset` once.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(world.reset, key))
    return jax.lax.while_loop(is_elsewhere, draw, (jnp.int32(0), blank))[1]


def draw_walk(
    world: GridWorld,
    key: jax.Array,
    horizon: int,
    split: ArrayLike | None = None,
    *,
    length: ArrayLike | None = None,
    frames: bool = False,
) -> Walk:
    """Draws a first state in a split, and walks from it. The other arguments are those of `walk_from`."""
    state_key, walk_key = jax.random.split(key)
    return walk_from(world, draw_state(world, state_key, split), walk_key, horizon, length=length, frames=frames)


def walk_from(
    world: GridWorld,
    state: Tree,
    key: jax.Array,
    horizon: int,
    *,
    length: ArrayLike | None = None,
    frames: bool = False,
) -> Walk:
    """Walks from a state by the world's policy.

    Args:
        world: the world.
        state: where the walk begins.
        key: a random key.
        horizon: the number of actions.
        length: a smaller number of actions, which may be traced. The state stands still after them.
        frames: whether to keep the grid after each action.
    """
    return _walk(world, state, jax.random.split(key, horizon), world.policy, length, frames)


def replay(
    world: GridWorld, state: Tree, actions: ArrayLike, *, length: ArrayLike | None = None, frames: bool = False
) -> Walk:
    """Takes the given actions from a state. The other arguments are those of `walk_from`."""
    return _walk(world, state, jnp.asarray(actions, jnp.int32), lambda action, _: action, length, frames)


def _walk(
    world: GridWorld,
    first: Tree,
    inputs: jax.Array,
    choose: Callable[[jax.Array, Tree], jax.Array],
    length: ArrayLike | None,
    frames: bool,
) -> Walk:
    def render(state: Tree) -> jax.Array:
        return jnp.asarray(world.render(state), jnp.uint8)

    def advance(state: Tree, step: tuple[jax.Array, jax.Array]) -> tuple[Tree, Tree]:
        index, given = step
        action = jnp.asarray(choose(given, state), jnp.int32)
        next_state = world.step(state, action)
        is_event = world.is_event(state, next_state)
        if length is not None:
            next_state = jax.tree.map(functools.partial(jnp.where, index < length), next_state, state)
            is_event &= index < length
        return next_state, (action, is_event, render(next_state) if frames else None)

    first = jax.tree.map(jnp.asarray, first)
    final, (actions, events, grids) = jax.lax.scan(advance, first, (jnp.arange(len(inputs)), inputs))
    taken = jnp.asarray(len(inputs) if length is None else length, jnp.int32)
    return Walk(render(first), actions, taken, render(final), events.sum(dtype=jnp.int32), grids)


def make_walks(
    world: GridWorld,
    count: int,
    horizon: int,
    *,
    split: Split | None = Split.TEST,
    seed: int = 0,
    min_events: int = 0,
    starts: np.ndarray | None = None,
    frames: bool = False,
) -> Walk:
    """Returns a stack of walks as NumPy arrays. A larger `count` gives the same walks and more.

    Args:
        world: the world.
        count: the number of walks.
        horizon: the number of actions in each.
        split: the split of their layouts, or None for any.
        seed: the seed.
        min_events: walks with fewer events than this are passed over.
        starts: grids [N, H, W] to begin from in turn, in place of drawn ones. The split then plays no part.
        frames: whether to keep the grid after each action.
    """
    stream = walk_batches(world, horizon, split=split, seed=seed, min_events=min_events, starts=starts, frames=frames)
    batches = [next(stream)]
    while sum(len(batch.events) for batch in batches) < count:
        batches.append(next(stream))
    return trees.join_rows(batches, count)


def walk_batches(
    world: GridWorld,
    horizon: int,
    *,
    split: Split | None = Split.TEST,
    seed: int = 0,
    min_events: int = 0,
    starts: np.ndarray | None = None,
    frames: bool = False,
) -> Iterator[Walk]:
    """Yields the walks of `make_walks` without end, a batch at a time."""
    if min_events > horizon:
        raise InputError(f"a walk of {horizon} actions cannot have {min_events} events")
    if starts is not None:
        require(world, "from_grid", "beginning from a given map")
    key = _set_key(seed, split)
    cells = math.prod(check_world(world) if starts is None else starts.shape[1:])
    size = int(np.clip(_MAX_BATCH_CELLS // (cells * horizon if frames else cells), 1, _MAX_BATCH))
    rejected = 0
    for begin in itertools.count(0, size):
        rows = begin + np.arange(size)
        grids = None if starts is None else starts[rows % len(starts)]
        walks = jax.device_get(_draw_batch(world, key, rows, split, grids, horizon=horizon, frames=frames))
        walks = trees.take(walks, walks.events >= min_events)
        rejected = 0 if len(walks.events) else rejected + size
        if rejected > _MAX_REJECTED:
            raise InputError(f"none of {rejected:,} walks of {horizon} actions has {min_events} events: ask for fewer")
        yield walks


def first_test_state(world: GridWorld, seed: int) -> Tree:
    """Returns the state that the first test walk of a seed begins in."""
    state_key, _ = jax.random.split(jax.random.fold_in(_set_key(seed, Split.TEST), 0))
    return jax.jit(draw_state, static_argnums=0)(world, state_key, Split.TEST)


def _set_key(seed: int, split: Split | None) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), len(Split) if split is None else split)


@functools.partial(jax.jit, static_argnames=("world", "horizon", "frames"))
def _draw_batch(
    world: GridWorld,
    key: jax.Array,
    rows: jax.Array,
    split: jax.Array | None,
    grids: jax.Array | None,
    *,
    horizon: int,
    frames: bool,
) -> Walk:
    def draw(row: jax.Array, grid: jax.Array | None) -> Walk:
        row_key = jax.random.fold_in(key, row)
        if grid is None:
            return draw_walk(world, row_key, horizon, split, frames=frames)
        return walk_from(world, world.from_grid(grid.astype(jnp.int32)), row_key, horizon, frames=frames)

    return jax.vmap(draw)(rows, grids)
