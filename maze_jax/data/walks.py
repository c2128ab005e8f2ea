"""A walk with its answers: the compact form in which generated data and files meet."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.env.maze import MAX_PITS, MOVES, Maze, Side, Tile
from maze_jax.env.rules import Trajectory, initial_state, rollout
from maze_jax.env.splits import split_of
from maze_jax.formats import tokens
from maze_jax.formats.maps import characters_to_text, draw_map
from maze_jax.formats.records import position_text, sentence_text
from maze_jax.formats.sentences import ABSENT, sentence_for

_CELLS_PER_CALL = 1 << 20


class Walk(struct.PyTreeNode):
    """One walk or, with a leading axis on every array, many.

    Attributes:
        maze: where it takes place.
        actions: int8 [T], of which the first `length` count.
        position: int32 [2], the last cell. For the position tasks, a win ends on the cell beyond the exit.
        sentences: int16 [T], the number of each action's sentence, or ABSENT.
    """

    maze: Maze
    actions: jax.Array
    length: jax.Array
    position: jax.Array
    sentences: jax.Array


class Shape(NamedTuple):
    """Static bounds for a batch of walks. For positions, `sentence_bytes` is 1 if one may be off the board, else 0."""

    rows: int
    columns: int
    actions: int
    sentence_bytes: int = 0


def take(walks: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: array[index], walks)


def crop(walks: Walk, shape: Shape) -> Walk:
    """Cuts padding off. Every walk must fit the shape."""
    maze = walks.maze.replace(
        sides=walks.maze.sides[..., : shape.rows, : shape.columns, :],
        tiles=walks.maze.tiles[..., : shape.rows, : shape.columns],
    )
    return walks.replace(
        maze=maze,
        actions=walks.actions[..., : shape.actions],
        sentences=walks.sentences[..., : shape.actions],
    )


def in_chunks(function: Callable[[Walk], Any], walks: Walk) -> Any:
    """Applies a function of a batch in calls of one bounded shape. The results are NumPy arrays."""
    count, (rows, columns) = len(walks.length), walks.maze.canvas
    chunk = min(count, max(1, _CELLS_PER_CALL // (rows * columns + walks.actions.shape[1])))
    parts = [
        jax.device_get(function(take(walks, np.minimum(np.arange(begin, begin + chunk), count - 1))))
        for begin in range(0, count, chunk)
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)


def encode(
    walk: Walk, *, is_trace: bool, sentence_bytes: int = 0, has_map: Any = True, reveal_map: bool = False
) -> tokens.Example:
    """What a model gets of one walk. `reveal_map` keeps the map's picture where the text has no MAP block."""
    characters = draw_map(walk.maze)
    if is_trace:
        sentences = jnp.where(jnp.arange(len(walk.actions)) < walk.length, walk.sentences, ABSENT)
        answers = jnp.asarray(tokens.SENTENCE_TOKENS)[sentences]
        if not reveal_map:
            characters = jnp.where(has_map, characters, tokens.hide_map(characters, walk.maze.size))
    else:
        answers = tokens.position_tokens(walk.position, walk.maze.canvas, may_leave=sentence_bytes > 0)[None]
    return tokens.Example(
        characters=characters,
        size=walk.maze.size,
        start=walk.maze.start,
        has_map=jnp.asarray(has_map),
        actions=walk.actions.astype(jnp.int32),
        length=walk.length,
        answers=answers,
        position=walk.position,
        is_trace=is_trace,
        answer_bytes=sentence_bytes if is_trace and sentence_bytes else answers.size,
    )


def replay(walk: Walk, *, is_trace: bool, may_win: Any = False) -> tuple[Walk, Trajectory]:
    """The walk with the environment's own answers. For a position, the exit stays shut unless `may_win`."""
    state, maze = initial_state(walk.maze), walk.maze
    if not is_trace:
        is_removed = (maze.tiles == Tile.EXIT_KEY) & jnp.logical_not(may_win)
        maze = maze.replace(tiles=jnp.where(is_removed, 0, maze.tiles).astype(jnp.int8))
        state = state.replace(has_exit_key=state.has_exit_key & may_win)
    trajectory = rollout(maze, walk.actions, state)
    active = jnp.arange(len(walk.actions)) < walk.length
    position = trajectory.states.position[walk.length - 1]
    if not is_trace:
        way_out = jnp.argmax(jnp.asarray(maze.sides)[*position] == Side.EXIT)
        position += trajectory.states.won[walk.length - 1] * jnp.asarray(MOVES)[way_out]
    sentences = jnp.where(active & is_trace, sentence_for(walk.actions, trajectory.events), ABSENT)
    return walk.replace(position=position, sentences=sentences), trajectory


def ends_outside(walks: Walk) -> Any:
    """Marks the walks whose position says that they won."""
    return ((walks.position < 0) | (walks.position >= walks.maze.size)).any(-1)


def blank_walks(shape: Shape, count: int) -> Any:
    """Rows of nothing but padding, as NumPy arrays."""

    def zeros(dtype: type, *axes: int) -> Any:
        return np.zeros((count, *axes), dtype)

    board = shape.rows, shape.columns
    maze = Maze(
        sides=zeros(np.int8, *board, 4),
        tiles=zeros(np.int8, *board),
        size=zeros(np.int32, 2),
        start=zeros(np.int32, 2),
        pits=zeros(np.int16, MAX_PITS, 2),
    )
    sentences: Any = np.full((count, shape.actions), ABSENT, np.int16)
    return Walk(maze, zeros(np.int8, shape.actions), zeros(np.int32), zeros(np.int32, 2), sentences)


def walk_in(maze: Maze, actions: Sequence[int], *, is_trace: bool) -> tuple[Walk, Trajectory]:
    """As `answered`, for a maze and its actions."""
    moves = np.array(list(actions), np.int8)
    fields: list[Any] = [moves, np.int32(len(moves)), maze.start, np.full(len(moves), ABSENT, np.int16)]
    return answered(Walk(maze, *fields), is_trace=is_trace)


def answered(walk: Walk, *, is_trace: bool) -> tuple[Walk, Trajectory]:
    """As `replay`, on the host, with an exit that opens."""
    return jax.device_get(_replay(walk, is_trace=is_trace, may_win=True))


_replay = jax.jit(replay, static_argnames="is_trace")


def concatenate(parts: list[Walk]) -> Walk:
    """Joins NumPy walks, padding to the largest. It empties the list as it goes, so as not to hold them twice."""
    bounds = np.max([(*part.maze.canvas, part.actions.shape[1]) for part in parts], 0).tolist()
    whole = blank_walks(Shape(*bounds), end := sum(len(part.length) for part in parts))
    while parts:
        part = parts.pop()
        rows = slice(end - len(part.length), end)
        for into, array in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            into[rows, *map(slice, array.shape[1:])] = array
        end = rows.start
    return whole


def layout_splits(walks: Walk) -> np.ndarray:
    """The `Split` that each walk's layout belongs to."""
    return in_chunks(_splits_of, walks)


_splits_of = jax.jit(jax.vmap(lambda walk: split_of(walk.maze)))
draw_maps = jax.jit(jax.vmap(draw_map))


def map_texts(walks: Walk) -> list[str]:
    characters = np.asarray(draw_maps(walks.maze))
    return list(map(characters_to_text, characters, np.asarray(walks.maze.size).tolist()))


def true_answers(walks: Walk, *, is_trace: bool) -> list[list[str]]:
    if not is_trace:
        return [[position_text(position)] for position in walks.position.tolist()]
    rows = zip(walks.sentences.tolist(), walks.length.tolist(), strict=True)
    return [list(map(sentence_text, sentences[:length])) for sentences, length in rows]
