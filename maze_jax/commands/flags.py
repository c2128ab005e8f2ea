"""Flags that do not go together."""

import argparse
from collections.abc import Sequence

from maze_jax.errors import InputError


def given_flags(arguments: argparse.Namespace, flags: Sequence[str]) -> list[str]:
    """Those that are on the command line. A zero counts."""
    values = {flag: getattr(arguments, flag, None) for flag in flags}
    return [flag for flag, value in values.items() if value is not None and value is not False]


def refuse_flags(arguments: argparse.Namespace, flags: Sequence[str], subject: str) -> None:
    if given := given_flags(arguments, flags):
        raise InputError(f"--{given[0]} does not apply to {subject}")
