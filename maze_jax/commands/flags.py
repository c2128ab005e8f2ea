"""The flags of evaluation options, flags that do not go together, and flags that have no effect."""

import argparse
import functools
import typing
from collections.abc import Callable, Iterable, Sequence

from absl import logging

from maze_jax.config.options import Option, is_given
from maze_jax.errors import InputError

# A flag does nothing without one of these, in the verbs that have them.
_NEEDS = {
    "overwrite": ("out", "errors", "animate", "html", "plot", "curves"),
    "checkpoint": ("workdir",),
    "trust_code": ("config", "workdir", "player", "html", "plot"),
    "cluster": ("distributed",),
    "heartbeat_timeout": ("distributed", "coordinator"),
    "family": ("plot",),
    "count": ("plot",),
    "game": ("out",),
    "foreign": ("predictions",),
}


def add_option_flags(add_flag: Callable[..., argparse.Action], options: Iterable[Option]) -> None:
    """Declares a flag for each of these evaluation options."""
    for option in options:
        if not option.has_flag:
            continue
        if option.kind is bool:
            add_flag(f"--{option.name}", action="store_true", help=option.help)
            continue
        # The type is `X | None`. If X is a Literal, its members are the choices.
        kind = typing.get_args(option.kind)[0]
        choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else None
        add_flag(f"--{option.name}", type=functools.partial(_convert, option), choices=choices, help=option.help)


def _convert(option: Option, text: str) -> object:
    try:
        return option.convert(text, "its value")
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None  # Of a ValueError, argparse drops the message.


def given_flags(arguments: argparse.Namespace, flags: Sequence[str]) -> list[str]:
    """Returns those of the flags that are on the command line."""
    return [flag for flag in flags if is_given(getattr(arguments, flag, None))]


def refuse_flags(arguments: argparse.Namespace, flags: Sequence[str], subject: str) -> None:
    given = given_flags(arguments, flags)
    if given:
        raise InputError(f"--{given[0]} does not apply to {subject}")


def warn_of_flags(arguments: argparse.Namespace, flags: Sequence[str], reason: str) -> None:
    for flag in given_flags(arguments, flags):
        logging.warning("--%s has no effect %s.", flag, reason)


def warn_of_lone_flags(arguments: argparse.Namespace) -> None:
    """Warns of each flag that has no effect without, or beside, another."""
    for flag, partners in _NEEDS.items():
        offered = [partner for partner in partners if hasattr(arguments, partner)]
        if offered and not given_flags(arguments, offered):
            warn_of_flags(arguments, [flag], "without " + " or ".join(f"--{partner}" for partner in offered))
    if arguments.verb == "sweep" and not arguments.curves:
        warn_of_flags(arguments, ["overwrite"], "without --curves: a sweep never replaces a run")
    if getattr(arguments, "list_presets", False):
        warn_of_flags(arguments, ["workdir", "profile", "dry_run"], "with --list_presets")
        for key in arguments.overrides:
            logging.warning("--config.%s has no effect with --list_presets.", key)
    elif getattr(arguments, "dry_run", False):
        warn_of_flags(arguments, ["workdir", "profile"], "with --dry_run")
    if getattr(arguments, "json", False):
        warn_of_flags(arguments, ["format"], "with --json")
