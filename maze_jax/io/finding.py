"""Expands the files, folders and globs that users name into a list with each file once."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from absl import logging
from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.guard import check_input, declared_outputs
from maze_jax.io.opening import STANDARD_INPUT, open_text, reading
from maze_jax.io.shards import MANIFEST, listed_shards
from maze_jax.io.storage import is_remote

_MAX_LISTED = 10
# Datasets keep their metadata and notes under these suffixes too, so in a folder the name alone does not decide.
_AMBIGUOUS_SUFFIXES = (".json", ".txt")
_SEARCHED_CHARACTERS = 1 << 20


class FileKind(NamedTuple):
    """The files to take from a folder. One with an ambiguous suffix must also contain the `signature`."""

    name: str
    suffixes: tuple[str, ...]
    signature: re.Pattern[str]

    def matches_name(self, name: str) -> bool:
        return not name.startswith(".") and _suffix(name) in self.suffixes

    def takes(self, file: epath.Path) -> bool:
        suffix = _suffix(file.name)
        if suffix in self.suffixes and suffix not in _AMBIGUOUS_SUFFIXES:
            return True
        with open_text(str(file)) as text, contextlib.suppress(UnicodeError):
            return bool(self.signature.search(text.read(_SEARCHED_CHARACTERS)))
        return False


RECORDS = FileKind(
    "records",
    (".jsonl", ".ndjson", ".json", ".parquet"),
    re.compile(r'\A\s*+[{\[].*?"(?:input|trace|Prompt|conversations|messages|prediction)"\s*+:', re.DOTALL),
)
MAZES = FileKind("mazes", (*RECORDS.suffixes, ".txt", ".map"), re.compile(r'\+(?:---|   )\+|"labyrinth\.'))
_RECORDS_OR_MAZES = FileKind(
    "records or mazes", MAZES.suffixes, re.compile(f"{RECORDS.signature.pattern}|{MAZES.signature.pattern}", re.DOTALL)
)


def find_files(paths: Iterable[str], kind: FileKind = RECORDS) -> list[str]:
    """Expands `~`, globs and folders, and warns of what it passes over. A name that exists is never a pattern."""
    files: dict[str, str] = {}
    for given in map(str, paths):
        with reading(given):
            found, passed_over = _matches(given, kind)
        if passed_over:
            logging.warning("Passed over in %s, as hidden or not %s: %s.", given, kind.name, _listing(passed_over))
        repeated = [file for file in found if _identity(file) in files]
        for file in found:
            files.setdefault(_identity(file), file)
        if repeated:
            logging.warning("Named more than once, and read once: %s.", _listing(repeated))
    return list(files.values())


def check_inputs(names: Iterable[str]) -> None:
    """Refuses the outputs that these files, globs and folders take in. It is for inputs that may go unread."""
    if not declared_outputs():
        return
    for name in names:
        path = epath.Path(name).expanduser()
        if is_remote(path):  # A bucket has no links, so its names are enough, and it need not be reached.
            check_input(path)
            _check_gains_no_output(path, _RECORDS_OR_MAZES)
            continue
        for entry in [path] if os.path.exists(path) else _expand(path, _RECORDS_OR_MAZES):  # noqa: PTH110
            check_input(entry)
            if os.path.isdir(entry):  # noqa: PTH112 (unlike Path's, these never raise)
                _check_gains_no_output(entry, _RECORDS_OR_MAZES)
                for file in Path(entry).rglob("*"):
                    if _RECORDS_OR_MAZES.matches_name(file.name):
                        check_input(file)


def data_files_in(folder: epath.Path) -> list[str]:
    """Returns the files of records or mazes that naming the folder would read."""
    with reading(str(folder)):
        return [file for file, is_data in _walk(folder, _RECORDS_OR_MAZES, set()) if is_data]


def _check_gains_no_output(folder: epath.Path, kind: FileKind) -> None:
    """An output in a folder of inputs would be read as one of them the next time."""
    for output in declared_outputs():
        for name in (output, _identity(output)):
            parent, file = os.path.split(name)
            if kind.matches_name(file) and Path(_identity(parent)).is_relative_to(_identity(str(folder))):
                raise InputError(f"{folder} is an input, so the output {output} cannot lie in it")


def _check_matches_no_output(pattern: epath.Path, kind: FileKind) -> None:
    folders = {_identity(folder) for folder in glob.glob(str(pattern.parent), recursive=True)}  # noqa: PTH207
    for output in declared_outputs():
        parent, file = os.path.split(output)
        if kind.matches_name(file) and fnmatch.fnmatchcase(file, pattern.name) and _identity(parent) in folders:
            raise InputError(f"{pattern} is an input, so the output {output} cannot match it")


def _matches(given: str, kind: FileKind) -> tuple[list[str], list[str]]:
    """Returns the files of that kind, and the others."""
    if not given:
        raise InputError("a file name is empty")
    path = epath.Path(given).expanduser()
    if given == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [str(path)], []
    entries = [path] if path.is_dir() else _expand(path, kind)
    if not entries:
        raise InputError(f"{given}: no such file")
    is_wanted: dict[str, bool] = {}
    visited: set[str] = set()
    for entry in entries:  # Sorted, so that a folder has judged its files before a `**` names them again.
        if entry.is_dir():
            _check_gains_no_output(entry, kind)
            is_wanted |= _walk(entry, kind, visited)
        elif str(entry) not in is_wanted:
            # A glob may name files with any suffix, which are then judged as ambiguous ones are.
            is_wanted[str(entry)] = len(entries) == 1 or kind.takes(entry)
    files = sorted(is_wanted)
    found = [file for file in files if is_wanted[file]]
    if not found:  # The reader can say best why a file with the right suffix holds nothing of this kind.
        found = [file for file in files if kind.matches_name(epath.Path(file).name)]
    if not found:
        there = f"; there is only {_listing(files)}" if files else ""
        raise InputError(f"{given}: it has no file of {kind.name} ({', '.join(kind.suffixes)}){there}")
    return found, sorted(set(files) - set(found))


def _expand(pattern: epath.Path, kind: FileKind) -> list[epath.Path]:
    if not is_remote(pattern):
        _check_matches_no_output(pattern, kind)
        return sorted(map(epath.Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207 (it may be absolute)
    if "**" in str(pattern):
        raise InputError(f"{pattern}: a bucket takes no **; name the folder instead")
    return sorted(entry for entry in pattern.parent.glob(pattern.name) if not entry.name.startswith("."))


def _walk(folder: epath.Path, kind: FileKind, visited: set[str]) -> Iterator[tuple[str, bool]]:
    """Yields each file under a folder, and whether it is of the kind. Beside a manifest, only its shards are."""
    if _identity(str(folder)) in visited:  # Links may form a loop.
        return
    visited.add(_identity(str(folder)))
    shards = set(listed_shards(folder))
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            if _suffix(entry.name) in kind.suffixes:
                yield str(entry), False
        elif shards:
            if entry.name != MANIFEST:
                yield str(entry), entry in shards
        elif entry.is_dir():
            yield from _walk(entry, kind, visited)
        else:
            yield str(entry), kind.matches_name(entry.name) and kind.takes(entry)


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _identity(file: str) -> str:
    return file if is_remote(file) else os.path.realpath(file)


def _listing(files: list[str]) -> str:
    listed = ", ".join(map(repr, files[:_MAX_LISTED]))
    if len(files) > _MAX_LISTED:
        return f"{listed} and {len(files) - _MAX_LISTED:,} more"
    return listed
