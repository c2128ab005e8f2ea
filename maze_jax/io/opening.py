"""Opens a user's file as text, whatever its compression and encoding."""

import contextlib
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath
from xopen import xopen

from maze_jax.errors import InputError
from maze_jax.io.guard import check_input
from maze_jax.io.storage import is_remote

STANDARD_INPUT = "-"
# Compressed data may expand to FREE_EXPANSION bytes, and beyond that by MAX_EXPANSION. Records shrink 10 to 40 times.
FREE_EXPANSION = 256 << 20
MAX_EXPANSION = 400

_PARQUET_MAGIC = b"PAR1"


@contextlib.contextmanager
def open_text(file: str) -> Iterator[IO[str]]:
    """Opens a file as text. A byte that is not UTF-8 becomes a lone surrogate, so that the caller can name its line."""
    with reading(file), _open_bytes(file) as source:
        counter = _ByteCounter(source)
        stored = io.BufferedReader(counter)
        data: Any = xopen(stored, "rb", threads=0)
        if data is not stored:
            data = io.BufferedReader(_LimitedExpansion(file, data, counter))
        yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogateescape")


@contextlib.contextmanager
def open_parquet(file: str) -> Iterator[IO[bytes] | None]:
    """Opens a Parquet file, or yields None for any other. A pipe is left untouched, since it can be read only once."""
    if file == STANDARD_INPUT or not (is_remote(file) or Path(file).is_file()):
        yield None
        return
    with reading(file), _open_bytes(file) as source:
        yield source if source.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC else None


@contextlib.contextmanager
def reading(file: str) -> Iterator[None]:
    """Turns a failure to read the file into an `InputError` that names it."""
    try:
        yield
    except UnicodeError:
        raise not_text(file) from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror or error}") from None


def not_text(place: object) -> InputError:
    return InputError(
        f"{place}: this is not UTF-8 or UTF-16 text. Convert or unpack it; "
        "the only binary format that is read is Parquet, not gzipped and not from a pipe"
    )


def _open_bytes(file: str) -> contextlib.AbstractContextManager[Any]:
    if file == STANDARD_INPUT:
        check_input("/dev/stdin")
        return contextlib.nullcontext(sys.stdin.buffer)
    check_input(file)
    return (epath.Path(file) if is_remote(file) else Path(file)).open("rb")


class _ByteCounter(io.RawIOBase):
    """Counts the bytes that are read. A pipe has no size that could be asked for instead."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class _LimitedExpansion(_ByteCounter):
    """Reads from a decompressor, and refuses a decompression bomb."""

    def __init__(self, file: str, decompressor: IO[bytes], compressed: _ByteCounter) -> None:
        super().__init__(decompressor)
        self._file = file
        self._compressed = compressed

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self.count > max(FREE_EXPANSION, MAX_EXPANSION * self._compressed.count):
            raise InputError(f"{self._file}: the data expands over {MAX_EXPANSION} times; if it should, unpack it")
        try:
            return super().readinto(buffer)
        except Exception as error:  # The decompressors' errors have no common base class.
            raise InputError(f"{self._file}: the compressed data is cut off or damaged ({error})") from None
