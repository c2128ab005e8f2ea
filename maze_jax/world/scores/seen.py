"""Which layouts a run trained on. The run keeps this record, so that a later score needs no training file."""

from collections.abc import Iterable, Mapping

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from maze_jax.config.families import Family
from maze_jax.env.cells import MAX_PITS, Side, Tile, is_arrow
from maze_jax.env.maze import Maze
from maze_jax.env.recipe import recipe_for
from maze_jax.env.splits import Split, split_by_interior, split_of
from maze_jax.env.stages.config import StageConfig
from maze_jax.errors import InputError
from maze_jax.scoring.overlap import layout_labels
from maze_jax.world.data.own_worlds import SampledFamily, StageFamily
from maze_jax.world.data.walks import Walk, in_chunks, walk_layouts

_FILE = "trained_layouts.json"
_LABEL = np.dtype("<u8")


class Contents(msgspec.Struct, frozen=True):
    """What the layouts of a family may hold. A pair is a range, with both ends included."""

    walls: tuple[int, int]
    rivers: tuple[int, int]
    arrows_per_river: tuple[int, int]
    pits: tuple[int, int]

    @classmethod
    def of(cls, family: Family) -> "Contents":
        recipe = recipe_for(family.name)
        min_rivers, max_rivers = recipe.rivers.tolist()
        return cls(
            walls=(int(recipe.walls.min()), int(recipe.walls.max())),
            rivers=(min(min_rivers, 1), max_rivers),  # A later river may find no room.
            arrows_per_river=tuple(recipe.arrows.tolist()),
            pits=tuple(recipe.pits.tolist()),
        )

    @classmethod
    def of_stage(cls, stage: StageConfig) -> "Contents":
        """Returns the bounds of any layout with the stage's mechanics."""
        cells = stage.board.n * stage.board.m
        return cls(
            walls=(0, 2 * cells),
            rivers=(0, cells if stage.systems.rivers.enabled else 0),
            arrows_per_river=(0, cells),
            pits=(0, MAX_PITS if stage.systems.pits_cfg.enabled else 0),
        )

    def contains(self, mazes: Maze) -> np.ndarray:
        walls = np.sum(mazes.sides == Side.WALL, (1, 2, 3)) // 2
        rivers = np.sum(mazes.tiles == Tile.MOUTH, (1, 2))
        arrows = np.sum(is_arrow(mazes.tiles), (1, 2))
        pits = np.sum(mazes.tiles >= Tile.PIT, (1, 2))
        min_arrows, max_arrows = self.arrows_per_river
        return (
            np.any(mazes.sides == Side.EXIT, (1, 2, 3))
            & _between(walls, *self.walls)
            & _between(rivers, *self.rivers)
            & _between(arrows, rivers * min_arrows, rivers * max_arrows)
            & _between(pits, *self.pits)
        )


class Board(msgspec.Struct, frozen=True):
    """The layouts of one size that a stream may draw. A user's generator may give any `contents`."""

    size: tuple[int, int]
    contents: Contents | None = None

    def contains(self, mazes: Maze) -> np.ndarray:
        has_size = np.all(mazes.size == self.size, 1)
        return has_size & self.contents.contains(mazes) if self.contents else has_size


class TrainedLayouts(msgspec.Struct, frozen=True):
    """The layouts with these `labels`, and every layout of the training split on these `boards`."""

    labels: bytes = b""
    boards: tuple[Board, ...] = ()

    @classmethod
    def of_walks(cls, walks: Walk) -> "TrainedLayouts":
        """Returns the layouts of a fixed training set."""
        return cls(_packed(walk_layouts(walks)))

    @classmethod
    def of_stream(cls, families: Iterable[Family]) -> "TrainedLayouts":
        """Returns the layouts that a stream of these families may draw."""
        trained = cls()
        for family in families:
            if isinstance(family, StageFamily):
                boards = [Board((stage.board.n, stage.board.m), Contents.of_stage(stage)) for stage in family.configs]
                trained |= cls(boards=tuple(boards))
            elif not isinstance(family, SampledFamily):
                trained |= cls(boards=(Board((family.rows, family.columns), Contents.of(family)),))
            elif family.is_pool:
                trained |= cls(_packed(layout_labels(family.sample)[family.splits_N == Split.TRAIN]))
            else:
                sizes = np.unique(family.sample.size, axis=0).tolist()
                trained |= cls(boards=tuple(Board(tuple(size)) for size in sizes))
        return trained

    @classmethod
    def among(cls, assets: Mapping[str, bytes]) -> "TrainedLayouts | None":
        """Reads the record from a run's files, if they have one."""
        if _FILE not in assets:
            return None
        try:
            trained = msgspec.json.decode(assets[_FILE], type=cls)
            np.frombuffer(trained.labels, _LABEL)
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"the run's {_FILE} is damaged: {error}") from None
        return trained

    def as_asset(self) -> dict[str, bytes]:
        return {_FILE: msgspec.json.encode(self)}

    def __or__(self, other: "TrainedLayouts") -> "TrainedLayouts":
        labels = np.frombuffer(self.labels + other.labels, _LABEL)
        return TrainedLayouts(_packed(labels), tuple(dict.fromkeys(self.boards + other.boards)))

    def contains(self, walks: Walk, *, held_out: bool = False) -> np.ndarray:
        """Returns a mask of the walks on these layouts. `held_out` promises that none is of the training split."""
        seen = np.isin(walk_layouts(walks), np.frombuffer(self.labels, _LABEL))
        if held_out or not self.boards:
            return seen
        may_be_drawn = np.any([board.contains(walks.maze) for board in self.boards], 0)
        if may_be_drawn.any():
            seen |= may_be_drawn & (in_chunks(_stream_splits, walks) == Split.TRAIN)
        return seen


@jax.jit
@jax.vmap
def _stream_splits(walk: Walk) -> jax.Array:
    """A user's generator may draw mazes without an exit, which are split by their interior."""
    return jnp.where(jnp.any(walk.maze.sides == Side.EXIT), split_of(walk.maze), split_by_interior(walk.maze))


def _packed(labels: np.ndarray) -> bytes:
    return np.unique(labels).astype(_LABEL).tobytes()


def _between(values: np.ndarray, low: np.ndarray | int, high: np.ndarray | int) -> np.ndarray:
    return (low <= values) & (values <= high)
