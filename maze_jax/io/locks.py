"""Keeping two live jobs out of one folder or file."""

import contextlib
import itertools
import os
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock
from etils import epath

from maze_jax.errors import InputError, MazeJaxError
from maze_jax.io.storage import is_remote, write_whole

_LEASE_SECONDS = 30.0  # A job that has given no sign of life for so long is dead.


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Holds a folder. One that was made for the lock, and is still empty at the end, is removed again."""
    if is_remote(folder):
        with held_by_heartbeat(folder):
            yield
        return
    new_folders = [path for path in (Path(folder), *Path(folder).parents) if not path.exists()]
    try:
        with _held(Path(folder, ".lock"), folder):
            yield
    finally:
        for path in new_folders:
            with contextlib.suppress(OSError):
                path.rmdir()


@contextlib.contextmanager
def exclusive_file(file: epath.Path) -> Iterator[None]:
    """Holds the name of a local file. A pipe or a device may be shared, and a bucket's file appears whole anyway."""
    path = Path(os.path.realpath(file))
    if is_remote(file) or (Path(file).exists() and not path.is_file()):
        yield
        return
    with _held(path.with_name(f".{path.name}.lock"), file):
        yield


@contextlib.contextmanager
def _held(lock: Path, subject: epath.Path) -> Iterator[None]:
    """Takes two locks. The system's answers at once, but some file systems have none, or hold it on one node alone,
    as Lustre does with `localflock`. The lease holds on all, and takes a while to tell a live job from a dead one.
    """
    native = filelock.FileLock(lock, timeout=0, fallback_to_soft=False, preserve_lock_file=True)
    lease = filelock.SoftFileLease(f"{lock}.lease", lease_duration=_LEASE_SECONDS)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(native)
        except filelock.Timeout:
            raise _in_use(subject) from None
        except OSError:
            pass  # If the cause is not a lack of locks, the lease meets it too.
        try:
            stack.enter_context(lease.acquire(timeout=1.2 * _LEASE_SECONDS))
        except (filelock.Timeout, filelock.LeaseSettingsMismatch):
            raise _in_use(subject) from None
        except OSError as error:
            raise InputError(f"cannot write in {lock.parent}: {error.strerror or error}") from None
        stack.callback(lock.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def held_by_heartbeat(folder: epath.Path, seconds: float = _LEASE_SECONDS) -> Iterator[None]:
    """Holds a folder in a bucket, which filelock cannot reach. Each job keeps rewriting a file of its own.

    It writes that before it looks for others, so of two jobs that start together at least one sees the other.
    """
    heartbeat = folder / f".heartbeat-{uuid.uuid4().hex}"
    done = threading.Event()

    def beat() -> None:
        for count in itertools.count(1):
            if done.wait(seconds / 3):
                return
            with contextlib.suppress(MazeJaxError):  # The job's heartbeat next write reports a lasting fault.
                write_whole(heartbeat, str(count).encode())

    write_whole(heartbeat, b"0")
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        others = {file: _read(file) for file in folder.glob(".heartbeat-*") if file.name != heartbeat.name}
        if others:
            time.sleep(seconds)
        for file, before in others.items():
            if _read(file) not in (before, None):
                raise _in_use(folder)
            file.unlink(missing_ok=True)
        yield
    finally:
        done.set()
        thread.join()
        heartbeat.unlink(missing_ok=True)


def _read(file: epath.Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None


def _in_use(path: epath.Path) -> InputError:
    return InputError(f"{path} is in use by a live run; stop that one, or choose another name")
