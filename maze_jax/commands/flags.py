"""Flags that do not go together, and flags and keys that have no effect."""

import argparse
from collections.abc import Sequence

from absl import logging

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


def given_flags(arguments: argparse.Namespace, flags: Sequence[str]) -> list[str]:
    """Those that are on the command line. A zero counts."""
    values = {flag: getattr(arguments, flag, None) for flag in flags}
    return [flag for flag, value in values.items() if value is not None and value is not False]


def refuse_flags(arguments: argparse.Namespace, flags: Sequence[str], subject: str) -> None:
    if given := given_flags(arguments, flags):
        raise InputError(f"--{given[0]} does not apply to {subject}")


def warn_of_flags(arguments: argparse.Namespace, flags: Sequence[str], reason: str) -> None:
    for flag in given_flags(arguments, flags):
        logging.warning("--%s has no effect %s.", flag, reason)


def warn_of_lone_flags(arguments: argparse.Namespace) -> None:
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
