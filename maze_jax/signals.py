"""Turning SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Callable, Iterator

from maze_jax.errors import Interrupted

_STOPPING = (signal.SIGINT, signal.SIGTERM)
# Set where the process is ours. As a library we end none, least of all a notebook's.
MAY_END_PROCESS = threading.Event()


@dataclasses.dataclass
class StopRequest:
    signal_number: int = 0


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Gives a flag that a signal sets. A second Ctrl-C does not wait; a second SIGTERM does, as launchers repeat it."""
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

    with _handled(interrupt):
        yield
    if stops:  # A library caught it.
        raise stops[0]


def exit_on_signal() -> contextlib.AbstractContextManager[None]:
    """Lets a signal end our own process at once. Python would run no handler while XLA compiles."""
    return _handled(signal.SIG_DFL) if MAY_END_PROCESS.is_set() else contextlib.nullcontext()


@contextlib.contextmanager
def _handled(handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in _STOPPING if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
