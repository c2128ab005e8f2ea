"""What a caller may ask of a stored run beyond its config. `Run.evaluate` describes each field."""

import dataclasses
import typing
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from maze_jax.config.fields import bounded, convert
from maze_jax.errors import InputError
from maze_jax.io.reader import Source, as_sources

GENERATOR_OPTIONS = ("family", "horizon", "count", "seed", "policy")


@dataclasses.dataclass(frozen=True)
class Request:
    data: Sequence[Source] | None = None
    split: Literal["valid", "test"] | None = None
    family: tuple[str, ...] | None = None
    horizon: int | None = bounded(None, 1)
    count: int | None = bounded(None, 1)
    seed: int | None = bounded(None, 0, 2**32)
    policy: Literal["random", "goal"] | None = None
    depth: int | None = bounded(None, 1)
    context: Literal["map", "start"] | None = None
    free_running: bool = False
    certify: bool = False
    temperature: float | None = bounded(None, 0)
    max_tokens: int | None = bounded(None, 1)
    any_level: bool = False
    samples: int | None = bounded(None, 1, 1025)
    mistakes: bool = False
    questions: bool = False
    other_maze: bool = False

    @classmethod
    def of(cls, data: Source | Iterable[Source] | None = None, **options: object) -> "Request":
        """Checks the options' types."""
        kinds, limits = typing.get_type_hints(cls), {field.name: field.metadata for field in dataclasses.fields(cls)}
        checked = {name: convert(name, kinds[name], value, **limits[name]) for name, value in options.items()}
        request = cls(None if data is None else as_sources(data), **checked)
        if data is not None:
            request.refuse((*GENERATOR_OPTIONS, "split", "any_level"), "--data, which names the records")
        return request

    def given(self, names: Iterable[str]) -> list[str]:
        """A zero counts."""
        return [name for name in names if getattr(self, name) is not None and getattr(self, name) is not False]

    def refuse(self, names: Iterable[str], subject: str) -> None:
        if given := self.given(names):
            raise InputError(f"--{given[0]} does not apply to {subject}")

    def allow(self, names: Collection[str], task: str) -> None:
        self.refuse(
            (field.name for field in dataclasses.fields(self) if field.name not in names), f"a run of the {task} task"
        )
