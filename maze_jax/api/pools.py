"""The hidden game on a family, for the adapters to other libraries."""

from maze_jax.config.families import Family
from maze_jax.config.fields import convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.hidden import HiddenEnv
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.world.data.maze_files import MAX_POOL_CELLS
from maze_jax.world.data.own_worlds import open_families
from maze_jax.world.data.stream import Stream

_USUAL_POOL, _USUAL_CELLS = 4096, 1 << 18


@in_32_bits
def hidden_game(family: str | Maze, split: str, max_steps: int | None, pool_size: int | None, seed: int) -> HiddenEnv:
    """Without automatic resets, which each library has its own way for."""
    if isinstance(family, Maze):
        if (split, pool_size, seed) != ("train", None, 0):
            raise InputError("split, pool_size and the pool's seed are for a family, not for mazes that are given")
        return HiddenEnv.create(family, max_steps=max_steps, auto_reset=False)
    if (parsed := Family.parse(family)).horizon:
        raise InputError(f"{family!r} names a horizon, but a game's length is its max_steps")
    [world] = open_families([parsed.for_task("seq", 1)], Split.named(split))
    cells = world.rows * world.columns
    count = convert("pool_size", int | None, pool_size, 1, MAX_POOL_CELLS // cells + 1)
    count = count or min(_USUAL_POOL, _USUAL_CELLS // cells)
    mazes = Stream((world,), "seq").first(count, convert("seed", int, seed, 0, 2**32), Split.named(split)).maze
    return HiddenEnv.create(mazes, max_steps=max_steps, auto_reset=False)
