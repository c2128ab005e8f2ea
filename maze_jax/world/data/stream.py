"""The endless stream of generated walks: from a random key to a maze, a walk through it, and the walk's answers.

`Stream.walk` runs inside the compiled training step. Stored runs depend on the exact walk that each key gives.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.config.families import STAGE_PREFIX, Family
from maze_jax.config.world import WorldConfig
from maze_jax.data.streams import NumberedStream
from maze_jax.env import policies
from maze_jax.env.cells import MOVES, Side, Tile, is_arrow
from maze_jax.env.generate import generate
from maze_jax.env.maze import Maze, neighbours, pad_maze
from maze_jax.env.recipe import stack_recipes
from maze_jax.env.splits import Split
from maze_jax.text.maps import draw_map
from maze_jax.text.sentences import ABSENT, sentence_for
from maze_jax.training.objective import BatchInputs
from maze_jax.world.answers import format_for
from maze_jax.world.data.buckets import bucket_shapes
from maze_jax.world.data.jsonl import record_lines
from maze_jax.world.data.kept_sets import kept_set
from maze_jax.world.data.own_worlds import OwnFamily, StageFamily, draw_from_stages, open_families
from maze_jax.world.data.walks import Walk

# Raise it with any change to the mazes or the answers that a key gives, so that no run continues on other data.
GENERATOR_VERSION = 1

_WANDER = 50  # A per-step record starts somewhere on a walk as long as the released ones.
_MAX_GREED = 0.9
_KEPT_CHUNKS = 8  # A larger set takes longer to score than to generate.
_STAGE_CHUNK = 128  # A stage's maze costs a hundred of ours, so few are drawn to spare.


@dataclasses.dataclass(frozen=True)
class Stream(NumberedStream[Walk]):
    """Walks for one task, from a mix of families.

    Attributes:
        sets: the families, each with its horizon, as `open_families` returns them.
        task: `per_step`, `seq` or `text`.
        policy: how a walk chooses its actions: `random` or `goal`.
    """

    sets: tuple[Family, ...]
    task: str
    policy: str = "random"
    _recipes: Tree = dataclasses.field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Our families differ only in numbers, so one compiled generator takes any row of this table.
        ours = [family for family in self.sets if not isinstance(family, OwnFamily)]
        object.__setattr__(self, "_recipes", stack_recipes(ours) if ours else None)

    def walk(self, key: jax.Array, set_index: jax.Array | int, split: Split | jax.Array) -> Walk:
        """Returns one walk of `sets[set_index]`, padded to the largest board and horizon of the mix."""
        maze_key, walk_key, extra_key = jax.random.split(key, 3)
        maze = self._maze(maze_key, set_index, split)
        horizons = np.array([family.horizon for family in self.sets], np.int32)
        length = jnp.asarray(horizons)[set_index]

        greed = None  # The chance of a step towards the goal. None stands for a purely random walk.
        if self.task == "per_step":
            maze = maze.replace(start=_somewhere_on_a_walk(extra_key, maze))
        elif self.policy == "goal":
            greed = jax.random.uniform(extra_key, maxval=_MAX_GREED)

        # Every walk takes the longest horizon, since shapes are static. What lies beyond its length is then blanked.
        is_trace = format_for(self.task).is_trace
        actions, trajectory = policies.walk(walk_key, maze, int(horizons.max()), may_win=is_trace, greed=greed)
        length = jnp.minimum(length, jnp.sum(~trajectory.states.won) + 1)  # A trace ends with its win.
        active = jnp.arange(len(actions)) < length
        return Walk(
            maze=maze,
            actions=jnp.where(active, actions, 0),
            length=length,
            position=trajectory.states.position[length - 1],
            sentences=jnp.where(active & is_trace, sentence_for(actions, trajectory.events), ABSENT),
        )

    def _maze(self, key: jax.Array, set_index: jax.Array | int, split: Split | jax.Array) -> Maze:
        """Returns a maze of `sets[set_index]`."""
        is_ours = np.array([not isinstance(family, OwnFamily) for family in self.sets])

        def draw_ours() -> Maze:
            index = set_index if is_ours.all() else _index_among(is_ours, set_index)
            recipe = jax.tree.map(lambda column: jnp.asarray(column)[index], self._recipes)
            return generate(key, recipe, split)

        if is_ours.all():
            return draw_ours()

        def draw_stage() -> Maze:
            index = _index_among(np.array([family.is_stage for family in self.sets]), set_index)
            return draw_from_stages(self._stages, index, key, split)

        # Each generator is compiled once: one for all our families, one for all stages, and one for each other world.
        generators: dict[str, Callable[[], Maze]] = {}
        names = [STAGE_PREFIX if family.is_stage else family.source for family in self.sets]
        for name, family in zip(names, self.sets, strict=True):
            if family.is_stage:
                generators[name] = draw_stage
            elif isinstance(family, OwnFamily):
                generators[name] = partial(family.draw, key, split)
            else:
                generators[name] = draw_ours
        chosen = jnp.array([list(generators).index(name) for name in names])[set_index]
        canvas = max(family.rows for family in self.sets), max(family.columns for family in self.sets)
        return jax.lax.switch(chosen, [lambda draw=draw: pad_maze(draw(), canvas) for draw in generators.values()])

    # What `NumberedStream` needs, to make fixed sets and files

    def record(self, key: jax.Array, number: jax.Array, split: Split | jax.Array) -> Walk:
        return self.walk(key, number % len(self.sets), split)  # The families take turns.

    @property
    def chunk(self) -> int:
        bounds = [(family.rows, family.columns, family.horizon or 1) for family in self.sets]
        rows, columns, actions = np.max(bounds, 0).tolist()
        return min(_STAGE_CHUNK if self._stages else 1024, max(1, 2**17 // (rows * columns + actions)))

    def batches(self, seed: int, split: Split, *, few: bool = False) -> Iterator[Walk]:
        # The game's generator is too slow without the compiler's optimisations, however few the mazes.
        return super().batches(seed, split, few=few and not self._stages)

    def first(self, count: int, seed: int, split: Split) -> Walk:
        generate = partial(super().first, count, seed, split)
        # A user's files and code can change under the same name.
        if count > _KEPT_CHUNKS * self.chunk or any(isinstance(family, OwnFamily) for family in self.sets):
            return generate()
        return kept_set(repr((self, count, seed, int(split))), generate)

    def for_writing(self, record: Walk) -> tuple[Walk, jax.Array]:
        return record, draw_map(record.maze)

    def json_lines(self, batch: tuple[Walk, np.ndarray]) -> bytes:
        walks, maps = batch
        return record_lines(walks, format_for(self.task), maps)

    @property
    def version(self) -> int:
        """The generator's version for a set of shards. Only `per_step`, where rivers may be several, has had two."""
        if self.task == "per_step" and any(map(_may_have_several_rivers, self.sets)):
            return GENERATOR_VERSION + 1
        return GENERATOR_VERSION

    @property
    def _stages(self) -> list[StageFamily]:
        return [family for family in self.sets if isinstance(family, StageFamily)]


class WalkBatch(NamedTuple):
    """`bucket` is the index into the source's `shapes`, the same for every row."""

    walks: Walk
    bucket: jax.Array


class StreamSource:
    """Training batches of fresh walks. A step's walks all come from one bucket of the families."""

    def __init__(self, config: WorldConfig, families: tuple[Family, ...] = ()) -> None:
        families = families or open_families(config.sets("families"), Split.TRAIN)
        self._stream = Stream(families, config.task, config.data.policy)
        shapes = np.array([(family.rows, family.columns, family.horizon, 0) for family in families])
        buckets = bucket_shapes(shapes, config.data.length_groups)
        self.shapes = [bucket.shape for bucket in buckets]
        # For each bucket, this holds 1 for its families and 0 for the others.
        self._members = np.array([np.isin(np.arange(len(shapes)), bucket.members) for bucket in buckets], np.float32)
        self.shares = self._members.sum(1) / len(shapes)

    def constants(self) -> object:
        return ()

    def dataset(self, rows: range) -> None:
        return None

    def draw(self, inputs: BatchInputs) -> WalkBatch:
        bucket = jax.random.choice(inputs.step_key, len(self.shapes), p=self._members.sum(1))

        def walk(key: jax.Array) -> Walk:
            set_key, walk_key = jax.random.split(key)
            chosen = jax.random.choice(set_key, len(self._stream.sets), p=jnp.asarray(self._members)[bucket])
            return self._stream.walk(walk_key, chosen, Split.TRAIN)

        return WalkBatch(jax.vmap(walk)(inputs.row_keys), jnp.full(len(inputs.row_keys), bucket))


def _index_among(is_member: np.ndarray, index: jax.Array | int) -> jax.Array:
    """Returns the place that the entry at `index` has among the members alone."""
    return jnp.asarray(np.cumsum(is_member) - 1)[index]


def _somewhere_on_a_walk(key: jax.Array, maze: Maze) -> jax.Array:
    """Returns a cell of a random walk on which S hides nothing that the rest of the map leaves in doubt."""
    walk_key, pick_key = jax.random.split(key)
    cells = policies.walk(walk_key, maze, _WANDER - 1, may_win=False)[1].states.position
    cells = jnp.concatenate([maze.start[None], cells])
    in_doubt = _in_doubt_under_player(maze)[*cells.T]
    return cells[jnp.argmax(jnp.where(in_doubt, -1, jax.random.uniform(pick_key, in_doubt.shape)))]


def _in_doubt_under_player(maze: Maze) -> jax.Array:
    """Returns a mask of the cells [H, W] whose tile the rest of the map does not determine."""
    tiles = maze.tiles
    arrows = is_arrow(tiles)
    # Cells are numbered row by row. One without an arrow flows to itself.
    cells = jnp.arange(tiles.size).reshape(tiles.shape)
    offsets = jnp.asarray(MOVES @ np.array([tiles.shape[1], 1], np.int32))
    onward = cells + arrows * offsets[(tiles - Tile.RIVER) % 4]
    feeders = jnp.zeros(tiles.size, jnp.int32).at[onward].add(arrows.astype(jnp.int32)).reshape(tiles.shape)
    # Follow each river to its mouth. Every round doubles the distance that is covered.
    mouths = onward
    for _ in range(tiles.size.bit_length()):
        mouths = mouths.ravel()[mouths]

    # The last pit looks like no pit.
    last_pit = (tiles >= Tile.PIT) & (tiles == tiles.max())
    # An arrow looks like a mouth, unless it leaves a mouth without any other arrow into it.
    feeds_a_mouth_alone = ((tiles == Tile.MOUTH) & (feeders == 1)).ravel()[onward]
    # A mouth beside another river's source looks like an arrow to that source.
    sources = neighbours(arrows & (feeders == 0), False) & (maze.sides == Side.OPEN)
    beside_another_source = jnp.any(sources & (neighbours(mouths, 0) != cells[..., None]), -1)
    return last_pit | (arrows & ~feeds_a_mouth_alone) | ((tiles == Tile.MOUTH) & beside_another_source)


def _may_have_several_rivers(family: Family) -> bool:
    if isinstance(family, OwnFamily):
        return True
    return stack_recipes([family]).max_rivers > 1
