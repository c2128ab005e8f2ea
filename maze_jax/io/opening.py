"""From a user's file to a stream of text: any common encoding, gzipped or not."""

import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.guard import check_input
from maze_jax.io.storage import is_remote

STANDARD_INPUT = "-"
# Gzip data may expand to this many bytes, and beyond that by this factor. Records shrink 10 to 40 times.
FREE_EXPANSION, MAX_EXPANSION = 256 << 20, 400

_PARQUET = b"PAR1"
# How other kinds of file begin.
_OTHER_FORMATS = {
    _PARQUET: "Parquet data, which must be a file of its own: not gzipped, and not a pipe",
    b"ARROW1": "an Arrow file; convert it to JSON Lines",
    b"\xff\xff\xff\xff": "an Arrow stream; convert it to JSON Lines",
    b"\x89HDF": "an HDF5 file; convert it to JSON Lines",
    b"\x93NUMPY": "a NumPy array; convert it to JSON Lines",
    b"SQLite format 3": "an SQLite database; convert it to JSON Lines",
    b"\x89PNG": "a PNG picture, not text",
    b"PK\x03\x04": "a ZIP archive, such as an .xlsx, .npz or .zanj file; unpack or convert it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh": "compressed with bzip2; unpack it, or use gzip",
}


class WrongFormat(InputError):
    """The file is not text."""


@contextlib.contextmanager
def open_parquet(file: str) -> Iterator[IO[bytes] | None]:
    """None unless it is a Parquet file. A pipe is left untouched, since it can be read only once."""
    if file == STANDARD_INPUT or not (is_remote(file) or Path(file).is_file()):
        yield None
        return
    with refusing(file), _open_bytes(file) as source:
        check_input(file)
        yield source if source.read(len(_PARQUET)) == _PARQUET else None


def _open_bytes(file: str) -> IO[bytes]:
    return (epath.Path(file) if is_remote(file) else Path(file)).open("rb")


@contextlib.contextmanager
def open_text(file: str) -> Iterator[IO[str]]:
    """A byte that is not UTF-8 comes as a lone surrogate, so that the reader can name its line."""
    with refusing(file), contextlib.ExitStack() as stack:
        check_input("/dev/stdin" if file == STANDARD_INPUT else file)
        source: Any = sys.stdin.buffer
        if file != STANDARD_INPUT:
            source = stack.enter_context(_open_bytes(file))
        packed = _Counted(source)
        source = io.BufferedReader(packed)
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = io.BufferedReader(_Expanded(file, gzip.GzipFile(fileobj=source), packed))
        head = source.peek(64)
        if head.startswith(b"version https://git-lfs"):
            raise InputError(f"{file}: this is a Git LFS pointer, not the data; run `git lfs pull`")
        if other := next((kind for start, kind in _OTHER_FORMATS.items() if head.startswith(start)), None):
            raise WrongFormat(f"{file}: this is {other}")
        yield io.TextIOWrapper(source, json.detect_encoding(head[:4]), "surrogateescape")


@contextlib.contextmanager
def refusing(file: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise WrongFormat(f"{file}: this is not UTF-8 or UTF-16 text") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{file}: the gzip data is cut off or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror or error}") from None


class _Counted(io.RawIOBase):
    def __init__(self, source: io.BufferedIOBase) -> None:
        self._source, self.count = source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class _Expanded(_Counted):
    def __init__(self, file: str, source: io.BufferedIOBase, packed: _Counted) -> None:
        super().__init__(source)
        self._file, self._packed = file, packed

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self.count > max(FREE_EXPANSION, MAX_EXPANSION * self._packed.count):
            raise InputError(f"{self._file}: the gzip data expands over {MAX_EXPANSION} times; if it should, unpack it")
        return super().readinto(buffer)
