"""Files that appear whole or not at all, on a disk or in an object store."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

from etils import epath

from maze_jax.aliases import Json
from maze_jax.errors import InputError, RunError, optional_module
from maze_jax.io.guard import check_input


def as_path(subject: str, name: object) -> epath.Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"{subject} must be a path, not a value of type {type(name).__name__}")
    if str(name).startswith("gs://"):
        optional_module("gcsfs", "gcs")
    return epath.Path(name).expanduser()


def is_remote(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def named_in(folder: epath.Path, name: object) -> epath.Path:
    """Returns the file that a stored name stands for.

    Somebody else may have written it, so it must stay in the folder.
    """
    if not isinstance(name, str) or name in ("", ".", "..") or {"/", "\0"} & set(name):
        raise InputError(f"{name!r} is not the name of a file in {folder}")
    return folder / name


@contextlib.contextmanager
def whole_file(path: epath.Path) -> Iterator[IO[bytes]]:
    """Writes beside the file and then renames, so that a reader or a crash never meets a part of it."""
    if not is_remote(path):
        path = epath.Path(os.path.realpath(path)) if Path(path).is_file() else path  # A link stays a link.
        if Path(path).is_fifo() or Path(path).is_char_device():
            with Path(path).open("wb") as stream:
                yield stream
            return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") if is_remote(path) else Path(partial).open("wb") as file:
            yield file  # type: ignore[misc]
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BrokenPipeError:
        raise
    except (FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write {path}: {error}") from None
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)


def write_whole(path: epath.Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: epath.Path, value: Mapping[str, object]) -> None:
    write_whole(path, json.dumps(value, indent=1).encode() + b"\n")


def read_versioned(path: epath.Path, newest: int) -> Json:
    """Reads a JSON object of ours, and refuses it if a later release wrote it."""
    check_input(path)
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(value["format_version"])
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or not from maze-jax: {error!r}") from None
    check_version(path, version, newest)
    return value


def check_version(path: epath.Path, version: int, newest: int) -> None:
    """Refuses a file that a later release wrote."""
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, newer than the {newest} this maze-jax reads: upgrade it"
        )


def json_lines(rows: Iterable[Mapping[str, object]]) -> bytes:
    """Encodes rows as JSON Lines without spaces, as in the released files."""
    return "".join(_ENCODER.encode(row) + "\n" for row in rows).encode()


_ENCODER = json.JSONEncoder(separators=(",", ":"))
