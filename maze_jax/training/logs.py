"""`metrics.jsonl` and TensorBoard events. Files are written whole, since an object store cannot append."""

import json
import struct
import time
from typing import Any

from etils import epath
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import masked_crc32c

from maze_jax.formats.storage import write_whole

_EVENTS = "events.out.tfevents."
_SECONDS_BETWEEN_WRITES = 10


class MetricLog:
    """One line for each logged step. Opening it drops whatever came after the step that the run resumes from."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._file, self._board = folder / "metrics.jsonl", folder / "tensorboard"
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        self._lines = [line + b"\n" for line in lines if _step_of(line) in range(step + 1)]
        self._events: list[event_pb2.Event] = []
        for file in self._board.iterdir() if self._board.exists() else []:
            if file.name.startswith(_EVENTS) and int(file.name.removeprefix(_EVENTS)) > step:
                file.unlink()
        self.flush()

    def add(self, row: dict[str, Any]) -> None:
        self._lines.append(json.dumps(row).encode() + b"\n")
        values = [summary_pb2.Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if tag != "step"]
        summary = summary_pb2.Summary(value=values)
        self._events.append(event_pb2.Event(wall_time=time.time(), step=row["step"], summary=summary))
        if time.monotonic() > self._written_at + _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        """Call it before each checkpoint: then no event file spans a step that a run can resume from."""
        write_whole(self._file, b"".join(self._lines))
        if self._events:
            header = event_pb2.Event(wall_time=self._events[0].wall_time, file_version="brain.Event:2")
            content = b"".join(_framed(event.SerializeToString()) for event in [header, *self._events])
            write_whole(self._board / f"{_EVENTS}{self._events[0].step:010d}", content)
        self._events, self._written_at = [], time.monotonic()


def _step_of(line: bytes) -> int:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return -1


def _framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", masked_crc32c(length)) + payload + struct.pack("<I", masked_crc32c(payload))
