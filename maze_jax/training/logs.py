"""`metrics.jsonl` and TensorBoard events."""

import json
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import masked_crc32c

from maze_jax.formats.storage import is_remote, write_whole

_EVENTS = "events.out.tfevents."
_OUR_EVENTS = re.compile(re.escape(_EVENTS) + "[0-9]{10}")
_SECONDS_BETWEEN_WRITES = 10


class MetricLog:
    """One line for each logged step. Opening it drops whatever came after the step that the run resumes from."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._file, board = folder / "metrics.jsonl", folder / "tensorboard"
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        self._lines = [line + b"\n" for line in lines if _step_of(line) in range(step + 1)]
        for file in list(board.iterdir()) if board.exists() else []:
            if _OUR_EVENTS.fullmatch(file.name):
                _cut_events(file, step)
        self._event_file = board / f"{_EVENTS}{step + 1:010d}"
        self._events = [_framed(event_pb2.Event(wall_time=time.time(), file_version="brain.Event:2"))]
        self._events_written = 0
        self.flush()

    def add(self, row: dict[str, Any]) -> None:
        self._lines.append(json.dumps(row).encode() + b"\n")
        tags = [tag for tag in row if tag != "step" and row[tag] is not None]
        summary = summary_pb2.Summary(value=[summary_pb2.Summary.Value(tag=tag, simple_value=row[tag]) for tag in tags])
        self._events.append(_framed(event_pb2.Event(wall_time=time.time(), step=row["step"], summary=summary)))
        if time.monotonic() > self._written_at + _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        write_whole(self._file, b"".join(self._lines))
        if len(self._events) > max(self._events_written, 1):
            # TensorBoard keeps a local file open, and would miss its replacement. An object store cannot append.
            if self._events_written and not is_remote(self._event_file):
                with Path(self._event_file).open("ab") as file:
                    file.writelines(self._events[self._events_written :])
            else:
                write_whole(self._event_file, b"".join(self._events))
            self._events_written = len(self._events)
        self._written_at = time.monotonic()


def _step_of(line: bytes) -> int:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return -1


def _cut_events(file: epath.Path, step: int) -> None:
    """A file's name has a step that none of its events precedes."""
    content = file.read_bytes() if int(file.name.removeprefix(_EVENTS)) <= step else b""
    kept = b"".join(_framed(event) for event in _whole_events(content) if event.step <= step)
    if not kept or kept != content:
        file.unlink()  # First, so that nothing is written through a link.
        if kept:
            write_whole(file, kept)


def _whole_events(content: bytes) -> Iterator[event_pb2.Event]:
    at = 0
    while at + 16 <= len(content):
        end = at + 12 + struct.unpack_from("<Q", content, at)[0]
        if content[end : end + 4] != struct.pack("<I", masked_crc32c(payload := content[at + 12 : end])):
            return
        yield event_pb2.Event.FromString(payload)
        at = end + 4


def _framed(event: event_pb2.Event) -> bytes:
    length = struct.pack("<Q", len(payload := event.SerializeToString()))
    return length + struct.pack("<I", masked_crc32c(length)) + payload + struct.pack("<I", masked_crc32c(payload))
