"""What `import maze_jax` offers beyond the environment. docs/library.md shows it."""

import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

import jax
import numpy as np

from maze_jax import tasks
from maze_jax.config.families import Family, is_whole
from maze_jax.config.fields import MOST_ROWS
from maze_jax.data.lines import record_fields
from maze_jax.data.stream import Stream
from maze_jax.data.walks import encode, walk_in
from maze_jax.env import Action, Maze, Split, generate, recipe_for
from maze_jax.env.arguments import check_key, check_maze, in_32_bits
from maze_jax.errors import InputError
from maze_jax.formats.reader import Place
from maze_jax.formats.records import parse_actions
from maze_jax.formats.sentences import ABSENT
from maze_jax.formats.tokens import Example


@in_32_bits
def generate_maze(key: jax.Array, family: str, split: str = "train") -> Maze:
    """A random maze of a family such as `3x4-rivers`. It works under `jit` and `vmap`."""
    check_key(key)
    return _generate(key, recipe_for(family), Split.named(split))


@in_32_bits
def draw_batch(
    key: jax.Array, family: str, size: int, *, task: str = "seq", horizon: int | None = None, split: str = "train"
) -> Example:
    """Random walks as a model sees them, with their answers. Every array has `size` rows. It works under `jit`."""
    check_key(key)
    if not is_whole(size) or not 1 <= size <= MOST_ROWS:
        raise InputError(f"size is {size!r}, but must be a whole number, at least 1 and at most {MOST_ROWS:,}")
    stream = Stream((Family.parse(family).for_task(task, horizon),), task)
    return _draw(stream, jax.random.split(key, size), Split.named(split))


@in_32_bits
def make_record(maze: Maze, actions: Iterable[str | int], task: str = "seq") -> dict[str, str]:
    """A walk with the environment's answers, as a line of a file holds it. A trace ends at a win."""
    if task not in ("seq", "text"):
        raise InputError(f"the task is {task!r}, but must be seq or text")
    check_maze(maze)
    if not np.iterable(actions) or isinstance(actions, bytes | Mapping | Set):
        raise InputError(f"the actions must be a sequence, not a value of type {type(actions).__name__}")
    words = actions if isinstance(actions, str) else list(map(_word, actions))
    walk = walk_in(maze, parse_actions(words), is_trace=task == "text")[0]
    if task == "text":
        walk = walk.replace(length=np.sum(walk.sentences != ABSENT))
    return record_fields(jax.tree.map(lambda array: np.asarray(array)[None], walk), is_trace=task == "text")[0]


class Run:
    """A stored run, from `load_run`."""

    def __init__(self, stored: tasks.StoredRun) -> None:
        self._stored = stored

    @property
    def config(self) -> dict[str, Any]:
        return dataclasses.asdict(self._stored.task.config)

    @property
    def step(self) -> int:
        """The step that the weights are from."""
        return self._stored.step

    @in_32_bits
    def predict(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        """Decodes the whole answer to each record, as the `predict` verb does. Targets may be absent."""
        if isinstance(records, Mapping | str) or not np.iterable(records):
            raise InputError("predict takes a list of records; for one, write [record]")
        found = [(Place("", number), fields) for number, fields in enumerate(records, 1)]
        return [line["prediction"] for line in self._stored.task.predict(self._stored.weights, found)] if found else []


@in_32_bits
def load_run(workdir: str | os.PathLike[str], checkpoint: str | None = None, *, trust_code: bool = False) -> Run:
    """`checkpoint` is `best`, `last` or `first`. The default is what the run's config selects.

    A model whose code lies inside the run folder needs `trust_code`.
    """
    if not isinstance(workdir, str | os.PathLike):
        raise InputError(f"the run's folder must be a path, not a value of type {type(workdir).__name__}")
    return Run(tasks.load_run(os.fspath(workdir), checkpoint, trust_code=trust_code))


def _word(action: str | int) -> str:
    if isinstance(action, str | bool):
        return str(action)
    try:
        return Action(operator.index(action)).name
    except (TypeError, ValueError):
        return str(action)  # For the parser to refuse.


_generate = jax.jit(generate)


@functools.partial(jax.jit, static_argnums=0)
def _draw(stream: Stream, keys: jax.Array, split: jax.Array) -> Example:
    return jax.vmap(lambda key: encode(stream.walk(key, 0, split), is_trace=stream.task == "text"))(keys)
