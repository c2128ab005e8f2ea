"""An object that lives in a new interpreter. JAX hangs in a process that was forked after it had started."""

import functools
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

from maze_jax.errors import RunError


class InOwnProcess:
    """Makes `factory(*arguments)` in a new process on the CPU, and forwards calls of its methods there.

    A vector environment's workers are daemons, to which `multiprocessing` allows no children; hence `subprocess`.
    """

    def __init__(self, factory: Callable[..., object], *arguments: object) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment)
        self._request(factory, *arguments)

    def __getattr__(self, method: str) -> Callable[..., object]:
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._request, method)

    def close(self) -> None:
        """Ends the process. It also ends by itself when this one does."""
        self._connection.close()
        self._process.wait()

    def _request(self, target: object, *arguments: object) -> object:
        try:
            self._connection.send((target, arguments))
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            raise RunError(f"the game's process ended with status {self._process.wait()}") from None
        if error:
            raise error
        return result


def _serve(connection: Connection) -> None:
    """The first request makes the object, and each later one names a method of it."""
    made = None
    while True:
        try:
            target, arguments = connection.recv()
        except EOFError:
            return
        try:
            if made is None:
                made = target(*arguments)
                connection.send((None, None))
            else:
                connection.send((getattr(made, target)(*arguments), None))
        except Exception as error:  # The caller raises it.
            connection.send((None, error))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the program that trains.
    _serve(Connection(int(sys.argv[1])))
