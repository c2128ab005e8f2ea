"""Keeping two live jobs out of one folder or file."""

import contextlib
import errno
import fcntl
import itertools
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from maze_jax.errors import InputError, MazeJaxError
from maze_jax.io.storage import is_remote, write_whole

_BEAT_SECONDS = 10.0
_MISSED_BEATS = 3


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Holds the folder with a lock, which the system frees when a process dies, and with a heartbeat.

    A bucket has no locks, and some file systems, such as Lustre with `localflock`, hold them on one node alone.
    """
    with contextlib.ExitStack() as stack:
        is_locked = not is_remote(folder) and _lock(Path(folder, ".lock"), folder, stack)
        with heartbeat(folder, _BEAT_SECONDS, is_locked=is_locked):
            yield


@contextlib.contextmanager
def exclusive_file(file: epath.Path) -> Iterator[None]:
    """Holds the name of a file, where there are locks. A pipe or a device may be shared."""
    path = Path(os.path.realpath(file))
    lock = path.with_name(f".{path.name}.lock")
    with contextlib.ExitStack() as stack:
        if not is_remote(file) and (path.is_file() or not Path(file).exists()):
            _lock(lock, file, stack)
            stack.callback(lock.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def heartbeat(folder: epath.Path, seconds: float = _BEAT_SECONDS, *, is_locked: bool = False) -> Iterator[None]:
    """Rewrites a small file while the job lives. A newcomer watches it, so no two clocks are compared."""
    host = f"{socket.gethostname()} "
    file, owner = folder / ".heartbeat", host + uuid.uuid4().hex

    def last_beat() -> str:
        try:
            return file.read_text()
        except FileNotFoundError:
            return ""

    # A job on this host that has lost its lock is dead.
    if (seen := last_beat()) and not (is_locked and seen.startswith(host)):
        time.sleep(_MISSED_BEATS * seconds)
        if last_beat() not in (seen, ""):
            raise _in_use(folder)
    write_whole(file, owner.encode())
    time.sleep(0 if is_locked else seconds / 5)  # Of two jobs that start together, the later write wins.
    if last_beat() != owner:
        raise _in_use(folder)
    done = threading.Event()

    def beat() -> None:
        for count in itertools.count():
            if done.wait(seconds):
                return
            with contextlib.suppress(MazeJaxError):  # The job's own next write reports a lasting fault.
                write_whole(file, f"{owner} {count}".encode())

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        file.unlink(missing_ok=True)


def _lock(lock: Path, held: epath.Path, stack: contextlib.ExitStack) -> bool:
    """False where the file system has no locks."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        file = stack.enter_context(lock.open("a"))
    except OSError as error:
        raise InputError(f"cannot write in {lock.parent}: {error.strerror or error}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise _in_use(held) from None
        return False
    return True


def _in_use(path: epath.Path) -> InputError:
    return InputError(f"{path} is in use by a live run; stop that one, or choose another name")
