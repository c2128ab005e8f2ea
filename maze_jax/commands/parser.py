"""The table of verbs, and the parsing of a command line.

Each verb is two functions that stand side by side: one declares its flags, and one hands them to the API and prints
what comes back. Nothing in `commands/` imports JAX until a verb runs, so help and refusals come at once.
"""

import argparse
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from absl import logging

import maze_jax
from maze_jax.commands import game, records, runs, training
from maze_jax.commands.flags import whole
from maze_jax.config.loading import bundled_presets
from maze_jax.errors import InputError

_OVERRIDE = "--config."
_NEGATED = "--noconfig."
_REPEATABLE = ("--data", "--train", "--valid", "--over")
_REPEATABLE_IN_SERVE = ("--workdir", "--player")
_CLUSTERS = ("slurm", "ompi", "gcetpu", "gketpu")  # These are JAX's names.


class Verb(NamedTuple):
    """A verb of the command line. `run` may return an exit status, and `joins` says that it can use many hosts."""

    summary: str
    add_flags: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int | None]
    joins: bool = False


VERBS = {
    "train": Verb("Train a model, or resume its run.", training.train_flags, training.train, joins=True),
    "sweep": Verb(
        "Train every combination of presets, seeds and values, and compare them.",
        training.sweep_flags,
        training.sweep,
        joins=True,
    ),
    "eval": Verb("Score a run on files, or on its own test split.", runs.eval_flags, runs.evaluate, joins=True),
    "predict": Verb(
        "Decode an answer for each record: one JSON line each, in order.", runs.predict_flags, runs.predict, joins=True
    ),
    "generate": Verb(
        "Write records in the released format, or the game's maze files.",
        records.generate_flags,
        records.generate,
        joins=True,
    ),
    "check": Verb(
        "Replay records through the environment, and count those that disagree.", records.check_flags, records.check
    ),
    "audit": Verb(
        "Count the validation records that training has seen, with duplicates and label errors.",
        records.audit_flags,
        records.audit,
    ),
    "suite": Verb(
        "Write the fixed suite as files, for a model in another framework.", records.suite_flags, records.suite
    ),
    "probe": Verb("Fit linear probes to each frame of a model's memory.", runs.probe_flags, runs.probe),
    "intervene": Verb(
        "Transplant or silence part of a model's memory, and see what its answer follows.",
        runs.intervene_flags,
        runs.intervene,
    ),
    "show": Verb("Show a maze and a walk; with a run, beside its frames and its belief.", runs.show_flags, runs.show),
    "play": Verb(
        "Score a player in the hidden game; or, with --workdir, play a world model's plans.", game.play_flags, game.play
    ),
    "serve": Verb(
        "Open a page to play, watch a player and test a model; and serve the game's HTTP API.",
        game.serve_flags,
        game.serve,
    ),
    "import": Verb(
        "Turn a checkpoint of the reference implementation into a run.", training.import_flags, training.import_run
    ),
    "solve": Verb("Have an AlphaMaze run solve one maze, and judge its answer.", runs.solve_flags, runs.solve),
    "export": Verb(
        "Write a run's model as one file to share or, for AlphaMaze, as a `transformers` folder.",
        runs.export_flags,
        runs.export,
    ),
    "report": Verb(
        "Compare runs over seeds and with the paper, as tables, a plot or a page.",
        training.report_flags,
        training.report,
    ),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Returns the flags of a command line, with every `--config.KEY=VALUE` in `overrides`."""
    # Any dotted key may be a flag, so argparse cannot know them all, and they are taken out first.
    words, overrides = _split_overrides(argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "train")
    arguments = _make_parser().parse_args(words, argparse.Namespace(overrides=overrides))

    if overrides and arguments.verb not in ("train", "sweep"):
        raise InputError(f"{_OVERRIDE}{next(iter(overrides))} is a flag of train and sweep, not of {arguments.verb}")
    varied = getattr(arguments, "over", None)
    if varied:
        arguments.over = dict(varied)
        if len(arguments.over) < len(varied):
            raise InputError("--over names a key twice; give all its values at once")
    return arguments


class _Parser(argparse.ArgumentParser):
    """Refuses with an `InputError` instead of exiting, and ends its help with the presets where they are of use."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def format_help(self) -> str:
        is_top = self.get_default("function") is None
        takes_config = any("--config" in action.option_strings for action in self._actions)
        return super().format_help() + (_list_presets() if is_top or takes_config else "")


def _make_parser() -> _Parser:
    parser = _Parser(prog="maze-jax", description=maze_jax.__doc__, epilog="The verb defaults to train.")
    parser.add_argument("--version", action="version", version=f"maze-jax {maze_jax.__version__}")
    subparsers = parser.add_subparsers(dest="verb", metavar="VERB")
    for name, verb in VERBS.items():
        subparser = subparsers.add_parser(name, help=verb.summary, description=verb.summary, allow_abbrev=False)
        subparser.set_defaults(function=verb.run, joins=verb.joins)
        subparser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        verb.add_flags(subparser)
        if verb.joins:
            _add_cluster_flags(subparser)
    return parser


def _add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many hosts").add_argument
    add("--distributed", action="store_true", help="join the cluster that JAX detects (TPU, GKE, Slurm)")
    add("--coordinator", metavar="HOST:PORT", help="join the cluster whose process 0 listens there")
    add("--num_processes", type=whole(1), metavar="N")
    add("--process_id", type=whole(0), metavar="I")
    add("--cluster", choices=_CLUSTERS, help="with --distributed: look for this kind alone")
    add("--heartbeat_timeout", type=whole(1), metavar="S", help="give a host up after this long (default: 60)")


def _list_presets() -> str:
    lines = ["", "configs and their presets, as --config=FILE[:preset]; --list_presets describes them:"]
    for file, presets in bundled_presets().items():
        names = ", ".join(preset or "(default)" for preset in presets)
        lines.append(f"  {file}")
        lines += textwrap.wrap(names, 78, initial_indent=" " * 6, subsequent_indent=" " * 6, break_on_hyphens=False)
    return "\n".join(lines) + "\n"


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str | bool]]:
    """Returns the words for argparse, and the config's overrides. It warns of a flag that is given twice."""
    rest: list[str] = []
    overrides: dict[str, str | bool] = {}
    earlier: dict[str, str | bool] = {}
    repeatable = _REPEATABLE_IN_SERVE if argv and argv[0] == "serve" else _REPEATABLE
    for words, flag, value in _with_values(argv):
        if flag.startswith(_OVERRIDE):
            overrides[flag.removeprefix(_OVERRIDE)] = value
        else:
            rest += words
        if flag and earlier.get(flag, value) != value and flag not in repeatable:
            logging.warning("%s=%s has no effect: the flag is given again.", flag, earlier[flag])
        earlier[flag] = value
    return rest, overrides


def _with_values(argv: Sequence[str]) -> Iterator[tuple[list[str], str, str | bool]]:
    """Yields each flag's words, name and value. A word that is no flag has an empty name."""
    remaining = list(argv)
    while remaining:
        word = remaining.pop(0)
        flag, equals, value = word.partition("=")
        if not word.startswith("--"):
            yield [word], "", ""
        elif flag.startswith(_NEGATED):
            if equals:
                raise InputError(f"{flag} takes no value")
            yield [word], flag.replace(_NEGATED, _OVERRIDE, 1), False
        elif equals:
            yield [word], flag, value
        elif remaining and not remaining[0].startswith("--"):
            value = remaining.pop(0)
            yield [word, value], flag, value
        else:
            yield [word], flag, True
