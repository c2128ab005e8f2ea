"""The one reader of users' files: JSON Lines or a JSON array, in any common encoding, gzipped or not."""

import codecs
import contextlib
import glob
import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from etils import epath

from maze_jax.errors import InputError, about
from maze_jax.formats.shards import listed_shards

T = TypeVar("T")
U = TypeVar("U")
MAX_RECORD_CHARACTERS = 32 << 20
STANDARD_INPUT = "-"

_RECORD_FILES = (".jsonl", ".jsonl.gz")
_BLANK = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def read(paths: Iterable[str], parse: Callable[[Mapping[str, Any]], T]) -> Iterator[tuple[Place, T]]:
    """Streams every record of the files through `parse`. Any error names its file and line."""
    for file in find_files(paths):
        yield from _records(file, _objects(file), parse)


def read_one(
    path: str, parse: Callable[[Mapping[str, Any]], T], parse_bare: Callable[[str], U], number: int | None = None
) -> T | U:
    """A file that holds one record, or else bare text such as a map. With `number`, from 1, that record of many."""
    file, *others = find_files([path])
    if others:
        raise InputError(f"{path} names {len(others) + 1} files, but one is needed")
    with _reading(file) as stream:
        text = stream.read(MAX_RECORD_CHARACTERS + 1)
        if not text.lstrip().startswith(("{", "[")):
            with about(file):
                if len(text) > MAX_RECORD_CHARACTERS:
                    raise InputError(f"the text is longer than {MAX_RECORD_CHARACTERS:,} characters")
                if number not in (None, 1):
                    raise InputError(f"it is one maze, so it has no record {number:,}")
                return parse_bare(text)
        records = _records(file, _JsonStream(file, stream, text), parse)
        found = list(itertools.islice(records, number - 1, number) if number else itertools.islice(records, 2))
    if not found:
        raise InputError(f"{file}: it has fewer than {number:,} records")
    (_, record), *more = found
    if more:
        raise InputError(f"{more[0][0]}: this is a second record, but one is needed")
    return record


def _records(
    file: str, objects: Iterable[tuple[Place, Any]], parse: Callable[[Mapping[str, Any]], T]
) -> Iterator[tuple[Place, T]]:
    place = None
    for place, fields in objects:
        with about(place):
            if not isinstance(fields, dict):
                raise InputError(f"a record must be a JSON object, not {type(fields).__name__}")
            record = parse(fields)
        yield place, record
    if place is None:
        raise InputError(f"{file}: the file has no records")


def find_files(paths: Iterable[str]) -> list[str]:
    """Expands `~`, globs and folders of shards. A name that exists is never read as a pattern."""
    files = []
    for given in paths:
        path = epath.Path(given).expanduser()
        if given == STANDARD_INPUT or (path.exists() and not path.is_dir()):
            found = [str(path)]
        elif path.is_dir():
            entries = listed_shards(path) or [e for e in path.iterdir() if e.name.endswith(_RECORD_FILES)]
            found = list(map(str, entries))
        elif "://" in given:
            found = [str(entry) for entry in path.parent.glob(path.name)]
        else:
            found = glob.glob(str(path))  # noqa: PTH207 (Path.glob takes no absolute pattern)
        if not found:
            raise InputError(f"{given}: {'the folder has no .jsonl file' if path.is_dir() else 'no such file'}")
        files += sorted(found)
    return files


def _objects(file: str) -> Iterator[tuple[Place, Any]]:
    with _reading(file) as text:
        yield from _JsonStream(file, text)


@contextlib.contextmanager
def _reading(file: str) -> Iterator[IO[str]]:
    try:
        with _open_text(file) as text:
            yield text
    except UnicodeError:
        raise InputError(f"{file}: this is not UTF-8 or UTF-16 text") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{file}: the gzip data is cut off or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror or error}") from None


@contextlib.contextmanager
def _open_text(file: str) -> Iterator[IO[str]]:
    with contextlib.ExitStack() as stack:
        source: Any = sys.stdin.buffer
        if file != STANDARD_INPUT:
            source = stack.enter_context((epath.Path(file) if "://" in file else Path(file)).open("rb"))
        if not hasattr(source, "peek"):
            source = io.BufferedReader(source)
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = gzip.GzipFile(fileobj=source)
        head = source.peek(64)
        if head.startswith(b"version https://git-lfs"):
            raise InputError(f"{file}: this is a Git LFS pointer, not the data; run `git lfs pull`")
        encoding = json.detect_encoding(head[:4]) if not head.startswith(codecs.BOM_UTF8) else "utf-8-sig"
        yield io.TextIOWrapper(source, encoding)


class _JsonStream:
    """The values of JSON Lines, or the items of one JSON array, without holding the whole file."""

    def __init__(self, file: str, text: IO[str], already_read: str = "") -> None:
        self._file, self._text = file, text
        self._buffer, self._at, self._line = already_read, 0, 1

    def __iter__(self) -> Iterator[tuple[Place, Any]]:
        if self._next_character() != "[":
            while self._next_character():
                yield self._place(), self._value()
            return
        self._at += 1
        while self._next_character() not in ("]", ""):
            yield self._place(), self._value()
            if self._next_character() == ",":
                self._at += 1
        if not self._next_character():
            raise InputError(f"{self._place()}: the array is cut off before its closing ]")
        self._at += 1
        if self._next_character():
            raise InputError(f"{self._place()}: there is more text after the array")

    def _place(self) -> Place:
        return Place(self._file, self._line)

    def _next_character(self) -> str:
        """Skips white space, and returns what follows it, or nothing at the end of the file."""
        while True:
            self._advance(_BLANK.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise InputError(f"{self._place()}: the record is nested too deeply") from None
            except json.JSONDecodeError as error:
                # With a line end after the fault, more text could not mend it.
                if "\n" not in self._buffer[error.pos :] and self._read_more():
                    continue
                raise self._refusal(error) from None
            except ValueError as error:
                raise InputError(f"{self._place()}: the record is not valid JSON ({error})") from None
            self._advance(end)
            return value

    def _refusal(self, error: json.JSONDecodeError) -> InputError:
        stops_early = error.msg.startswith("Unterminated") or error.doc[error.pos : error.pos + 1] in (
            "",
            "\n",
        )
        problem = "is cut off" if stops_early else f"is not valid JSON ({error.msg})"
        return InputError(f"{self._place()}: the record {problem}")

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        pending = self._buffer[self._at :]
        if len(pending) > MAX_RECORD_CHARACTERS:
            raise InputError(f"{self._place()}: the record is longer than {MAX_RECORD_CHARACTERS:,} characters")
        more = self._text.read(max(1 << 18, len(pending)))
        self._buffer, self._at = pending + more, 0
        return bool(more)
