"""`metrics.jsonl`, `samples.jsonl` and TensorBoard events."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from maze_jax.aliases import Json
from maze_jax.io.storage import is_remote, write_whole

_SECONDS_BETWEEN_WRITES = 10


class MetricLog(contextlib.AbstractContextManager):
    """One line for each logged step. Entering it drops whatever came after the step that the run resumes from."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._metrics, self._samples = folder / "metrics.jsonl", folder / "samples.jsonl"
        self._board, self._step = folder / "tensorboard", step

    def __enter__(self) -> Self:
        self._lines = {self._metrics: list[bytes]()}
        for file in filter(lambda file: file.exists(), (self._metrics, self._samples)):
            lines = file.read_bytes().splitlines()
            self._lines[file] = [line + b"\n" for line in lines if _step_of(line) in range(self._step + 1)]
        # A bucket gets a copy at each flush, through the same client as all other files.
        self._scratch = tempfile.TemporaryDirectory() if is_remote(self._board) else None
        (local := Path(self._scratch.name if self._scratch else self._board)).mkdir(exist_ok=True)
        self._events = EventsWriter(f"{local}/events", f".{self._step:010d}")
        # At this event, TensorBoard forgets what earlier files hold from its step on.
        self._events.write_event(Event(step=self._step + 1, session_log=SessionLog(status=SessionLog.START)))
        self.flush()
        return self

    def __exit__(self, *failure: object) -> None:
        self._events.close()
        if self._scratch:
            self._scratch.cleanup()

    def add(self, row: Mapping[str, float | None], samples: Iterable[Json] = ()) -> None:
        for file, line in [(self._metrics, row), *((self._samples, {"step": row["step"]} | each) for each in samples)]:
            self._lines.setdefault(file, []).append(json.dumps(line).encode() + b"\n")
        for tag in (tag for tag in row if tag != "step" and row[tag] is not None):
            self._events.write_event(Event(wall_time=time.time(), step=row["step"], summary=scalar(tag, row[tag])))
        if time.monotonic() > self._written_at + _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        for file, lines in self._lines.items():
            write_whole(file, b"".join(lines))
        self._events.flush()
        for file in Path(self._scratch.name).iterdir() if self._scratch else ():
            write_whole(self._board / file.name, file.read_bytes())
        self._written_at = time.monotonic()


def _step_of(line: bytes) -> int:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return -1
