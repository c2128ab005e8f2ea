"""Evaluation options: what a caller may ask of a stored run, beyond what its config says.

A product declares each of its options once, as a field of a subclass of `EvalOptions` that stands beside its config
keys. The keywords of `Run.evaluate` and the flags of `maze-jax eval` both come from those fields. Nothing here imports
JAX, so `--help` stays quick.
"""

import dataclasses
import math
import pkgutil
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from maze_jax.config.fields import convert
from maze_jax.config.registry import TASKS
from maze_jax.errors import InputError
from maze_jax.io.reader import Source, as_sources

T = TypeVar("T")
HeldOut = Literal["valid", "test"]
Verb = Literal["eval", "suite", "predict"]


@dataclasses.dataclass(frozen=True)
class Option:
    """The declaration of one option. `option` describes the attributes, and the field gives `name` and `kind`."""

    help: str
    least: float
    below: float
    verbs: Sequence[Verb]
    tasks: Sequence[str]
    generates: bool
    has_flag: bool
    name: str = ""
    kind: Any = None

    def convert(self, value: object, subject: str = "") -> object:
        """Returns a value, or its text, as this option's type. `subject` replaces the name in a refusal."""
        if self.name == "data":
            return as_sources(value)  # type: ignore[arg-type]
        return convert(subject or self.name, self.kind, value, self.least, self.below)


def option(
    default: T,
    help: str,
    *,
    least: float = -math.inf,
    below: float = math.inf,
    verbs: Sequence[Verb] = ("eval",),
    tasks: Sequence[str] = (),
    generates: bool = False,
    has_flag: bool = True,
) -> T:
    """Declares a field of an `EvalOptions` class.

    Args:
        default: None or False, which stand for "not given".
        help: the text that `--help` shows.
        least: the smallest value of a number.
        below: the bound that a number must stay below.
        verbs: where the option applies: in `Run.evaluate`, `Run.evaluate_suite` or `Run.predictions`.
        tasks: the tasks that take the option, if not all that use the class do.
        generates: whether the option asks for newly generated records, and so cannot go with `data`.
        has_flag: False if the command line has no flag for the option, or declares one by hand.
    """
    declared = Option(help, least, below, verbs, tasks, generates, has_flag)
    return dataclasses.field(default=default, metadata={"option": declared})


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """The options of every task."""

    split: HeldOut | None = option(None, "the split to score (default: test)")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Returns the declaration of each option, by name."""
        kinds = typing.get_type_hints(cls)
        return {
            field.name: dataclasses.replace(field.metadata["option"], name=field.name, kind=kinds[field.name])
            for field in dataclasses.fields(cls)
        }

    @classmethod
    def of(cls, **values: object) -> Self:
        """Returns the options with these values, whose types and bounds it checks."""
        declared = cls.declared()
        checked: dict[str, Any] = {
            name: declared[name].convert(value) for name, value in values.items() if value is not None
        }
        return cls(**checked)

    @property
    def generating(self) -> list[str]:
        """The given options that ask for newly generated records."""
        return [name for name, each in self.declared().items() if each.generates and is_given(getattr(self, name))]

    def refuse(self, names: Iterable[str], subject: str) -> None:
        """Raises `InputError` if one of these options is given."""
        for name in names:
            if is_given(getattr(self, name)):
                raise InputError(f"--{name} does not apply to {subject}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordOptions(EvalOptions):
    """The options of a task that scores records, from files or from its generator."""

    data: Sequence[Source] | None = option(None, "files, globs or folders of records", has_flag=False)
    family: tuple[str, ...] | None = option(
        None, "generate test mazes of these families, such as 16x16-rivers", generates=True
    )
    count: int | None = option(None, "how many records to generate", least=1, generates=True)
    seed: int | None = option(
        None, "the generated records' seed (default: the run's data.seed)", least=0, below=2**32, generates=True
    )

    def __post_init__(self) -> None:
        if self.data is not None:
            self.refuse([*self.generating, "split"], "--data, which names the records")


def is_given(value: object) -> bool:
    """Returns whether a caller set an option. A zero counts as set."""
    return value is not None and value is not False


def options_of(verb: Verb) -> dict[str, Option]:
    """Returns the options that any task takes in a verb. Tasks that use the same name share one flag."""
    found: dict[str, Option] = {}
    for task in TASKS:
        for name, declared in _options_class(task).declared().items():
            if verb in declared.verbs:
                found.setdefault(name, declared)
    return found


def parse_options(task: str, verb: Verb, values: Mapping[str, object]) -> Any:
    """Returns a caller's keywords as the task's own options. It refuses those that the task or the verb lacks."""
    known = options_of(verb)
    kind = _options_class(task)
    declared = kind.declared()
    given = {}
    for name, value in values.items():
        if name not in known:
            raise InputError(f"{name} is not an option of {verb}, which takes {', '.join(known)}")
        if not is_given(value):
            continue
        ours = declared.get(name)
        if ours is None or verb not in ours.verbs or (ours.tasks and task not in ours.tasks):
            raise InputError(f"--{name} does not apply to a run of the {task} task")
        given[name] = value
    return kind.of(**given)


def _options_class(task: str) -> type[EvalOptions]:
    return pkgutil.resolve_name(TASKS[task].options)
