"""The `show` verb."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from maze_jax.analysis import pictures, video
from maze_jax.analysis.tables import share, table
from maze_jax.commands.flags import refuse_flags, warn_of_flags
from maze_jax.commands.output import new_file, show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import world_task
from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.data.batches import stack_records
from maze_jax.data.files import Table
from maze_jax.data.stream import Stream
from maze_jax.data.walks import take, walk_in
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.formats.alphamaze.records import PuzzleRecord
from maze_jax.formats.bare import parse_bare
from maze_jax.formats.map_parser import parse_maps
from maze_jax.formats.maps import parse_map, render_map
from maze_jax.formats.reader import Place, read_one
from maze_jax.formats.records import Record, parse_actions
from maze_jax.formats.sentences import ACTION_WORDS
from maze_jax.formats.storage import write_whole
from maze_jax.scoring.mismatches import parse_any_record
from maze_jax.tasks import StoredRun, load_run

_WIDEST_STRIP = 16


class _Subject(NamedTuple):
    maze: Maze
    actions: Sequence[int] = ()
    is_trace: bool = False


def run(arguments: argparse.Namespace) -> int:
    kinds = pictures.STILLS + pictures.ANIMATIONS
    file_format = arguments.out and pictures.picture_format("--out", arguments.out, kinds)
    out = arguments.out and new_file(arguments.out, arguments)
    refuse_flags(arguments, ("family", "horizon", "seed") if arguments.maze else ("record",), "this source of the maze")
    if arguments.actions:
        warn_of_flags(arguments, ("horizon",), "beside --actions")
    record = _read(arguments) if arguments.maze else None
    start_jax(arguments)
    stored = (
        load_run(arguments.workdir, arguments.checkpoint, trust_code=arguments.trust_code)
        if arguments.workdir
        else None
    )
    record = record or _generate(arguments, stored)
    maze, actions = record.maze, _actions(arguments.actions) if arguments.actions else record.actions
    most = pictures.MOST_FRAMES if file_format == "gif" else _WIDEST_STRIP if stored and out else MAX_ACTIONS
    if len(actions) > most:
        raise InputError(
            f"the walk has {len(actions):,} actions, but such a picture takes {most}; give fewer in --actions"
        )
    is_trace = stored.task.config.task == "text" if stored else record.is_trace
    cells = pictures.walk_cells(maze, actions, is_trace=is_trace)
    made = _film(stored, arguments, maze, actions) if stored else None

    words = [ACTION_WORDS[action] for action in actions]
    if out:
        titles = ["Start", *(f"Action {number}: {word}" for number, word in enumerate(words, 1))]
        write_whole(out, _picture(file_format, maze, cells, titles, made))
    result: dict[str, Any] = {"map": render_map(maze), "actions": words, "cells": cells.tolist()}
    header = ["Step", "Action", "Cell"]
    rows = [
        [str(step), word, str(tuple(cell))]
        for step, (word, cell) in enumerate(zip(["", *words], result["cells"], strict=True))
    ]
    if made and made.beliefs is not None:
        result["beliefs"], header = made.beliefs.tolist(), [*header, "Model's likeliest cell", "Probability"]
        for row, belief in zip(rows, made.beliefs, strict=True):
            row += [str(divmod(int(belief.argmax()), belief.shape[1])), share(belief.max())]
    show(arguments, result, f"{result['map']}\n\n{table(header, rows)}")
    return 0


def _read(arguments: argparse.Namespace) -> _Subject:
    def subject(found: Maze | Record | PuzzleRecord) -> _Subject | PuzzleRecord:
        if not isinstance(found, Record):
            return found if isinstance(found, PuzzleRecord) else _Subject(found)
        if not found.is_answered or arguments.actions:
            return _Subject(parse_map(found.map.text), found.actions, found.is_trace)
        parse_maps([found.map])  # So that a fault is named without a second place.
        maze = take(stack_records([Place("", arguments.record or 1)], [found]).maze, 0)
        return _Subject(maze, found.actions, found.is_trace)

    found = read_one(
        arguments.maze,
        lambda fields: subject(parse_any_record(fields)),
        lambda text: subject(parse_bare(text)),
        arguments.record or 1,
    )
    if isinstance(found, _Subject):
        return found
    if arguments.workdir:
        raise InputError("this is an AlphaMaze maze; `solve` shows what a run makes of it")
    return _Subject(pictures.puzzle_maze(found.puzzle), found.moves or ())


def _generate(arguments: argparse.Namespace, stored: StoredRun | None) -> _Subject:
    config = world_task(stored, arguments).config if stored else None
    family = Family.parse(arguments.family) if arguments.family else None
    own = max(config.sets("eval_families"), key=lambda own: own.horizon or 0) if config else Family(3, 4, "rivers", 8)
    horizon = arguments.horizon or (family or own).horizon or own.horizon
    stream = Stream(
        (Family.parse(f"{(family or own).name}-{horizon}step"),), "text" if config and config.is_text else "seq"
    )
    walk = jax.device_get(
        jax.jit(stream.numbered_walk, static_argnums=1)(np.uint32(arguments.seed or 0), Split.TEST, 0)
    )
    return _Subject(walk.maze, walk.actions[: walk.length].tolist())


def _actions(text: str) -> bytes:
    with about("--actions"):
        return parse_actions(text)


def _film(stored: StoredRun, arguments: argparse.Namespace, maze: Maze, actions: Sequence[int]) -> video.Film:
    predictor = world_task(stored, arguments).predictor
    if not actions:
        raise InputError("a model needs a walk: give --actions, such as up,left")
    walk = walk_in(maze, actions, is_trace=predictor.config.is_text)[0]
    walks = jax.tree.map(lambda x: np.asarray(x)[None], walk)
    predictor.check_table(Table(walks, lambda row: arguments.maze or "the generated maze", np.zeros(1)))
    return video.film(predictor, stored.weights.trainable, walks)


def _picture(file_format: str, maze: Any, cells: np.ndarray, titles: list[str], made: video.Film | None) -> bytes:
    if file_format == "gif":
        return pictures.animation(
            video.scenes(maze, cells, titles, made) if made else pictures.walk_scenes(maze, cells, titles)
        )
    return pictures.still(
        video.strip(maze, cells, titles, made) if made else pictures.walk_figure(maze, cells), file_format
    )
