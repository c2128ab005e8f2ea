"""No output may be an input. A function declares what it will write before it reads, and every reader refuses that.

The declarations last until the innermost `outputs_guarded` ends. Outside of one, nothing is declared.
"""

import contextlib
import contextvars
import os
from collections.abc import Iterator

from maze_jax.errors import InputError

_OUTPUTS = contextvars.ContextVar[list[str] | None]("outputs", default=None)


@contextlib.contextmanager
def outputs_guarded() -> Iterator[None]:
    """Opens a scope for declared outputs, as a context or a decorator. The callers' outputs stay declared within it."""
    token = _OUTPUTS.set(list(declared_outputs()))
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


def declared_outputs() -> list[str]:
    return _OUTPUTS.get() or []


def declare_output(path: str | os.PathLike[str]) -> None:
    outputs = _OUTPUTS.get()
    if outputs is not None:
        outputs.append(os.fspath(path))


def is_output(path: str | os.PathLike[str]) -> bool:
    """Returns whether it is a declared output, by any name or link."""
    return any(_is_same(os.fspath(path), output) for output in declared_outputs())


def check_input(path: str | os.PathLike[str]) -> None:
    if is_output(path):
        raise InputError(f"{path} is an input, so it cannot be the output too")


def _is_same(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):  # noqa: PTH110 (unlike Path's, it never raises)
        return os.path.isfile(one) and os.path.samefile(one, other)  # noqa: PTH113, PTH121
    return os.path.realpath(one) == os.path.realpath(other)
