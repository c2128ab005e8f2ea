"""The mazes that a server offers: those under one folder, or fresh ones of the game's stages."""

import os
import random
from pathlib import Path
from typing import NamedTuple, NoReturn

from maze_jax.aliases import Json
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split
from maze_jax.env.stages import STAGES, StageSettings, bundle_settings, stage_mazes, stages_named
from maze_jax.errors import InputError, about
from maze_jax.io.reader import Fields, read_one
from maze_jax.text.bundles import FORMAT, is_bundle, parse_bundle
from maze_jax.trees import take

_BASE_CONFIG = "base.cfg"


class ServedMaze(NamedTuple):
    """With `debug` the player is shown the true map, and with `hide_info` it is not told of rivers and pits."""

    maze: Maze
    debug: bool = False
    hide_info: bool = False


class Catalog:
    """Finds the maze for a request's path. Without a folder, a path names a stage or a folder of stages."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._root = None
        if folder is not None:
            self._root = Path(os.path.realpath(Path(folder).expanduser()))
            if not folder or not self._root.is_dir():
                raise InputError(f"{os.fspath(folder)!r} is not a folder")

    def open(self, path: str, seed: int | None = None) -> ServedMaze:
        """Returns the maze that a request names, or raises `InputError`."""
        parts = [part for part in path.strip().replace("\\", "/").split("/") if part]
        if not parts or ".." in parts:
            raise InputError("it is empty, or leads upward")
        if self._root is None:
            stages = stages_named("/".join(parts).removeprefix("stage:"))
            return ServedMaze(_generate(STAGES[random.Random(seed).choice(stages)], seed))
        try:
            return self._open_place(self._root.joinpath(*parts), seed)
        except (OSError, ValueError) as error:  # Such as a name that is too long, or that holds a null.
            raise InputError(str(error)) from None

    def _open_place(self, place: Path, seed: int | None) -> ServedMaze:
        if not self._is_inside(place):
            raise InputError("a link leads out of the folder")
        if not place.is_dir():
            if not self._is_offered(place):
                raise InputError("it is no .json or .cfg file, and no folder")
            return _from_settings(place, seed) if place.suffix == ".cfg" else _from_bundle(place)

        bundles = sorted(file for file in place.glob("*.json") if self._is_offered(file))
        if bundles and seed is None:
            return _from_bundle(random.choice(bundles))
        if self._is_offered(place / _BASE_CONFIG):
            return _from_settings(place / _BASE_CONFIG, seed)
        if not bundles:
            raise InputError(f"the folder has no .json file and no {_BASE_CONFIG}")
        return _from_settings(bundles[0], seed)

    def _is_inside(self, place: Path) -> bool:
        return self._root is not None and Path(os.path.realpath(place)).is_relative_to(self._root)

    def _is_offered(self, file: Path) -> bool:
        is_hidden = file.name.startswith(".")  # Such as the ._0001.json that macOS leaves beside a file.
        return file.suffix in (".json", ".cfg") and not is_hidden and self._is_inside(file) and file.is_file()


def _from_bundle(file: Path) -> ServedMaze:
    bundle = _read(file)
    with about(file):
        if not is_bundle(bundle):
            raise InputError(f"this is no {FORMAT} file")
        return _with_metadata(parse_bundle(bundle), bundle)


def _from_settings(file: Path, seed: int | None) -> ServedMaze:
    """Generates from a bundle's `config`, or from a .cfg file, which is such a `config` alone."""
    fields = _read(file)
    bundle = fields if is_bundle(fields) else {"config": fields}
    with about(file):
        return _with_metadata(_generate(bundle_settings(bundle), seed), bundle)


def _generate(settings: StageSettings, seed: int | None) -> Maze:
    """Generates a maze of the test split, so that a player that trained on our generator has not seen its layout."""
    number = random.getrandbits(32) if seed is None else seed % 2**32
    return take(stage_mazes([settings], 1, Split.TEST, number), 0)


def _read(file: Path) -> Json:
    def refuse_text(text: str) -> NoReturn:
        raise InputError("this is not JSON")

    return read_one(file, dict, refuse_text)


def _with_metadata(maze: Maze, bundle: Fields) -> ServedMaze:
    metadata = (bundle.get("config") or {}).get("metadata") or {}
    return ServedMaze(maze, debug=metadata.get("debug") is True, hide_info=metadata.get("hide_info") is True)
