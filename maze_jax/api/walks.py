"""Walks with their answers: as a model sees them, and as a file holds them."""

import functools
from collections.abc import Iterable

import jax

from maze_jax.config.families import Family, is_whole
from maze_jax.config.fields import MAX_ROWS
from maze_jax.env.arguments import check_key, check_maze, in_32_bits
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.models.tokens import Example
from maze_jax.text.sentences import as_action_bytes
from maze_jax.world.answers import format_for
from maze_jax.world.data.jsonl import record_fields
from maze_jax.world.data.own_worlds import open_families
from maze_jax.world.data.stream import Stream


@in_32_bits
def draw_batch(
    key: jax.Array, family: str, size: int, *, task: str = "seq", horizon: int | None = None, split: str = "train"
) -> Example:
    """Returns random walks as a model sees them, with their answers. It works under `jit`.

    Args:
        key: a JAX random key.
        family: the family of the mazes, such as `3x4-rivers`.
        size: the number of walks, which is the first axis of every array.
        task: `seq`, `per_step` or `text`.
        horizon: the number of actions in a walk. The default is 8 for `seq`, and at most 50 for `text`.
        split: `train`, `valid` or `test`.
    """
    check_key(key)
    if not is_whole(size) or not 1 <= size <= MAX_ROWS:
        raise InputError(f"size is {size!r}, but must be a whole number, at least 1 and at most {MAX_ROWS:,}")
    stream = Stream(open_families([Family.parse(family).for_task(task, horizon)], Split.named(split)), task)
    return _draw(stream, jax.random.split(key, size), Split.named(split))


@in_32_bits
def make_record(maze: Maze, actions: Iterable[str | int], task: str = "seq") -> dict[str, str]:
    """Returns a walk with the environment's answers, as a line of a file holds it.

    Args:
        maze: one maze.
        actions: words such as `up`, or `Action`s.
        task: `seq` for the last position, or `text` for a trace, which ends at a win.
    """
    if task not in ("seq", "text"):
        raise InputError(f"the task is {task!r}, but must be seq or text")
    check_maze(maze)
    answers = format_for(task)
    walks = answers.walk_in(maze, as_action_bytes(actions))
    if answers.is_trace:  # The actions after a win have no sentence, and are dropped.
        walks = walks.replace(length=answers.asked(walks).sum(1))
    return record_fields(walks, answers)[0]


@functools.partial(jax.jit, static_argnums=0)
def _draw(stream: Stream, keys: jax.Array, split: jax.Array) -> Example:
    return jax.vmap(lambda key: format_for(stream.task).encode(stream.walk(key, 0, split)))(keys)
