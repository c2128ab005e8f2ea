"""The endless stream of generated walks."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.families import Family
from maze_jax.data.walks import Walk, take
from maze_jax.env import policies
from maze_jax.env.generate import generate
from maze_jax.env.maze import MOVES, Maze, Tile, is_arrow
from maze_jax.env.recipe import stack_recipes
from maze_jax.env.splits import Split
from maze_jax.formats.sentences import ABSENT, sentence_for

# Raise it with any change to the walk that a key gives, so that no run or set continues on other data.
GENERATOR_VERSION = 1

_WANDER = 50  # A per-step record starts somewhere on a walk as long as the released ones.
_MOST_GREED = 0.9


@dataclasses.dataclass(frozen=True)
class Stream:
    """Walks for one task from a mix of families, each with its horizon."""

    sets: tuple[Family, ...]
    task: str
    policy: str = "random"

    @property
    def chunk(self) -> int:
        """How many walks to make in one call."""
        rows, columns, actions = np.max([(f.rows, f.columns, f.horizon or 1) for f in self.sets], 0).tolist()
        return min(1024, max(1, 2**17 // (rows * columns + actions)))

    def walk(self, key: jax.Array, set_index: jax.Array | int, split: Split | jax.Array) -> Walk:
        """One walk of `sets[set_index]`, padded to the largest board and horizon of the mix."""
        maze_key, walk_key, extra_key = jax.random.split(key, 3)
        maze = generate(maze_key, take(jax.tree.map(jnp.asarray, stack_recipes(self.sets)), set_index), split)
        horizons = np.array([family.horizon for family in self.sets], np.int32)
        length = jnp.asarray(horizons)[set_index]
        greed = None
        if self.task == "per_step":
            maze = maze.replace(start=_somewhere_on_a_walk(extra_key, maze))
        elif self.policy == "goal":
            greed = jax.random.uniform(extra_key, maxval=_MOST_GREED)
        is_trace = self.task == "text"
        actions, trajectory = policies.walk(walk_key, maze, int(horizons.max()), may_win=is_trace, greed=greed)
        length = jnp.minimum(length, jnp.sum(~trajectory.states.won) + 1)
        active = jnp.arange(len(actions)) < length
        return Walk(
            maze=maze,
            actions=jnp.where(active, actions, 0),
            length=length,
            position=trajectory.states.position[length - 1],
            sentences=jnp.where(active & is_trace, sentence_for(actions, trajectory.events), ABSENT),
        )

    def numbered_walk(self, seed: jax.Array, split: Split | jax.Array, number: jax.Array) -> Walk:
        """The walk with this number in the set that a seed and a split define. The families take turns."""
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), split), number)
        return self.walk(key, number % len(self.sets), split)

    def first(self, count: int, seed: int, split: Split) -> Walk:
        """The first walks of that set, as NumPy arrays."""
        chunk = self.chunk
        parts = [
            jax.device_get(
                _numbered_walks(self, np.uint32(seed), int(split), np.arange(begin, begin + chunk, dtype=np.int32))
            )
            for begin in range(0, count, chunk)
        ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)


@functools.partial(jax.jit, static_argnums=0)
def _numbered_walks(stream: Stream, seed: jax.Array, split: jax.Array, numbers: jax.Array) -> Walk:
    return jax.vmap(stream.numbered_walk, (None, None, 0))(seed, split, numbers)


def _somewhere_on_a_walk(key: jax.Array, maze: Maze) -> jax.Array:
    """A cell of a random walk on which S hides nothing that the rest of the map leaves in doubt."""
    walk_key, pick_key = jax.random.split(key)
    cells = policies.walk(walk_key, maze, _WANDER - 1, may_win=False)[1].states.position
    cells = jnp.concatenate([maze.start[None], cells])
    tiles = maze.tiles[*cells.T]
    onward = cells + jnp.asarray(MOVES)[(tiles - Tile.RIVER) % 4]
    # Under S, the last pit looks like no pit, and an arrow that feeds another arrow looks like a mouth.
    in_doubt = (tiles >= Tile.PIT) & (tiles == maze.tiles.max())
    in_doubt |= is_arrow(tiles) & (maze.tiles[*onward.T] != Tile.MOUTH)
    return cells[jnp.argmax(jnp.where(in_doubt, -1, jax.random.uniform(pick_key, tiles.shape)))]
