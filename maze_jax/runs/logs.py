"""`metrics.jsonl`, `samples.jsonl` and TensorBoard events."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Self

from etils import epath

from maze_jax.aliases import Json
from maze_jax.errors import InputError, RunError
from maze_jax.io.storage import is_remote, write_whole

METRICS = "metrics.jsonl"
SAMPLES = "samples.jsonl"
_SECONDS_BETWEEN_FLUSHES = 10


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    """Turns a fault of the disk into a plain message, which also reaches the other hosts."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write the log of the run: {error}") from None


class MetricLog(contextlib.ExitStack):
    """Appends a line for each logged step. Entering it drops the lines after the step that the run resumes from."""

    def __init__(self, folder: epath.Path, step: int, *, enabled: bool = True) -> None:
        super().__init__()
        self._folder = folder
        self._step = step
        self._enabled = enabled
        self._files: dict[str, IO[str]] = {}

    @_writing()
    def __enter__(self) -> Self:
        if not self._enabled:
            return self
        # TensorBoard is imported late, so that a command which only reads a run need not wait for it.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        # A bucket cannot be appended to, so its log is kept on the disk and copied at each flush.
        is_bucket = is_remote(self._folder)
        self._local = Path(self.enter_context(tempfile.TemporaryDirectory()) if is_bucket else self._folder)
        for name in (METRICS, SAMPLES):
            if (self._folder / name).exists():
                lines = (self._folder / name).read_bytes().splitlines(keepends=True)
                kept = [line for line in lines if line.endswith(b"\n") and 0 <= _step_of(line) <= self._step]
                write_whole(epath.Path(self._local / name), b"".join(kept))

        (self._local / "tensorboard").mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        events = self._local / f"tensorboard/events.out.tfevents.{int(time.time())}.{self._step:010d}"
        self._events = RecordWriter(self.enter_context(events.open("wb")))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        # At this event, TensorBoard forgets what earlier files hold from its step on.
        restart = Event(step=self._step + 1, session_log=SessionLog(status=SessionLog.START))
        self._events.write(restart.SerializeToString())
        self.flush()
        return self

    @_writing()  # Closing a file tries once more to write what it could not.
    def __exit__(self, *failure: Any) -> bool | None:
        return super().__exit__(*failure)

    @_writing()
    def add(self, row: Json, samples: Iterable[Json] = ()) -> None:
        if not self._enabled:
            return
        from tensorboard.compat.proto.event_pb2 import Event

        step = row["step"]
        self._append(METRICS, row)
        for sample in samples:
            self._append(SAMPLES, {"step": step} | sample)
        event = Event(wall_time=time.time(), step=step)
        for tag, value in row.items():
            if tag != "step" and value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
        self._events.write(event.SerializeToString())
        if time.monotonic() > self._flushed_at + _SECONDS_BETWEEN_FLUSHES:
            self.flush()

    @_writing()
    def flush(self) -> None:
        """Makes all that was added outlast the machine."""
        self._events.flush()
        for file in self._files.values():
            os.fsync(file.fileno())
        if is_remote(self._folder):
            for path in filter(Path.is_file, self._local.rglob("*")):
                write_whole(self._folder / path.relative_to(self._local), path.read_bytes())
        self._flushed_at = time.monotonic()

    def _append(self, name: str, line: Json) -> None:
        if name not in self._files:
            self._files[name] = self.enter_context((self._local / name).open("a", buffering=1))
        self._files[name].write(json.dumps(line) + "\n")


def read_log(file: epath.Path) -> list[Json]:
    """Returns the rows of a log. A last line without its end is still being written, or was cut off by a kill."""
    if not file.exists():
        return []
    try:
        *lines, last = file.read_text().split("\n")
        if _step_of(last.encode()) >= 0:
            lines.append(last)
        return [dict(json.loads(line)) for line in lines]
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error}") from None


def _step_of(line: bytes) -> int:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return -1
