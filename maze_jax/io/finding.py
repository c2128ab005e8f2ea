"""From the names that users give, of files, folders and globs, to each record file once."""

import glob
import os
import re
from collections.abc import Iterable, Iterator

from absl import logging
from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.opening import STANDARD_INPUT, WrongFormat, open_text, refusing
from maze_jax.io.shards import MANIFEST, listed_shards
from maze_jax.io.storage import is_remote

_LINES, _JSON = (re.compile(rf"\.(?:{kinds})(?:\.gz)?$", re.IGNORECASE) for kinds in ("jsonl|ndjson|parquet", "json"))
_RECORD_KEY = re.compile(r'"(?:input|trace|Prompt|conversations|messages|prediction)"\s*:')
_LOOKED_AT, _LISTED = 1 << 20, 10


def find_files(paths: Iterable[str]) -> list[str]:
    """Expands `~`, globs and folders, and warns of what it passes over. A name that exists is never a pattern."""
    files: dict[str, str] = {}
    for given in map(str, paths):
        with refusing(given):
            found, passed_over = _matches(given)
        if passed_over:
            logging.warning("Passed over in %s, as hidden or not records: %s.", given, _listing(passed_over))
        repeated = [file for file in found if _identity(file) in files]
        for file in found:
            files.setdefault(_identity(file), file)
        if repeated:
            logging.warning("Named more than once, and read once: %s.", _listing(repeated))
    return list(files.values())


def _matches(given: str) -> tuple[list[str], list[str]]:
    """The record files, and the others."""
    if not given:
        raise InputError("a file name is empty")
    path = epath.Path(given).expanduser()
    if given == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [str(path)], []
    if not (entries := [path] if path.is_dir() else _expand(path)):
        raise InputError(f"{given}: no such file")
    holds_records, seen = dict[str, bool](), set[str]()
    for entry in entries:  # Sorted, so that a folder has judged its files before a `**` names them again.
        if entry.is_dir():
            holds_records |= _walk(entry, seen)
        elif str(entry) not in holds_records:
            holds_records[str(entry)] = len(entries) == 1 or bool(_LINES.search(entry.name)) or _shows_records(entry)
    found, others = (
        sorted(file for file in holds_records if holds_records[file] == wanted) for wanted in (True, False)
    )
    if not found:
        there = f"; there is only {_listing(others)}" if others else ""
        raise InputError(f"{given}: it has no .jsonl, .ndjson, .json or .parquet file of records{there}")
    return found, others


def _expand(pattern: epath.Path) -> list[epath.Path]:
    if not is_remote(pattern):
        return sorted(map(epath.Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207 (it may be absolute)
    if "**" in str(pattern):
        raise InputError(f"{pattern}: a bucket takes no **; name the folder instead")
    return sorted(entry for entry in pattern.parent.glob(pattern.name) if not entry.name.startswith("."))


def _walk(folder: epath.Path, seen: set[str]) -> Iterator[tuple[str, bool]]:
    """Each file under a folder, and whether it holds records. Beside a manifest, only its shards do."""
    if _identity(str(folder)) in seen:  # Links may form a loop.
        return
    seen.add(_identity(str(folder)))
    shards = set(listed_shards(folder))
    for entry in sorted(folder.iterdir()):
        is_lines, is_json = (bool(suffix.search(entry.name)) for suffix in (_LINES, _JSON))
        if entry.name.startswith("."):
            yield from [(str(entry), False)] * (is_lines or is_json)
        elif shards:
            yield from [(str(entry), entry in shards)] * (entry.name != MANIFEST)
        elif entry.is_dir():
            yield from _walk(entry, seen)
        else:
            yield str(entry), is_lines or (is_json and _shows_records(entry))


def _shows_records(file: epath.Path) -> bool:
    """For a name that leaves it open: datasets keep their metadata in .json files too."""
    try:
        with open_text(str(file)) as text:
            head = text.read(_LOOKED_AT)
    except WrongFormat:
        return False
    return head.lstrip().startswith(("{", "[")) and bool(_RECORD_KEY.search(head))


def _identity(file: str) -> str:
    return file if is_remote(file) else os.path.realpath(file)


def _listing(files: list[str]) -> str:
    return ", ".join(map(repr, files[:_LISTED])) + f" and {len(files) - _LISTED:,} more" * (len(files) > _LISTED)
