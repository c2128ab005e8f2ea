"""The failures that reach a user as one plain message."""

import contextlib
import importlib.metadata
from collections.abc import Iterator
from types import ModuleType


class MazeJaxError(Exception):
    """A failure whose message is all a user needs."""

    exit_status = 3


class InputError(MazeJaxError, ValueError):
    """A bad file, config or command line."""

    exit_status = 2


class RunError(MazeJaxError):
    """Work that began and cannot go on, such as after a NaN or on a full disk."""


class Interrupted(MazeJaxError):
    """A signal stopped the work, and the work was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def optional_module(name: str, extra: str) -> ModuleType:
    """Imports a module that only an extra installs."""
    try:
        return importlib.import_module(name)
    except ImportError:
        # For a package that is installed, pip adds the extra's requirements and fetches no other maze-jax.
        package = "maze-jax" if any(importlib.metadata.distributions(name="maze-jax")) else "."
        raise InputError(f"this needs {name}: run `pip install '{package}[{extra}]'`") from None


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts the subject in front of any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
