"""From the names that users give, of files, folders and globs, to each record file once."""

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
from maze_jax.io.opening import STANDARD_INPUT, WrongFormat, open_text, refusing
from maze_jax.io.shards import MANIFEST, listed_shards
from maze_jax.io.storage import is_remote

_LOOKED_AT, _LISTED = 1 << 20, 10
_DRAWING = re.compile(r"^[ \t]*+#{3,}+[ \t]*+\n[ \t]*+#", re.MULTILINE)


class FileKind(NamedTuple):
    """What to take from a folder: files with a `sure` name, and those with a `doubtful` one that show the `sign`."""

    name: str
    suffixes: str
    sure: re.Pattern[str]
    doubtful: re.Pattern[str]
    sign: re.Pattern[str]

    def may_be(self, name: str) -> bool:
        return not name.startswith(".") and bool(self.sure.search(name) or self.doubtful.search(name))


_RECORDS = FileKind(
    "records",
    ".jsonl, .ndjson, .json or .parquet",
    re.compile(r"\.(?:jsonl|ndjson|parquet)(?:\.gz)?$", re.IGNORECASE),
    re.compile(r"\.json(?:\.gz)?$", re.IGNORECASE),
    re.compile(r'\A\s*+[{\[].*?"(?:input|trace|Prompt|conversations|messages|prediction)"\s*+:', re.DOTALL),
)
_RECORDS_OR_MAZES = FileKind(
    "records or mazes",
    ".jsonl, .ndjson, .json, .parquet, .txt or .map",
    re.compile(r"\.(?:jsonl|ndjson|parquet|map)(?:\.gz)?$", re.IGNORECASE),
    re.compile(r"\.(?:json|txt)(?:\.gz)?$", re.IGNORECASE),
    re.compile(_RECORDS.sign.pattern + r'|\+(?:---|   )\+|"labyrinth\.', re.DOTALL),
)


def find_files(paths: Iterable[str], kind: FileKind = _RECORDS) -> list[str]:
    """Expands `~`, globs and folders, and warns of what it passes over. A name that exists is never a pattern."""
    files: dict[str, str] = {}
    for given in map(str, paths):
        with refusing(given):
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
                    if _RECORDS_OR_MAZES.may_be(file.name):
                        check_input(file)


def data_files_in(folder: epath.Path) -> list[str]:
    """The files of records or mazes that naming the folder would read."""
    with refusing(str(folder)):
        return [file for file, is_data in _walk(folder, _RECORDS_OR_MAZES, set()) if is_data]


def _check_gains_no_output(folder: epath.Path, kind: FileKind) -> None:
    """An output in a folder of inputs would be read as one of them the next time."""
    for output in declared_outputs():
        for name in (output, _identity(output)):
            parent, file = os.path.split(name)
            if kind.may_be(file) and Path(_identity(parent)).is_relative_to(_identity(str(folder))):
                raise InputError(f"{folder} is an input, so the output {output} cannot lie in it")


def _check_matches_no_output(pattern: epath.Path, kind: FileKind) -> None:
    folders = {_identity(folder) for folder in glob.glob(str(pattern.parent), recursive=True)}  # noqa: PTH207
    for output in declared_outputs():
        parent, file = os.path.split(output)
        if kind.may_be(file) and fnmatch.fnmatchcase(file, pattern.name) and _identity(parent) in folders:
            raise InputError(f"{pattern} is an input, so the output {output} cannot match it")


def _matches(given: str, kind: FileKind) -> tuple[list[str], list[str]]:
    """The files of that kind, and the others."""
    if not given:
        raise InputError("a file name is empty")
    path = epath.Path(given).expanduser()
    if given == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [str(path)], []
    if not (entries := [path] if path.is_dir() else _expand(path, kind)):
        raise InputError(f"{given}: no such file")
    is_wanted, seen = dict[str, bool](), set[str]()
    for entry in entries:  # Sorted, so that a folder has judged its files before a `**` names them again.
        if entry.is_dir():
            _check_gains_no_output(entry, kind)
            is_wanted |= _walk(entry, kind, seen)
        elif str(entry) not in is_wanted:
            is_wanted[str(entry)] = len(entries) == 1 or bool(kind.sure.search(entry.name)) or _shows(entry, kind)
    found, others = (sorted(file for file in is_wanted if is_wanted[file] == wanted) for wanted in (True, False))
    if not found:
        if doubtful := [file for file in others if kind.may_be(epath.Path(file).name)]:
            raise InputError(f"{given}: it has no file of {kind.name}. {_why_not(doubtful[0], kind)}")
        there = f"; there is only {_listing(others)}" if others else ""
        raise InputError(f"{given}: it has no {kind.suffixes} file of {kind.name}{there}")
    return found, others


def _expand(pattern: epath.Path, kind: FileKind) -> list[epath.Path]:
    if not is_remote(pattern):
        _check_matches_no_output(pattern, kind)
        return sorted(map(epath.Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207 (it may be absolute)
    if "**" in str(pattern):
        raise InputError(f"{pattern}: a bucket takes no **; name the folder instead")
    return sorted(entry for entry in pattern.parent.glob(pattern.name) if not entry.name.startswith("."))


def _walk(folder: epath.Path, kind: FileKind, seen: set[str]) -> Iterator[tuple[str, bool]]:
    """Each file under a folder, and whether it is of the kind. Beside a manifest, only its shards are."""
    if _identity(str(folder)) in seen:  # Links may form a loop.
        return
    seen.add(_identity(str(folder)))
    shards = set(listed_shards(folder))
    for entry in sorted(folder.iterdir()):
        is_sure, is_doubtful = (bool(suffix.search(entry.name)) for suffix in (kind.sure, kind.doubtful))
        if entry.name.startswith("."):
            yield from [(str(entry), False)] * (is_sure or is_doubtful)
        elif shards:
            yield from [(str(entry), entry in shards)] * (entry.name != MANIFEST)
        elif entry.is_dir():
            yield from _walk(entry, kind, seen)
        else:
            yield str(entry), is_sure or (is_doubtful and _shows(entry, kind))


def _shows(file: epath.Path, kind: FileKind) -> bool:
    """For a name that leaves it open: datasets keep their metadata in .json files too."""
    try:
        with open_text(str(file)) as text:
            head = text.read(_LOOKED_AT)
    except WrongFormat:
        return False
    return bool(kind.sign.search(head))


def _why_not(file: str, kind: FileKind) -> str:
    if _shows(epath.Path(file), kind._replace(sign=_DRAWING)):
        return (
            f"{file} is a drawing from the maze-dataset library, which has no exit, key or chest. "
            f"`show` and `solve` read it, but it is not one of the game's {kind.name}"
        )
    return f"{file} holds no {kind.name} in a form that we read"


def _identity(file: str) -> str:
    return file if is_remote(file) else os.path.realpath(file)


def _listing(files: list[str]) -> str:
    return ", ".join(map(repr, files[:_LISTED])) + f" and {len(files) - _LISTED:,} more" * (len(files) > _LISTED)
