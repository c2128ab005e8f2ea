"""Where results go: standard output, as one JSON object or as text, and files. JAX is imported late."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.guard import is_output
from maze_jax.io.storage import as_path, write_whole
from maze_jax.reporting.reports import Report
from maze_jax.reporting.tables import printable

STILLS = (".png", ".svg", ".pdf")
ANIMATIONS = (".gif",)


def print_report(flags: Namespace, report: Report | None, *, instead: str | None = None, after: str = "") -> None:
    """Prints a report as JSON or as text, on one host. As text, `instead` replaces it and `after` follows it."""
    from maze_jax.devices.cluster import is_leader

    if report is None or not is_leader():
        return
    if flags.json:
        print(json.dumps(report.to_dict()), flush=True)
    else:
        print(instead or f"{report}{after}", flush=True)


def output_file(flags: Namespace, flag: str) -> epath.Path | None:
    """Returns the file that a flag names, if it is given. From here on, no reader takes it as an input."""
    from maze_jax.api.outputs import new_file

    name = getattr(flags, flag)
    if not name:
        return None
    if is_output(as_path(f"--{flag}", name)):
        raise InputError(f"{name} is named for two outputs")
    return new_file(name, overwrite=flags.overwrite)


def picture_file(flags: Namespace, flag: str, suffixes: Sequence[str] = STILLS) -> epath.Path | None:
    """Returns the file that a flag names, as `output_file` does. Its suffix must be one of these."""
    name = getattr(flags, flag)
    if name and PurePath(name).suffix.lower() not in suffixes:
        raise InputError(f"--{flag} must end in {' or '.join(suffixes)}")
    return output_file(flags, flag)


def picture_format(name: str) -> str:
    """Returns the format that a picture's name asks for, such as `png`."""
    return name.rpartition(".")[2].lower()


def write(file: epath.Path | None, make: Callable[[], object], what: str = "") -> str:
    """Writes the bytes or the figure that `make` returns, and returns a paragraph that says so."""
    if file is None:
        return ""
    from maze_jax.devices.cluster import on_leader
    from maze_jax.plot_style import encoded

    content: Any = make()
    on_leader(
        lambda: write_whole(file, content if isinstance(content, bytes) else encoded(content, file.suffix[1:].lower()))
    )
    return f"\n\n{what}: {printable(str(file))}"
