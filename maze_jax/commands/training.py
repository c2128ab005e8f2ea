"""The verbs that make runs and compare them: `train`, `sweep`, `import` and `report`."""

import argparse
import contextlib
import json
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from etils import epath

import maze_jax
from maze_jax.commands.flags import MAX_INT, MAX_SEED, add_trust_flag, given_options, whole
from maze_jax.commands.output import output_file, picture_file, print_report, write
from maze_jax.commands.process import start_jax
from maze_jax.config.loading import ConfigFile, Overrides, read_config
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, RunError
from maze_jax.experiments.plan import default_workdir, plan_sweep
from maze_jax.reporting.tables import printable_lines

if TYPE_CHECKING:
    from maze_jax.experiments.report import Comparison


def train_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, metavar="FILE[:preset]", help="override any key with --config.KEY=VALUE")
    add("--workdir", metavar="DIR", help="the run's folder (default: under runs/)")
    add("--profile", action="store_true", help="trace a few warm steps into the run's profile/, for XProf or Perfetto")
    add("--dry_run", action="store_true", help="print the config, its cost and the time it would take; write nothing")
    add("--list_presets", action="store_true", help="list the config's presets, with a line about each")
    add_trust_flag(parser)


def train(flags: Namespace) -> None:
    if flags.list_presets:
        _print_presets(flags)
        return
    file = read_config(flags.config)
    config = file.load_any_version(flags.overrides)
    if flags.dry_run:
        start_jax(flags, config)
        print_report(flags, maze_jax.dry_run(file, flags.overrides, trust_code=flags.trust_code))
        return
    start_jax(flags, config, *_stored_configs(file, flags.overrides, flags.workdir))
    from maze_jax.api.training import train_in_folder

    trained = train_in_folder(file, flags.workdir, flags.overrides, profile=flags.profile, trust_code=flags.trust_code)
    print_report(flags, trained.result)


def sweep_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, metavar="FILE", help="override any key with --config.KEY=VALUE")
    add(
        "--presets", type=lambda text: text.split(","), metavar="A,B", help="presets of that file, such as byte,spatial"
    )
    add("--seeds", type=_wholes(MAX_SEED), metavar="0,1,2")
    add("--sizes", type=_wholes(MAX_INT), metavar="1000,4000", help="training records; 0 is the endless stream")
    add(
        "--over",
        action="append",
        type=_varied,
        metavar="KEY=A,B",
        help="vary a key, and choose on validation; repeatable",
    )
    add("--out", default="runs/sweep", metavar="DIR", help="gets a folder for each run (default: %(default)s)")
    _add_chart_flags(parser)
    add_trust_flag(parser)


def sweep(flags: Namespace) -> int:
    options = given_options(flags, "presets", "seeds", "sizes", "over", "overrides")
    if flags.by_size and len(set(flags.sizes or ())) < 2:
        raise InputError("--by_size needs at least two --sizes")
    file = read_config(flags.config)
    configs = []
    for name, run in plan_sweep(file, **options).items():
        configs += [run.config, *_stored_configs(run.file, run.overrides, epath.Path(flags.out) / name)]
    start_jax(flags, *configs)
    curves = picture_file(flags, "curves")
    by_size = picture_file(flags, "by_size")
    compared = maze_jax.sweep(file, flags.out, **options, trust_code=flags.trust_code)
    print_report(flags, compared, after=_draw_charts(compared, curves, by_size))
    return RunError.exit_status if compared.failures else 0


def import_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", required=True, metavar="FILE", help="a .pt or safetensors file")
    add("--workdir", required=True, metavar="DIR")
    add("--task", choices=["seq", "per_step", "text"], help="default: what the file says, or else seq")


def import_run(flags: Namespace) -> None:
    print_report(flags, maze_jax.import_run(flags.checkpoint, flags.workdir, flags.task))


def report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="run folders, folders of them, or exported models")
    add("--format", choices=["markdown", "csv", "latex"], help="default: markdown; csv has the comparison alone")
    add("--against", metavar="NAME", help="the runs that others are paired with (default: the first)")
    add("--split", choices=["valid", "test"], help="the scores to compare (default: test)")
    add("--html", metavar="FILE", help="also write one page with the tables, learning curves and wrong predictions")
    _add_chart_flags(parser)
    add("--plot", metavar="FILE", help="draw accuracy against board size and walk length (.png, .svg or .pdf)")
    add("--family", choices=["keys", "rivers", "pits", "varied"], help="the plot's mazes (default: rivers)")
    add("--count", type=whole(1), help="mazes for each point of the plot (default: 200)")
    add_trust_flag(parser)


def report(flags: Namespace) -> None:
    from maze_jax.runs.model_file import find_run

    plot = picture_file(flags, "plot")
    page = output_file(flags, "html")
    curves = picture_file(flags, "curves")
    by_size = picture_file(flags, "by_size")
    start_jax(flags)
    options = given_options(flags, "against", "split", "count", "trust_code")
    if plot:
        options["extrapolate"] = flags.family or "rivers"
    compared = maze_jax.report(flags.folders, **options)
    for run in compared.runs:  # No output may replace a file that one of the runs was made from.
        find_run(run.workdir).read().inputs.check()

    text = None
    if flags.format == "csv":
        text = compared.csv()
    elif flags.format == "latex":
        text = compared.latex()
    write(plot, lambda: compared.plot)
    write(page, lambda: compared.page(trust_code=flags.trust_code).encode())
    print_report(flags, compared, instead=text, after=_draw_charts(compared, curves, by_size))


def _stored_configs(file: ConfigFile, overrides: Overrides, workdir: epath.PathLike | None) -> Iterator[Config]:
    """Yields the config of any run that may resume under a former preset. The devices must divide its batch too."""
    from maze_jax.runs.folder import RunFolder

    for former in file.former_versions():
        with contextlib.suppress(InputError):  # There is no such run, or training will say what is wrong with it.
            yield RunFolder(workdir or default_workdir(former, overrides)).config()


def _draw_charts(compared: "Comparison", curves: epath.Path | None, by_size: epath.Path | None) -> str:
    """Writes the charts that were asked for, and returns a paragraph about each."""
    about_curves = write(curves, compared.learning_curves, "Learning curves")
    return about_curves + write(by_size, compared.accuracy_by_size, "Accuracy by size")


def _print_presets(flags: Namespace) -> None:
    presets = maze_jax.presets(flags.config)
    if flags.json:
        print(json.dumps({"presets": presets}))
        return
    described = {name or "(default)": text for name, text in presets.items()}
    width = max(len("(default)"), *map(len, described))
    print(printable_lines("\n".join(f"{name:{width}}  {text}" for name, text in described.items())))


def _add_chart_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--curves", metavar="FILE", help="draw the learning curves (.png, .svg or .pdf)")
    parser.add_argument("--by_size", metavar="FILE", help="draw accuracy against the size of the training set")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing picture or page")


def _wholes(maximum: int) -> Callable[[str], list[int]]:
    return lambda text: [whole(0, maximum)(part) for part in text.split(",")]


def _varied(text: str) -> tuple[str, list[str]]:
    """Parses `KEY=A,B,C`. A comma inside brackets belongs to its value, as in `data.horizons=(1,2),(4,8)`."""
    key, _, listed = text.partition("=")
    values = [value.strip() for value in re.split(r",(?![^()\[\]]*[)\]])", listed)]
    if not key.strip() or not all(values):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=A,B,C")
    return key.strip().removeprefix("config."), values
