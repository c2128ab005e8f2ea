"""The one reader of users' files: JSON Lines, a JSON array or Parquet, each record with its file and line."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, TypeVar

import msgspec

from maze_jax.errors import InputError, about
from maze_jax.io import parquet
from maze_jax.io.finding import find_files
from maze_jax.io.opening import open_parquet, open_text

T = TypeVar("T")
U = TypeVar("U")
MAX_RECORD_CHARACTERS = 32 << 20
MAX_NESTING = 100

_BLANK = re.compile(r"\s*")
_JSON_BEGINS = re.compile(r'\s*+(?:\{|\[\s*+[\[{\]"\d])')  # Unlike a prompt that opens with [INST].
_BARE_MAZE = re.compile(r"^[ \t]*+(?:\+(?:---|   )\+|#####)|<\|?0-0|<ADJLIST_START>", re.MULTILINE)
_UNDECODED = re.compile("[\udc80-\udcff]")
_LONGEST_TOKEN = 12  # Of those that fail where they begin when cut short: a pair of escapes.
_DECODER = json.JSONDecoder()


class Place(msgspec.Struct, frozen=True):  # One is made for each record, for which a NamedTuple is slow.
    """Without a file, `line` is the number of a record that a program passed."""

    file: str
    line: int

    def __str__(self) -> str:
        unit = "row" if self.file.lower().endswith(parquet.SUFFIX) else "line"
        return f"{self.file}, {unit} {self.line}" if self.file else f"record {self.line}"


Fields = Mapping[str, Any]  # One record, before it is parsed.
Source = str | os.PathLike[str] | Fields
Objects = Iterable[tuple[Place, object]]


def read(paths: Iterable[Source], parse: Callable[[Fields], T]) -> Iterator[tuple[Place, T]]:
    """Streams every record of the files through `parse`. Any error names its file and line."""
    return parse_each(objects(paths), parse)


def as_sources(data: Source | Iterable[Source]) -> list[Source]:
    """From one name of a file, or from any number of names or of records."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError("the data must be names of files, or a list of records; for one record, write [record]")
    if not (sources := list(data)):
        raise InputError("the data is an empty list")
    return sources


def resolved(sources: Iterable[Source]) -> Sequence[Source]:
    """With each file once, in place of globs and folders. Records stay as they are."""
    sources = list(sources)
    return find_files(map(str, sources)) if _are_names(sources) else sources


def objects(sources: Iterable[Source]) -> Objects:
    """The records of files, globs and folders; or the records themselves, if a program passes those."""
    if not _are_names(sources := resolved(sources)):
        yield from ((Place("", number), record) for number, record in enumerate(sources, 1))
        return
    for file in map(str, sources):
        with open_parquet(file) as table:
            if table:
                yield from _rows(file, table)
                continue
        with open_text(file) as text:
            yield from _JsonStream(file, text)


def _rows(file: str, table: IO[bytes]) -> Objects:
    return ((Place(file, number), row) for number, row in enumerate(parquet.read_rows(file, table), 1))


def _are_names(sources: Sequence[Source]) -> bool:
    return all(isinstance(source, str | os.PathLike) for source in sources)


def parse_each(found: Objects, parse: Callable[[Fields], T]) -> Iterator[tuple[Place, T]]:
    for place, fields in found:
        try:
            if not isinstance(fields, (dict, Mapping)):
                raise InputError(f"a record must be a JSON object, not {type(fields).__name__}")
            record = parse(fields)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        yield place, record


def read_one(
    path: Source, parse: Callable[[Fields], T], parse_bare: Callable[[str], U], number: int | None = None
) -> T | U:
    """One record, bare text such as a map, or a file that holds either. With `number`, from 1, that record of many."""
    if number not in (None, 1) and (not isinstance(path, str | os.PathLike) or "\n" in str(path)):
        raise InputError(f"it is one maze, so it has no record {number:,}")
    if not isinstance(path, str | os.PathLike):
        return next(parse_each([(Place("", 1), path)], parse))[1]
    if isinstance(path, str) and ("\n" in path or "><" in path or "> <" in path):
        return parse_bare(path)
    file, *others = find_files([str(path)])
    if others:
        raise InputError(f"{path} names {len(others) + 1} files, but one is needed")
    with contextlib.closing(read_each(file, parse, parse_bare)) as records:
        return _only(file, records, number)


def read_each(
    file: str, parse: Callable[[Fields], T], parse_bare: Callable[[str], U]
) -> Generator[tuple[Place, T | U], None, None]:
    """The records of one file or, if it is not JSON, its text as one."""
    with open_parquet(file) as table:
        if table:
            yield from parse_each(_rows(file, table), parse)
            return
    with open_text(file) as stream:
        text = stream.read(MAX_RECORD_CHARACTERS + 1)
        _check_decoded(text, Place(file, 1))
        if _JSON_BEGINS.match(text):
            yield from parse_each(_JsonStream(file, stream, text), parse)
            return
    with about(file):
        if len(text) > MAX_RECORD_CHARACTERS:
            raise InputError(f"the text is longer than {MAX_RECORD_CHARACTERS:,} characters")
        bare = parse_bare(text)
    yield Place(file, 1), bare


def _only(file: str, records: Iterator[tuple[Place, T]], number: int | None) -> T:
    found = list(itertools.islice(records, number - 1, number) if number else itertools.islice(records, 2))
    if not found:
        raise InputError(f"{file}: it has fewer than {number:,} records, so it has no record {number:,}")
    (_, record), *more = found
    if more:
        raise InputError(f"{more[0][0]}: this is a second record, but one is needed")
    return record


class _JsonStream:
    """The values of JSON Lines, or the items of one JSON array, without holding the whole file."""

    def __init__(self, file: str, text: IO[str], already_read: str = "") -> None:
        self._file, self._text = file, text
        self._buffer, self._at, self._line = already_read, 0, 1
        self._tried = ""  # The last buffer that `_whole_lines` saw.

    def __iter__(self) -> Iterator[tuple[Place, object]]:
        is_array = self._next_character() == "["
        self._at += is_array
        if self._next_character() == "]" * is_array:
            raise InputError(f"{self._file}: the file has no records")
        if not is_array:
            self._check_begins_as_json()
            while self._next_character():
                yield self._place(), self._value()
                yield from self._whole_lines()
            return
        while self._next_character() not in ("]", ""):
            yield self._place(), self._value()
            if self._next_character() == ",":
                self._at += 1
        if not self._next_character():
            raise InputError(f"{self._place()}: the array is cut off before its closing ]")
        self._at += 1
        if self._next_character():
            raise InputError(f"{self._place()}: there is more text after the array")

    def _check_begins_as_json(self) -> None:
        head = self._buffer[self._at : self._at + 4096]
        if head[0] in '{"-0123456789':
            return
        if _BARE_MAZE.search(head) and '{"' not in head:
            raise InputError(
                f"{self._file}: this is a maze as bare text, which `show`, `play` and `solve` read, not records"
            )
        problem = f"the record is not valid JSON: it begins with {head.splitlines()[0][:30]!r}"
        raise InputError(f"{self._place()}: {problem}. Records are JSON Lines or a JSON array, not CSV or plain text")

    def _whole_lines(self) -> Iterator[tuple[Place, object]]:
        """A short cut: where the buffer holds one flat record on each line, a quicker decoder takes them all."""
        if self._tried is self._buffer:
            return
        self._tried, block = self._buffer, self._buffer[self._at : self._buffer.rfind("}\n") + 1]
        rest_of_line, *lines = block.split("\n")
        if rest_of_line or "[" in block or not len(lines) == block.count("{") == block.count("\n{"):
            return
        try:
            values = list(map(msgspec.json.decode, lines))
        except msgspec.DecodeError:
            return  # It refuses more than `_value` does, which also explains why.
        yield from zip(map(Place, itertools.repeat(self._file), itertools.count(self._line + 1)), values, strict=False)
        self._at, self._line = self._at + len(block), self._line + len(lines)

    def _place(self) -> Place:
        return Place(self._file, self._line)

    def _next_character(self) -> str:
        """Skips white space, and returns what follows it, or nothing at the end of the file."""
        skipped = 0
        while True:
            end = _BLANK.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if (skipped := skipped + end - self._at) > MAX_RECORD_CHARACTERS:
                raise InputError(f"{self._place()}: over {MAX_RECORD_CHARACTERS:,} characters in a row are blank")
            self._advance(end)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> object:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                _check_nesting(value)
            except RecursionError:
                raise InputError(
                    f"{self._place()}: the record is nested too deeply, over {MAX_NESTING} levels"
                ) from None
            except json.JSONDecodeError as error:
                at_the_end = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos <= _LONGEST_TOKEN
                if at_the_end and self._read_more():
                    continue
                raise self._refusal(error) from None
            except ValueError as error:
                raise InputError(f"{self._place()}: the record is not valid JSON ({error})") from None
            if end - self._at > MAX_RECORD_CHARACTERS:
                raise self._too_long()
            self._advance(end)
            return value

    def _too_long(self) -> InputError:
        return InputError(f"{self._place()}: the record is longer than {MAX_RECORD_CHARACTERS:,} characters")

    def _refusal(self, error: json.JSONDecodeError) -> InputError:
        stops_early = error.msg.startswith("Unterminated") or error.doc[error.pos : error.pos + 1] in ("", "\n")
        problem = "is cut off" if stops_early else f"is not valid JSON ({error.msg})"
        return InputError(f"{self._place()}: the record {problem}")

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        pending = self._buffer[self._at :]
        if len(pending) > MAX_RECORD_CHARACTERS:
            raise self._too_long()
        more = self._text.read(max(1 << 18, len(pending)))
        self._buffer, self._at = pending + more, 0
        _check_decoded(self._buffer, self._place())
        return bool(more)


def _check_decoded(text: str, begins: Place) -> None:
    if not text.isascii() and (byte := _UNDECODED.search(text)):
        place = Place(begins.file, begins.line + text.count("\n", 0, byte.start()))
        raise InputError(f"{place}: this is not UTF-8 or UTF-16 text")


def _check_nesting(value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not containers:
            return
        level = list(itertools.chain.from_iterable(containers))
    raise RecursionError


def text_field(fields: Fields, key: str) -> str:
    if isinstance(text := fields[key], str):
        return text
    raise InputError(f"{key!r} must be a string, not {type(text).__name__}")
