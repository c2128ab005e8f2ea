"""The flags that verbs share, flags that do not go together, and flags that have no effect."""

import argparse
import functools
import typing
from collections.abc import Callable, Sequence

from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.options import Option, Verb, is_given, options_of
from maze_jax.errors import InputError

MAX_INT = 2**31 - 1
MAX_SEED = 2**32 - 1
# A flag does nothing without one of these, in the verbs that have them.
_NEEDS = {
    "overwrite": ("out", "errors", "animate", "html", "plot", "curves", "by_size"),
    "checkpoint": ("workdir",),
    "trust_code": ("config", "workdir", "player", "html", "plot"),
    "cluster": ("distributed",),
    "heartbeat_timeout": ("distributed", "coordinator"),
    "family": ("plot",),
    "count": ("plot",),
    "game": ("out",),
    "foreign": ("predictions",),
}


def whole(minimum: int, maximum: int = MAX_INT) -> Callable[[str], int]:
    """Returns the argparse type of a whole number in this range."""

    def convert(text: str) -> int:
        if not text.strip().isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {minimum} to {maximum}")
        return int(text)

    return convert


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust_code",
        action="store_true",
        help="import the code of an export or of another's run",
    )


def add_run_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Declares the flags that name a stored run."""
    add = parser.add_argument
    add("--workdir", required=required, metavar="DIR", help="the run's folder, an exported file or builtin:NAME")
    add("--checkpoint", choices=["best", "last", "first"], help="default: config.select; first is before training")
    add_trust_flag(parser)


def add_option_flags(parser: argparse.ArgumentParser, verb: Verb, only: Sequence[str] | None = None) -> None:
    """Declares a flag for each evaluation option that any task takes in a verb, or for `only` those named."""
    for name, option in options_of(verb).items():
        if not option.has_flag or (only is not None and name not in only):
            continue
        if option.kind is bool:
            parser.add_argument(f"--{name}", action="store_true", help=option.help)
            continue
        # The type is `X | None`. If X is a Literal, its members are the choices.
        kind = typing.get_args(option.kind)[0]
        choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else None
        parser.add_argument(f"--{name}", type=functools.partial(_convert, option), choices=choices, help=option.help)


def _convert(option: Option, text: str) -> object:
    try:
        return option.convert(text, "its value")
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None  # Of a ValueError, argparse drops the message.


def given_flags(arguments: argparse.Namespace, flags: Sequence[str]) -> list[str]:
    """Returns those of the flags that are on the command line."""
    return [flag for flag in flags if is_given(getattr(arguments, flag, None))]


def given_options(arguments: argparse.Namespace, *flags: str) -> Json:
    """Returns those of the flags that are on the command line, as keywords. The API's defaults stand for the rest."""
    return {flag: getattr(arguments, flag) for flag in given_flags(arguments, flags)}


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
    if arguments.verb == "sweep" and not given_flags(arguments, ["curves", "by_size"]):
        warn_of_flags(arguments, ["overwrite"], "without --curves or --by_size: a sweep never replaces a run")
    if getattr(arguments, "list_presets", False):
        warn_of_flags(arguments, ["workdir", "profile", "dry_run"], "with --list_presets")
        for key in arguments.overrides:
            logging.warning("--config.%s has no effect with --list_presets.", key)
    elif getattr(arguments, "dry_run", False):
        warn_of_flags(arguments, ["workdir", "profile"], "with --dry_run")
    if getattr(arguments, "json", False):
        warn_of_flags(arguments, ["format"], "with --json")
