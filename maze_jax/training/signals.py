"""Turning SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Callable, Iterator

from maze_jax.errors import Interrupted

_STOPPING = (signal.SIGINT, signal.SIGTERM)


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
    """Stops at once, but by an exception, so that a file being written is cleaned up."""

    def interrupt(number: int, frame: object) -> None:
        raise Interrupted(f"stopped: {advice}", number)

    with _handled(interrupt):
        yield


@contextlib.contextmanager
def _handled(handler: Callable[[int, object], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in _STOPPING if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
