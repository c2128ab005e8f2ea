"""No output may be an input. A verb declares the files that it will replace, and every reader refuses those."""

import contextlib
import contextvars
import os
from collections.abc import Iterator

from maze_jax.errors import InputError

_OUTPUTS = contextvars.ContextVar[tuple[str, ...]]("outputs", default=())


@contextlib.contextmanager
def outputs_guarded() -> Iterator[None]:
    token = _OUTPUTS.set(())
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


def declare_output(path: os.PathLike[str]) -> None:
    if any(_is_same(os.fspath(path), output) for output in _OUTPUTS.get()):
        raise InputError(f"{path} is named for two outputs")
    _OUTPUTS.set((*_OUTPUTS.get(), os.fspath(path)))


def check_input(path: str | os.PathLike[str]) -> None:
    if any(_is_same(os.fspath(path), output) for output in _OUTPUTS.get()):
        raise InputError(f"{path} is an input, so it cannot be the output too")


def _is_same(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):  # noqa: PTH110 (unlike Path's, it never raises)
        return os.path.isfile(one) and os.path.samefile(one, other)  # noqa: PTH113, PTH121
    return os.path.realpath(one) == os.path.realpath(other)
