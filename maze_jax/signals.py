"""Turning SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import contextlib
import dataclasses
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from maze_jax.errors import Interrupted

_STOPPING = (signal.SIGINT, signal.SIGTERM)
_PATIENCE_SECONDS = 2
# Set where the process is ours. As a library we end none, least of all a notebook's.
MAY_END_PROCESS = threading.Event()


@dataclasses.dataclass
class StopRequest:
    signal_number: int = 0


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C does not wait. A second SIGTERM does, since launchers often repeat it."""
    request = StopRequest()

    def note(number: int, frame: object) -> None:
        if request.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal_number = number

    with _handled(note):
        yield request


@contextlib.contextmanager
def stop_at_once(advice: str) -> Iterator[None]:
    """Stops by an exception, so that a file being written is cleaned up."""
    stops: list[Interrupted] = []

    def interrupt(number: int, frame: object) -> None:
        stops.append(Interrupted(f"stopped: {advice}", number))
        raise stops[0]

    with _watched(advice) if MAY_END_PROCESS.is_set() else contextlib.nullcontext(), _handled(interrupt):
        yield
    if stops:  # A library caught it.
        raise stops[0]


@contextlib.contextmanager
def _watched(advice: str) -> Iterator[None]:
    """Ends the process if XLA holds the main thread for long after a signal."""
    left = threading.Event()

    def watch(signals: socket.socket) -> None:
        while number := signals.recv(1):
            if number[0] in _STOPPING and not left.wait(_PATIENCE_SECONDS):
                print(f"maze-jax: stopped: {advice}", file=sys.stderr, flush=True)
                os._exit(128 + number[0])

    # Python runs a handler only between the main thread's instructions, but writes each signal here at once.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    earlier = signal.set_wakeup_fd(writer.fileno())
    watcher = threading.Thread(target=watch, args=(reader,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        left.set()
        signal.set_wakeup_fd(earlier)
        writer.close()
        watcher.join()
        reader.close()


@contextlib.contextmanager
def _handled(handler: Callable[[int, object], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in _STOPPING if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
