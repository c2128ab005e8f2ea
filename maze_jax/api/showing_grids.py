"""A walk through a grid world from any source, alone or beside a model's prediction."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from maze_jax.config.families import is_whole
from maze_jax.config.grid_worlds import WorldName
from maze_jax.config.world import WalkOptions
from maze_jax.errors import InputError, about
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.boards import parse_boards
from maze_jax.grid_worlds.checking import true_walk
from maze_jax.grid_worlds.generation import horizon_of
from maze_jax.grid_worlds.loading import load_world
from maze_jax.grid_worlds.records import parse_record, to_actions, to_grid, to_rows
from maze_jax.grid_worlds.scene import GridScene
from maze_jax.grid_worlds.walks import Walk, first_test_state, make_walks, replay
from maze_jax.io.reader import Fields, Source, read_each
from maze_jax.io.storage import as_path
from maze_jax.training.stored import StoredRun
from maze_jax.trees import take

if TYPE_CHECKING:
    from maze_jax.final_map.task import FinalMapTask

T = TypeVar("T")


def grid_scene(
    source: Source | None,
    actions: Iterable[str | int] | None,
    run: StoredRun | None,
    record: int | None,
    options: WalkOptions,
) -> GridScene:
    """Returns what `show` shows of a grid world. Without a run, `options.family` names the world."""
    if run and run.task.config.task != "final_map":
        raise InputError("--family names a grid world, which only a run of the final_map task can predict")
    task = cast("FinalMapTask", run.task) if run else None
    name, *others = options.family or (task.splits.families(None)[:1] if task else ())
    if others:
        raise InputError("show takes one family")
    world = load_world(name)
    with about("--actions"):
        moves = None if actions is None else _parse_actions(actions, world)
    if source is not None:
        options.refuse(["horizon", "seed"], "a map that is given")
        walk = _given_walk(world, source, moves, record or 1)
    elif record:
        raise InputError("--record needs a file")
    else:
        walk = _drawn_walk(world, name, moves, options)
    scene = GridScene.of(world, walk)
    return _with_prediction(scene, task, run) if task and run else scene


def _parse_actions(actions: Iterable[str | int], world: GridWorld) -> list[int]:
    given = actions.replace(",", " ").split() if isinstance(actions, str) else actions
    numbered = dict(enumerate(world.actions))
    return to_actions([str(numbered.get(cast(int, x), x) if is_whole(x) else x) for x in given], world.actions)


def _drawn_walk(world: GridWorld, name: str, moves: list[int] | None, options: WalkOptions) -> Walk:
    seed = options.seed or 0
    if moves is None:
        horizon = horizon_of(name, options.horizon)
        min_events = WorldName.parse(name).min_events
        return take(make_walks(world, 1, horizon, seed=seed, min_events=min_events, frames=True), 0)
    options.refuse(["horizon"], "--actions")
    return replay(world, first_test_state(world, seed), np.array(moves, np.int32), frames=True)


def _given_walk(world: GridWorld, source: Source, moves: list[int] | None, number: int) -> Walk:
    def from_record(fields: Fields) -> tuple[np.ndarray, list[int]]:
        record = parse_record(fields)
        return to_grid(record.first, world.symbols), to_actions(record.actions, world.actions)

    def from_text(text: str) -> list[tuple[np.ndarray, list[int]]]:
        if "<ACT>" in text:
            return [from_record({"input": text})]
        return [(grid, []) for grid in parse_boards(text, world)]

    first, recorded = _pick(source, from_record, from_text, number)
    return true_walk(world, first, recorded if moves is None else moves, f"record {number}")


def _pick(source: Source, parse: Callable[[Fields], T], parse_text: Callable[[str], list[T]], number: int) -> T:
    """Returns one record of a file of records, or one board of a text of boards."""
    if isinstance(source, Mapping):
        found = [parse(source)]
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"a grid world shows a file, a text or a record, not a {type(source).__name__}")
    elif "\n" in str(source):
        found = parse_text(str(source))
    else:
        file = str(as_path("the file", source))
        with contextlib.closing(read_each(file, lambda fields: [parse(fields)], parse_text)) as entries:
            found = list(itertools.islice(itertools.chain.from_iterable(each for _, each in entries), number))
    if len(found) < number:
        raise InputError(f"there is no record {number:,}: the last is {len(found):,}")
    return found[number - 1]


def _with_prediction(scene: GridScene, task: "FinalMapTask", run: StoredRun) -> GridScene:
    """Returns the scene in the model's symbols, which may have another order than the world's, with its frames."""
    symbols = task.vocabulary.symbols
    with about("the model was trained on another world"):
        frames = np.stack([to_grid(to_rows(frame, scene.symbols), symbols) for frame in scene.frames])
        actions = np.array(to_actions(scene.actions, task.vocabulary.actions), np.int32)
    predicted = task.predicted_frames(run.weights, frames[0], actions)
    return scene.replace(symbols=symbols, frames=frames, predicted=np.concatenate([frames[:1], predicted]))
