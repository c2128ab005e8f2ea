"""From the names that users give to streams of text: any common encoding, gzipped or not."""

import codecs
import contextlib
import glob
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath

from maze_jax.errors import InputError
from maze_jax.formats.shards import listed_shards
from maze_jax.formats.storage import is_remote

STANDARD_INPUT = "-"
# Gzip data may expand to this many bytes, and beyond that by this factor. Records shrink 10 to 40 times.
FREE_EXPANSION, MAX_EXPANSION = 256 << 20, 400

_RECORD_FILES = (".jsonl", ".jsonl.gz")


def find_files(paths: Iterable[str]) -> list[str]:
    """Expands `~`, globs and folders of shards. A name that exists is never read as a pattern."""
    files = []
    for given in map(str, paths):
        with _refusing(given):
            files += _matches(given)
    return files


@contextlib.contextmanager
def open_text(file: str) -> Iterator[IO[str]]:
    """A byte that is not UTF-8 comes as a lone surrogate, so that the reader can name its line."""
    with _refusing(file), contextlib.ExitStack() as stack:
        source: Any = sys.stdin.buffer
        if file != STANDARD_INPUT:
            source = stack.enter_context((epath.Path(file) if is_remote(file) else Path(file)).open("rb"))
        packed = _Counted(source)
        source = io.BufferedReader(packed)
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = io.BufferedReader(_Expanded(file, gzip.GzipFile(fileobj=source), packed))
        head = source.peek(64)
        if head.startswith(b"version https://git-lfs"):
            raise InputError(f"{file}: this is a Git LFS pointer, not the data; run `git lfs pull`")
        encoding = json.detect_encoding(head[:4]) if not head.startswith(codecs.BOM_UTF8) else "utf-8-sig"
        yield io.TextIOWrapper(source, encoding, "surrogateescape")


def _matches(given: str) -> list[str]:
    if not given:
        raise InputError("a file name is empty")
    path = epath.Path(given).expanduser()
    if given == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        found = [str(path)]
    elif path.is_dir():
        entries = listed_shards(path) or [entry for entry in path.iterdir() if entry.name.endswith(_RECORD_FILES)]
        found = list(map(str, entries))
    elif is_remote(given):
        found = [str(entry) for entry in path.parent.glob(path.name)]
    else:
        found = glob.glob(str(path))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not found:
        raise InputError(f"{given}: {'the folder has no .jsonl file' if path.is_dir() else 'no such file'}")
    return sorted(found)


@contextlib.contextmanager
def _refusing(file: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{file}: this is not UTF-8 or UTF-16 text") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{file}: the gzip data is cut off or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror or error}") from None


class _Counted(io.RawIOBase):
    def __init__(self, source: Any) -> None:
        self._source, self.count = source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class _Expanded(_Counted):
    def __init__(self, file: str, source: Any, packed: _Counted) -> None:
        super().__init__(source)
        self._file, self._packed = file, packed

    def readinto(self, buffer: Any) -> int:
        if self.count > max(FREE_EXPANSION, MAX_EXPANSION * self._packed.count):
            raise InputError(f"{self._file}: the gzip data expands over {MAX_EXPANSION} times; if it should, unpack it")
        return super().readinto(buffer)
