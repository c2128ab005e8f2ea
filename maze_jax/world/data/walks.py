"""A walk with its answers: the compact form in which generated data and files meet."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.env.cells import MAX_PITS
from maze_jax.env.maze import Maze
from maze_jax.env.splits import SPLIT_OF_BUCKET, split_of
from maze_jax.scoring.overlap import Fingerprint, fingerprint, grid_labels, layout_labels, text_fingerprint
from maze_jax.text.map_text import SPACE
from maze_jax.text.maps import characters_to_text, draw_map
from maze_jax.text.sentences import ABSENT
from maze_jax.trees import Array, join_rows, take

T = TypeVar("T")
NO_POSITION = (-1, -1)  # The position of a record without a target. No win ends there.
_CELLS_PER_CALL = 1 << 20
_OBJECTS = "SKTE"
_WITHOUT_OBJECTS = str.maketrans(dict.fromkeys(_OBJECTS, " "))


class Walk(struct.PyTreeNode):
    """One walk or, with a leading axis on every array, many.

    Attributes:
        maze: where it takes place.
        actions: int8 [T], of which the first `length` count.
        position: int32 [2], the last cell. For the position tasks, a win ends on the cell beyond the exit.
        sentences: int16 [T], the number of each action's sentence, or ABSENT.
        drawn: uint8 [2H+1, 4W+1], only for another simulator's walk: its map, with zeros beyond the board. Its
            `maze` then has a size and a start, and nothing else.
    """

    maze: Maze
    actions: jax.Array
    length: jax.Array
    position: jax.Array
    sentences: jax.Array
    drawn: jax.Array | None = None

    def characters(self) -> jax.Array:
        """Returns the map of one walk, with spaces beyond the board."""
        return draw_map(self.maze) if self.drawn is None else jnp.maximum(self.drawn, SPACE)

    @property
    def active(self) -> Array:
        """A mask of the actions that are not padding."""
        return self.length[..., None] > np.arange(self.actions.shape[-1])


class Shape(NamedTuple):
    """Static bounds for a batch of walks. `answer_budget` is as `AnswerFormat.budgets` gives it."""

    rows: int
    columns: int
    actions: int
    answer_budget: int = 0


def crop(walks: Walk, shape: Shape) -> Walk:
    """Returns the walks without the padding beyond `shape`, which every walk must fit."""
    maze = walks.maze.replace(
        sides=walks.maze.sides[..., : shape.rows, : shape.columns, :],
        tiles=walks.maze.tiles[..., : shape.rows, : shape.columns],
    )
    return walks.replace(
        maze=maze,
        actions=walks.actions[..., : shape.actions],
        sentences=walks.sentences[..., : shape.actions],
        drawn=None if walks.drawn is None else walks.drawn[..., : 2 * shape.rows + 1, : 4 * shape.columns + 1],
    )


def in_chunks(function: Callable[[Walk], T], walks: Walk) -> T:
    """Applies a function of a batch in calls of one bounded shape. The results are NumPy arrays."""
    count = len(walks.length)
    rows, columns = walks.maze.canvas
    chunk = min(count, max(1, _CELLS_PER_CALL // (rows * columns + walks.actions.shape[1])))
    # The last row fills the last chunk, so that one compiled program serves every call.
    parts = [
        jax.device_get(function(take(walks, np.minimum(np.arange(begin, begin + chunk), count - 1))))
        for begin in range(0, count, chunk)
    ]
    return join_rows(parts, count)


def ends_outside(walks: Walk) -> Array:
    """Returns a mask of the walks whose position says that they won."""
    return ((walks.position < 0) | (walks.position >= walks.maze.size)).any(-1)


def blank_walks(shape: Shape, count: int, *, with_drawing: bool = False) -> Walk:
    """Returns rows of nothing but padding, as NumPy arrays."""

    def zeros(dtype: type, *axes: int) -> Tree:
        return np.zeros((count, *axes), dtype)

    board = shape.rows, shape.columns
    maze = Maze(
        sides=zeros(np.int8, *board, 4),
        tiles=zeros(np.int8, *board),
        size=zeros(np.int32, 2),
        start=zeros(np.int32, 2),
        pits=zeros(np.int16, MAX_PITS, 2),
    )
    return Walk(
        maze,
        zeros(np.int8, shape.actions),
        zeros(np.int32),
        zeros(np.int32, 2),
        zeros(np.int16, shape.actions) + ABSENT,
        zeros(np.uint8, 2 * shape.rows + 1, 4 * shape.columns + 1) if with_drawing else None,
    )


def concatenate(parts: list[Walk]) -> Walk:
    """Joins NumPy walks, padding to the largest. It empties the list as it goes, so as not to hold them twice."""
    bounds = np.max([(*part.maze.canvas, part.actions.shape[1]) for part in parts], 0).tolist()
    end = sum(len(part.length) for part in parts)
    whole = blank_walks(Shape(*bounds), end, with_drawing=parts[0].drawn is not None)
    while parts:
        part = parts.pop()
        rows = slice(end - len(part.length), end)
        for into, array in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            into[rows, *map(slice, array.shape[1:])] = array
        end = rows.start
    return whole


def walk_layouts(walks: Walk) -> np.ndarray:
    """Returns a label for each walk, which is equal where the layouts are."""
    if walks.drawn is None:
        return layout_labels(walks.maze)
    drawn = np.asarray(walks.drawn)
    return grid_labels(np.where(np.isin(drawn, list(_OBJECTS.encode())), np.uint8(SPACE), drawn))


def first_on_each_map(walks: Walk) -> np.ndarray:
    """Returns the rows, in order, whose map no earlier row has."""
    firsts: dict[bytes, int] = {}
    for row, each in enumerate(walk_fingerprints(walks)):
        firsts.setdefault(each.map, row)
    return np.array(list(firsts.values()))


def layout_splits(walks: Walk) -> np.ndarray:
    """Returns the `Split` that each walk's layout belongs to."""
    if walks.drawn is None:
        return in_chunks(_splits_of, walks)
    # Another simulator's maze is known only as text, so a hash of that text decides.
    return SPLIT_OF_BUCKET[[int.from_bytes(each.layout) % len(SPLIT_OF_BUCKET) for each in walk_fingerprints(walks)]]


_splits_of = jax.jit(jax.vmap(lambda walk: split_of(walk.maze)))
draw_maps = jax.jit(jax.vmap(draw_map))


def map_texts(walks: Walk) -> list[str]:
    """Returns each walk's map as text."""
    characters = np.asarray(draw_maps(walks.maze) if walks.drawn is None else walks.drawn)
    return list(map(characters_to_text, characters, np.asarray(walks.maze.size).tolist()))


def walk_fingerprints(walks: Walk) -> Iterator[Fingerprint]:
    """Yields hashes of each walk's layout, map and whole input, by which overlap between sets is counted."""
    if walks.drawn is not None:
        for text, actions, length in zip(map_texts(walks), walks.actions, walks.length, strict=True):
            yield text_fingerprint(text.translate(_WITHOUT_OBJECTS), text, actions[:length])
        return
    columns = walks.maze.sides, walks.maze.tiles, walks.maze.size, walks.maze.start, walks.actions, walks.length
    for sides, tiles, (height, width), start, actions, length in zip(*map(np.asarray, columns), strict=True):
        yield fingerprint(sides[:height, :width], tiles[:height, :width], start, actions[:length])
