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
    """Stops by an exception, so that a file being written is cleaned up; or, if XLA holds the thread, without one."""
    left, stops = threading.Event(), list[Interrupted]()

    def interrupt(number: int, frame: object) -> None:
        stops.append(Interrupted(f"stopped: {advice}", number))
        raise stops[0]

    def watch(signals: socket.socket) -> None:
        while number := signals.recv(1):
            if number[0] in _STOPPING and not left.wait(_PATIENCE_SECONDS):
                print(f"maze-jax: stopped: {advice}", file=sys.stderr, flush=True)
                os._exit(128 + number[0])

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Python runs a handler only between the main thread's instructions, but writes each signal here at once.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    earlier = signal.set_wakeup_fd(writer.fileno())
    watcher = threading.Thread(target=watch, args=(reader,), daemon=True)
    watcher.start()
    try:
        with _handled(interrupt):
            yield
        if stops:  # A library caught it.
            raise stops[0]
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
