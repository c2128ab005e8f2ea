"""The endless stream of generated walks."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.families import Family
from maze_jax.env import policies
from maze_jax.env.cells import MOVES, Tile, is_arrow
from maze_jax.env.generate import generate
from maze_jax.env.maze import Maze, pad_maze
from maze_jax.env.recipe import stack_recipes
from maze_jax.env.splits import Split
from maze_jax.text.maps import draw_map
from maze_jax.text.sentences import ABSENT, sentence_for
from maze_jax.training.streams import NumberedStream
from maze_jax.trees import take
from maze_jax.world.answers import format_for
from maze_jax.world.data.jsonl import record_lines
from maze_jax.world.data.own_worlds import OwnFamily
from maze_jax.world.data.walks import Walk

# Raise it with any change to the walk that a key gives, so that no run or set continues on other data.
GENERATOR_VERSION = 1

_WANDER = 50  # A per-step record starts somewhere on a walk as long as the released ones.
_MOST_GREED = 0.9


@dataclasses.dataclass(frozen=True)
class Stream(NumberedStream[Walk]):
    """Walks for one task from a mix of families, each with its horizon, and opened by `open_families`."""

    sets: tuple[Family, ...]
    task: str
    policy: str = "random"

    @property
    def chunk(self) -> int:
        rows, columns, actions = np.max([(f.rows, f.columns, f.horizon or 1) for f in self.sets], 0).tolist()
        return min(1024, max(1, 2**17 // (rows * columns + actions)))

    def walk(self, key: jax.Array, set_index: jax.Array | int, split: Split | jax.Array) -> Walk:
        """One walk of `sets[set_index]`, padded to the largest board and horizon of the mix."""
        maze_key, walk_key, extra_key = jax.random.split(key, 3)
        maze = self._maze(maze_key, set_index, split)
        horizons = np.array([family.horizon for family in self.sets], np.int32)
        length = jnp.asarray(horizons)[set_index]
        greed = None
        if self.task == "per_step":
            maze = maze.replace(start=_somewhere_on_a_walk(extra_key, maze))
        elif self.policy == "goal":
            greed = jax.random.uniform(extra_key, maxval=_MOST_GREED)
        is_trace = format_for(self.task).is_trace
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

    def _maze(self, key: jax.Array, set_index: jax.Array | int, split: Split | jax.Array) -> Maze:
        """One program draws all of our families, and one more each world of the user's."""
        is_own = np.array([isinstance(family, OwnFamily) for family in self.sets])
        canvas = max(family.rows for family in self.sets), max(family.columns for family in self.sets)

        def ours() -> Maze:
            recipes = stack_recipes([family for family in self.sets if not isinstance(family, OwnFamily)])
            index = jnp.asarray(np.cumsum(~is_own) - 1)[set_index] if is_own.any() else set_index
            return generate(key, take(jax.tree.map(jnp.asarray, recipes), index), split)

        if not is_own.any():
            return ours()
        draws = {x.source: partial(x.draw, key, split) if isinstance(x, OwnFamily) else ours for x in self.sets}
        chosen = jnp.array([list(draws).index(family.source) for family in self.sets])[set_index]
        return jax.lax.switch(chosen, [lambda draw=draw: pad_maze(draw(), canvas) for draw in draws.values()])

    def record(self, key: jax.Array, number: jax.Array, split: Split | jax.Array) -> Walk:
        """The families take turns."""
        return self.walk(key, number % len(self.sets), split)

    def for_writing(self, record: Walk) -> tuple[Walk, jax.Array]:
        return record, draw_map(record.maze)

    def json_lines(self, batch: tuple[Walk, np.ndarray]) -> bytes:
        return record_lines(batch[0], format_for(self.task), batch[1])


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
