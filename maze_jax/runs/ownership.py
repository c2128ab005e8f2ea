"""Which runs this user trained, and with what code.

Whatever a run folder says of itself can be copied or forged, so the record is kept outside it, in the user's home.
The folder has only a random id, which names that record.
"""

import contextlib
import contextvars
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import logging
from etils import epath

from maze_jax.errors import MazeJaxError
from maze_jax.io.code import code_files
from maze_jax.io.shards import checksum
from maze_jax.io.storage import is_remote, write_json

_TRUSTED = contextvars.ContextVar("trusted", default=False)


@contextlib.contextmanager
def trusting(trust_code: bool) -> Iterator[None]:
    """Carries `--trust_code` to the runs that training opens on its way, such as `config.model.from_run`."""
    token = _TRUSTED.set(trust_code or is_code_trusted())
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def is_code_trusted() -> bool:
    return _TRUSTED.get()


def claim(folder: epath.Path, names: Sequence[str]) -> str:
    """Records that this user is training the folder's run with the named code. Returns the run's new id."""
    run_id = uuid.uuid4().hex
    files = [identity for file in _files(names) for identity in _file_identities(file)]
    try:
        write_json(_record_file(run_id), {"folder": _folder_identities(folder), "names": list(names), "files": files})
    except MazeJaxError as error:
        logging.warning("Opening this run will need --trust_code, since it cannot be recorded as yours: %s.", error)
    return run_id


def doubt(folder: epath.Path, run_id: object, names: Sequence[str]) -> str | None:
    """Returns why the named code may not be this user's own choice for the run, or None if it is."""
    if folder.is_file():
        return "an exported model does not record who trained it"
    try:
        record = json.loads(_record_file(run_id).read_text())
    except (OSError, ValueError):
        return "there is no record that you trained this run on this machine"
    if set(record["folder"]).isdisjoint(_folder_identities(folder)):
        return "it is not the folder that you trained"
    if not set(names) <= set(record["names"]):
        return "you trained it with other code"
    for file in _files(names):
        if set(record["files"]).isdisjoint(_file_identities(file)):
            return f"{file} is not the file that you trained it with"
    return None


def describe(name: str) -> str:
    """Returns the name, with the files that importing it would run."""
    files = " and ".join(map(str, code_files(name)))
    return f"{name} ({files})" if files else name


def _record_file(run_id: object) -> epath.Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    # The id comes from the run folder, so it must not become a path as it is.
    return epath.Path(state, "maze-jax", "runs", hashlib.sha256(repr(run_id).encode()).hexdigest() + ".json")


def _files(names: Sequence[str]) -> list[Path]:
    """Returns the files that the names would run. `__main__` is the program that is running already."""
    return [file for name in names if not name.startswith("__main__:") for file in code_files(name) if file.is_file()]


def _folder_identities(folder: epath.Path) -> list[str]:
    """A folder keeps one of these when it is renamed or its disk is mounted anew. A copy has neither."""
    if is_remote(folder):
        return [str(folder)]
    status = Path(folder).stat()
    return [os.path.realpath(folder), f"inode {status.st_dev}:{status.st_ino}"]


def _file_identities(file: Path) -> list[str]:
    """A file keeps one of these when it is edited or moved. Another file of the same name has neither."""
    return [os.path.realpath(file), checksum(epath.Path(file))]
