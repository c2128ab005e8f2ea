"""A maze and a walk from any source, alone or beside a model's memory."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING

import jax
import numpy as np
from absl import logging

from maze_jax.api.products import is_puzzle, lm_memory_task, refuse_final_map, world_model
from maze_jax.api.run import Run
from maze_jax.config.families import is_whole
from maze_jax.config.fields import convert
from maze_jax.config.grid_worlds import names_grid_world
from maze_jax.config.players import PlayerConfig
from maze_jax.config.world import WalkOptions
from maze_jax.env.arguments import check_listed, check_maze, check_type, in_32_bits
from maze_jax.env.cells import ALL_ACTIONS, LOOK
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError, about
from maze_jax.io.reader import Fields, Source, read_one
from maze_jax.reporting.scene import Scene
from maze_jax.text.bundles import is_bundle, parse_bundle
from maze_jax.text.map_text import HAS_MAP
from maze_jax.text.maps import parse_map
from maze_jax.text.sentences import as_action_bytes
from maze_jax.training.stored import StoredRun

if TYPE_CHECKING:
    from maze_jax.game.players import Player
    from maze_jax.grid_worlds.scene import GridScene

_SOKOBAN_ROW = re.compile(r"^ *+#[ #.$*]*+@[ #.$*]*+$", re.MULTILINE)
_FIRST_TOKEN = re.compile(r"<[\s|]*+0\s*+-\s*+0|<ADJLIST_START>")


@in_32_bits
def show(
    maze: Maze | Source | None = None,
    actions: Iterable[str | int] | None = None,
    *,
    run: Run | None = None,
    player: "Player | str | os.PathLike[str] | None" = None,
    record: int | None = None,
    family: str | None = None,
    horizon: int | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> "Scene | GridScene":
    """Returns a walk as a scene, which prints as a table and displays in a notebook as a picture.

    The scene's `picture("gif")` animates it.

    Args:
        maze: a `Maze`, a record, a maze's text, or a file of records, a map or a bundle. The default is a test maze.
        actions: a walk to take instead of the record's, such as `"up,left"` or, in a maze with gear, `"look_up"`.
        run: a model whose frames and belief after each action are shown too. A player's run plays the maze.
        player: a player to play the maze, as `load_player` names it. The explorer's believed map is shown too.
        record: the number of the file's record to show, counted from 1.
        family: the family of the test maze, such as `6x8-rivers`; or the grid world that `maze` belongs to.
        horizon: the number of actions of the walk in the test maze.
        seed: the seed that picks the test maze.
        trust_code: whether a player's run that you did not train may import its own code.
    """
    options = WalkOptions.of(family=family, horizon=horizon, seed=seed)
    record = convert("record", int | None, record, 1)
    if run is not None:
        check_type("run", run, Run)
    stored = run._stored if run else None
    if any(map(names_grid_world, options.family or ())) or (stored and stored.task.config.task == "final_map"):
        from maze_jax.api.showing_grids import grid_scene

        if player is not None or isinstance(maze, Maze):
            raise InputError("a grid world takes neither --player nor a Maze")
        return grid_scene(maze, actions, stored, record, options)

    if maze is not None:
        options.refuse(options.generating, "this source of the maze")
    elif record:
        raise InputError("--record does not apply to this source of the maze")
    if actions is not None and horizon:
        logging.warning("--horizon has no effect beside --actions.")
    with about("--actions"):
        moves = None if actions is None else _parse_actions(actions)
    if stored and player is not None:
        raise InputError("--player does not apply to --workdir: give one of them")

    if player is not None or (stored and isinstance(stored.task.config, PlayerConfig)):
        from maze_jax.api.showing_games import game_scene

        options.refuse(["horizon"], "a player, whose game lasts until it ends")
        given = None if maze is None else _given_walk(maze, moves, record, has_run=True)[0]
        return game_scene(stored or player, given, moves, options, trust_code=trust_code)
    return _walk_scene(maze, moves, record, options, stored)


def _walk_scene(
    source: Maze | Source | None, moves: bytes | None, record: int | None, options: WalkOptions, run: StoredRun | None
) -> Scene:
    """Returns the scene of a walk in a maze and, with a run, its world model's memory along the way."""
    task, parameters = world_model(run, "show") if run else (None, {})
    if task:
        task.simulator.require_rules("show")
    if source is None:
        from maze_jax.world.analysis.showing import generated_walk

        maze, recorded_moves = generated_walk(task, options)
    else:
        maze, recorded_moves = _given_walk(source, moves, record, has_run=bool(run))
    check_listed(maze, moves or ())
    scene = Scene.of(maze, moves or recorded_moves)
    if not (run and task):
        return scene

    from maze_jax.world.analysis.showing import with_memory

    scene = with_memory(scene, task.predictor, parameters)
    language_model = lm_memory_task(run.task)
    if language_model:  # Its belief is what the language model answers, and not its memory's own.
        scene = scene.replace(beliefs=language_model.answers_along(run.weights, scene))
    return scene


def _given_walk(
    maze: Maze | Source, moves: bytes | None, record: int | None, *, has_run: bool
) -> tuple[Maze, Sequence[int]]:
    if isinstance(maze, Maze):
        check_maze(maze)
        return jax.device_get(maze), ()
    return read_one(
        maze, lambda x: _from_record(x, has_run, moves), lambda x: _from_text(x, has_run, moves), record or 1
    )


def _parse_actions(actions: Iterable[str | int]) -> bytes:
    """Returns indices into `ALL_ACTIONS`. What is no look and no bomb is read, or refused, as a record's action is."""
    if isinstance(actions, str):
        actions = actions.replace(",", " ").split()
    if not np.iterable(actions) or isinstance(actions, bytes | Mapping | Set):
        return as_action_bytes(actions)
    given = list(actions)
    gear = [_gear_action(action) for action in given]
    moves = as_action_bytes([0 if number else action for action, number in zip(given, gear, strict=True)])
    return bytes(number or move for number, move in zip(gear, moves, strict=True))


def _gear_action(action: str | int) -> int | None:
    if isinstance(action, str):
        return ALL_ACTIONS.index(action.lower()) if action.lower() in ALL_ACTIONS[LOOK:] else None
    return int(action) if is_whole(action) and LOOK <= action < len(ALL_ACTIONS) else None


def _from_record(fields: Fields, has_run: bool, moves: bytes | None) -> tuple[Maze, Sequence[int]]:
    refuse_final_map(fields)
    if is_bundle(fields):
        return parse_bundle(fields), ()
    if is_puzzle(fields):
        return _from_puzzle(fields, has_run)
    from maze_jax.world.analysis.showing import recorded_walk

    return recorded_walk(fields, keeps_walk=not moves)


def _from_text(text: str, has_run: bool, moves: bytes | None) -> tuple[Maze, Sequence[int]]:
    if _SOKOBAN_ROW.search(text):
        raise InputError("this looks like Sokoban: add --family=sokoban")
    if _FIRST_TOKEN.search(text) or not ("<ACT>" in text or HAS_MAP.search(text)):
        return _from_puzzle(text, has_run)
    if "<ACT>" in text:
        return _from_record({"trace" if "<START>" in text else "input": text}, has_run, moves)
    return parse_map(text), ()


def _from_puzzle(given: Fields | str, has_run: bool) -> tuple[Maze, Sequence[int]]:
    from maze_jax.alphamaze.puzzles import as_maze
    from maze_jax.alphamaze.text.bare import parse_bare_puzzle
    from maze_jax.alphamaze.text.records import parse_puzzle_record

    record = parse_bare_puzzle(given) if isinstance(given, str) else parse_puzzle_record(given)
    if has_run:
        raise InputError("this is an AlphaMaze maze; `solve` shows what a run makes of it")
    return as_maze(record.puzzle), record.moves or ()
