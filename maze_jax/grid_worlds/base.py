"""The interface of a grid world."""

import abc
from collections.abc import Mapping
from types import MappingProxyType

import jax
import jax.numpy as jnp

from maze_jax.aliases import Tree
from maze_jax.errors import InputError


class GridWorld(abc.ABC):
    """A deterministic world that can be shown as a grid of symbols.

    Every method takes one state and runs under `jax.jit` and `jax.vmap`. A state is any pytree of arrays. A grid is
    an integer array [H, W] of indices into `symbols`. A subclass writes `reset`, `step` and `render`, and may write
    the other methods. Its constructor's keywords, which all need defaults, are the world's parameters.

    Attributes:
        symbols: one character for each thing that a cell can show.
        actions: the name of each action.
        layout: the symbols that decide whether a board is for training, validation or testing. By default all do.
        colors: a Matplotlib colour for any of the symbols, for pictures.
    """

    symbols: str
    actions: tuple[str, ...]
    layout: str = ""
    colors: Mapping[str, str] = MappingProxyType({})

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> Tree:
        """Draws a first state."""

    @abc.abstractmethod
    def step(self, state: Tree, action: jax.Array) -> Tree:
        """Returns the state after an action, which is an index into `actions`."""

    @abc.abstractmethod
    def render(self, state: Tree) -> jax.Array:
        """Returns the grid that shows a state."""

    def from_grid(self, grid: jax.Array) -> Tree:
        """Returns the state that a grid shows. Replaying records and level files needs it."""
        raise NotImplementedError

    def won(self, state: Tree) -> jax.Array:
        """Returns whether a state is the goal. Planning and rewards need it."""
        raise NotImplementedError

    def policy(self, key: jax.Array, state: Tree) -> jax.Array:
        """Draws a walk's next action. Write it if uniform actions seldom meet the rules that matter."""
        return jax.random.randint(key, (), 0, len(self.actions))

    def is_event(self, state: Tree, next_state: Tree) -> jax.Array:
        """Returns whether a step did something rare, such as a push. By default any change of the grid counts."""
        return jnp.any(self.render(state) != self.render(next_state))


def symbol_at(grid: jax.Array, cell: jax.Array, outside: int) -> jax.Array:
    """Returns what a grid holds at a (row, column), or `outside` beyond its edge, where plain indexing would wrap."""
    cells = jnp.asarray(grid).at[cell[..., 0], cell[..., 1]]
    return cells.get(mode="fill", fill_value=outside, wrap_negative_indices=False)


def defines(world: GridWorld, method: str) -> bool:
    """Returns whether a world has its own version of an optional method."""
    return getattr(type(world), method) is not getattr(GridWorld, method)


def require(world: GridWorld, method: str, purpose: str) -> None:
    """Refuses a world that lacks an optional method."""
    if not defines(world, method):
        raise InputError(f"{type(world).__name__} has no method `{method}`, which {purpose} needs")
