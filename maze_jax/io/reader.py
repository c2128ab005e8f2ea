"""The one reader of users' files: JSON Lines, a JSON array or Parquet, each record with its file and line."""

import contextlib
import io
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
from maze_jax.io.opening import not_text, open_parquet, open_text

T = TypeVar("T")
U = TypeVar("U")
MAX_RECORD_CHARACTERS = 32 << 20
MAX_NESTING = 100

_BLOCK_CHARACTERS = 1 << 18
_GAP = re.compile(r"\s+")
_GAP_IN_ARRAY = re.compile(r"[\s,]+")
_JSON_VALUE_BEGINS = re.compile(r'[\[{"\d-]')
_RECORDS_BEGIN = re.compile(r'\s*+(?:\{|\[\s*+[\[{\]"\d])')  # Unlike a prompt that opens with [INST].
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_DECODER = json.JSONDecoder()


class Place(msgspec.Struct, frozen=True):  # One is made for each record, for which a NamedTuple is slow.
    """Where a record is. Without a file, `line` is the number of a record that a program passed."""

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
    """Accepts one name of a file, or any number of names or of records."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError("the data must be names of files, or a list of records; for one record, write [record]")
    sources = list(data)
    if not sources:
        raise InputError("the data is an empty list")
    return sources


def resolved(sources: Iterable[Source]) -> Sequence[Source]:
    """Replaces globs and folders with their files, each once. Records stay as they are."""
    sources = list(sources)
    return find_files(map(str, sources)) if _are_names(sources) else sources


def objects(sources: Iterable[Source]) -> Objects:
    """Yields the records of files, globs and folders, or the records themselves, if a program passes those."""
    sources = resolved(sources)
    if not _are_names(sources):
        yield from ((Place("", number), record) for number, record in enumerate(sources, 1))
        return
    for file in map(str, sources):
        with open_parquet(file) as table:
            if table:
                yield from _rows(file, table)
                continue
        with open_text(file) as text:
            yield from _json_values(file, text, text.read(_BLOCK_CHARACTERS))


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
    """Reads one record, bare text such as a map, or a file that holds either. `number`, from 1, picks among many."""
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
    """Yields the records of one file or, if it is not JSON, its whole text as one."""
    with open_parquet(file) as table:
        if table:
            yield from parse_each(_rows(file, table), parse)
            return
    with open_text(file) as stream:
        text = stream.read(MAX_RECORD_CHARACTERS + 1)
        _check_text(text, Place(file, 1))
        if _RECORDS_BEGIN.match(text):
            yield from parse_each(_json_values(file, stream, text), parse)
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


def _json_values(file: str, text: IO[str], head: str) -> Objects:
    """Yields the values of a JSON file, of which `head` has been read. Only a part of the file is held at a time."""
    head += text.readline(MAX_RECORD_CHARACTERS + 1)
    _check_text(head, Place(file, 1))
    first_line = head.lstrip().partition("\n")[0].rstrip()
    if first_line.startswith("version https://git-lfs"):
        raise InputError(f"{file}: this is a Git LFS pointer, not the data; run `git lfs pull`")
    if first_line and not _JSON_VALUE_BEGINS.match(first_line):
        raise InputError(
            f"{file}: this is not valid JSON: it begins with {first_line[:30]!r}. Records are JSON Lines or a JSON "
            "array, not CSV or plain text. Only `show`, `play` and `solve` read a maze as bare text"
        )
    if first_line.startswith("{") and first_line.endswith("}"):
        values = _json_lines(file, text, head)
    else:
        values = _json_document(Place(file, 1), text, head)
    first = next(values, None)
    if first is None:
        raise InputError(f"{file}: the file has no records")
    yield first
    yield from values


def _json_lines(file: str, text: IO[str], block: str) -> Iterator[tuple[Place, object]]:
    """Yields one value for each line that is not blank. `block` is the lines that have been read."""
    number = 0
    blank_characters = 0
    while block:
        blank_characters = blank_characters + len(block) if block.isspace() else 0
        _check_blank(blank_characters, Place(file, number + 1))
        for line in block.removesuffix("\n").split("\n"):
            number += 1
            if line and not line.isspace():
                yield from _line_values(Place(file, number), line)
        block = text.read(_BLOCK_CHARACTERS) + text.readline(MAX_RECORD_CHARACTERS + 1)
        _check_text(block, Place(file, number + 1))


def _line_values(place: Place, line: str) -> Objects:
    if len(line) > MAX_RECORD_CHARACTERS:
        raise _too_long(place)
    if line.count("{") + line.count("[") <= MAX_NESTING:
        try:
            return [(place, msgspec.json.decode(line))]
        except msgspec.DecodeError:
            pass
    # The slower decoder measures nesting, accepts the NaN that Python writes, and explains what is wrong.
    return _json_document(place, io.StringIO(), line)


def _json_document(place: Place, text: IO[str], buffer: str) -> Iterator[tuple[Place, object]]:
    """Yields the items of an array, or values that span lines, such as an indented object.

    One `json.load` would hold the whole file, and could not say on which line a record is.
    """
    buffer += text.read(2 * MAX_RECORD_CHARACTERS)
    _check_text(buffer, place)
    is_array = buffer.lstrip().startswith("[")
    gap = _GAP_IN_ARRAY if is_array else _GAP
    at = buffer.index("[") + 1 if is_array else 0
    place = _advanced(place, buffer[:at])
    is_exhausted = False
    while True:
        # With more than the longest record ahead, the end of the buffer never cuts a valid one.
        if not is_exhausted and len(buffer) - at <= MAX_RECORD_CHARACTERS:
            more = text.read(MAX_RECORD_CHARACTERS + 1)
            is_exhausted = not more
            buffer = buffer[at:] + more
            at = 0
            _check_text(buffer, place)
        skipped = gap.match(buffer, at)
        if skipped:
            _check_blank(len(skipped[0]), place)
            end = skipped.end()
        elif at == len(buffer) or (is_array and buffer[at] == "]"):
            break
        else:
            value, end = _decode_at(buffer, at, place)
            yield place, value
        place = _advanced(place, buffer[at:end])
        at = end
    if is_array and at == len(buffer):
        raise InputError(f"{place}: the array is cut off before its closing ]")
    if buffer[at + 1 :].strip() or text.read(1):
        raise InputError(f"{place}: there is more text after the array")


def _decode_at(buffer: str, at: int, place: Place) -> tuple[object, int]:
    """Returns the value that begins at index `at`, and the index after it."""
    try:
        value, end = _DECODER.raw_decode(buffer, at)
        _check_nesting(value)
    except RecursionError:
        raise InputError(f"{place}: the record is nested too deeply, over {MAX_NESTING} levels") from None
    except json.JSONDecodeError as error:
        stop = len(buffer) if error.msg.startswith("Unterminated") else error.pos
        if stop - at > MAX_RECORD_CHARACTERS:
            raise _too_long(place) from None
        is_cut_off = buffer[stop : stop + 1] in ("", "\n")
        problem = "is cut off" if is_cut_off else f"is not valid JSON ({error.msg})"
        raise InputError(f"{place}: the record {problem}") from None
    except ValueError as error:  # Python refuses an integer of thousands of digits.
        raise InputError(f"{place}: the record is not valid JSON ({error})") from None
    if end - at > MAX_RECORD_CHARACTERS:
        raise _too_long(place)
    return value, end


def _advanced(place: Place, text: str) -> Place:
    return Place(place.file, place.line + text.count("\n"))


def _too_long(place: Place) -> InputError:
    return InputError(f"{place}: the record is longer than {MAX_RECORD_CHARACTERS:,} characters")


def _check_blank(characters: int, place: Place) -> None:
    if characters > MAX_RECORD_CHARACTERS:
        raise InputError(f"{place}: over {MAX_RECORD_CHARACTERS:,} characters in a row are blank")


def _check_text(text: str, begins: Place) -> None:
    if text.isascii() and "\0" not in text:  # This is far quicker than the search.
        return
    binary = _NOT_TEXT.search(text)
    if binary:
        raise not_text(_advanced(begins, text[: binary.start()]))


def _check_nesting(value: object) -> None:
    """Raises `RecursionError`, as the decoder does for a value that is deeper still."""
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
    text = fields[key]
    if not isinstance(text, str):
        raise InputError(f"{key!r} must be a string, not {type(text).__name__}")
    return text
