"""Every verb's flags. Nothing here imports JAX, so help and refusals come at once."""

import argparse
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from absl import logging

import maze_jax
from maze_jax.commands import game
from maze_jax.commands.flags import add_option_flags
from maze_jax.config.loading import bundled_presets
from maze_jax.config.options import options_of
from maze_jax.errors import InputError

_OVERRIDE = "--config."
_NEGATED = "--noconfig."
_REPEATABLE = ("--data", "--train", "--valid", "--over")
_REPEATABLE_IN_SERVE = ("--workdir", "--player")
_CLUSTERS = ("slurm", "ompi", "gcetpu", "gketpu")  # JAX's names.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def format_help(self) -> str:
        takes_config = any("--config" in action.option_strings for action in self._actions)
        return super().format_help() + (_list_presets() if takes_config or not self.get_default("function") else "")


def _list_presets() -> str:
    lines = ["", "configs and their presets, as --config=FILE[:preset]; --list_presets describes them:"]
    for file, presets in bundled_presets().items():
        names = ", ".join(preset or "(default)" for preset in presets)
        lines += [
            f"  {file}",
            *textwrap.wrap(names, 78, initial_indent=" " * 6, subsequent_indent=" " * 6, break_on_hyphens=False),
        ]
    return "\n".join(lines) + "\n"


def _whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return convert


def _wholes(most: int) -> Callable[[str], list[int]]:
    return lambda text: [_whole(0, most)(part) for part in text.split(",")]


def _varied(text: str) -> tuple[str, list[str]]:
    """A comma inside brackets belongs to its value, as in `data.horizons=(1,2),(4,8)`."""
    key, _, listed = text.partition("=")
    values = [value.strip() for value in re.split(r",(?![^()\[\]]*[)\]])", listed)]
    if not key.strip() or not all(values):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=A,B,C")
    return key.strip().removeprefix("config."), values


def _make_parser() -> _Parser:
    parser = _Parser(prog="maze-jax", description=maze_jax.__doc__, epilog="The verb defaults to train.")
    parser.add_argument("--version", action="version", version=f"maze-jax {maze_jax.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB")

    def verb(name: str, summary: str, *, function: str = "", joins: bool = False) -> Callable[..., argparse.Action]:
        sub = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(function=function or name, joins=joins)
        if name != "predict":
            sub.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        if joins:
            add = sub.add_argument_group("many hosts").add_argument
            add("--distributed", action="store_true", help="join the cluster that JAX detects (TPU, GKE, Slurm)")
            add("--coordinator", metavar="HOST:PORT", help="join the cluster whose process 0 listens there")
            add("--num_processes", type=_whole(1), metavar="N")
            add("--process_id", type=_whole(0), metavar="I")
            add("--cluster", choices=_CLUSTERS, help="with --distributed: look for this kind alone")
            add("--heartbeat_timeout", type=_whole(1), metavar="S", help="give a host up after this long (default: 60)")
        return sub.add_argument

    def trust_flag(flag: Callable[..., argparse.Action]) -> None:
        flag("--trust_code", action="store_true", help="import the code of a run that you did not train")

    def curves_flags(flag: Callable[..., argparse.Action]) -> None:
        flag("--curves", metavar="FILE", help="draw the learning curves (.png, .svg or .pdf)")
        flag("--overwrite", action="store_true", help="replace an existing picture or page")

    def run_flags(flag: Callable[..., argparse.Action], *, required: bool = True) -> None:
        flag("--workdir", required=required, metavar="DIR", help="the run's folder, an exported file or builtin:NAME")
        flag("--checkpoint", choices=["best", "last", "first"], help="default: config.select; first is before training")
        trust_flag(flag)

    flag = verb("train", "Train a model, or resume its run.", joins=True)
    flag("--config", required=True, metavar="FILE[:preset]", help="override any key with --config.KEY=VALUE")
    flag("--workdir", metavar="DIR", help="the run's folder (default: under runs/)")
    flag("--profile", action="store_true", help="trace a few warm steps into the run's profile/, for XProf or Perfetto")
    flag("--dry_run", action="store_true", help="print the config, its cost and the time it would take; write nothing")
    flag("--list_presets", action="store_true", help="list the config's presets, with a line about each")
    trust_flag(flag)

    flag = verb("sweep", "Train every combination of presets, seeds and values, and compare them.", joins=True)
    flag("--config", required=True, metavar="FILE", help="override any key with --config.KEY=VALUE")
    flag(
        "--presets", type=lambda text: text.split(","), metavar="A,B", help="presets of that file, such as byte,spatial"
    )
    flag("--seeds", type=_wholes(2**32 - 1), metavar="0,1,2")
    flag("--sizes", type=_wholes(2**31 - 1), metavar="1000,4000", help="training records; 0 is the endless stream")
    flag(
        "--over",
        action="append",
        type=_varied,
        metavar="KEY=A,B",
        help="vary a key, and choose on validation; repeatable",
    )
    flag("--out", default="runs/sweep", metavar="DIR", help="gets a folder for each run (default: %(default)s)")
    curves_flags(flag)
    trust_flag(flag)

    flag = verb("eval", "Score a run on files, or on its own test split.", function="evaluate", joins=True)
    run_flags(flag, required=False)
    flag("--data", nargs="+", action="extend", metavar="FILE", help="files, globs or folders of records")
    flag("--suite", action="store_true", help="score the fixed suite")
    flag("--predictions", metavar="FILE", help="score these answers to --data, as `predict` writes them, not a run")
    flag("--foreign", action="store_true", help="with --predictions: the records are another simulator's")
    flag("--errors", metavar="FILE", help="write each wrong record there")
    flag("--overwrite", action="store_true", help="replace an existing --errors file")
    options = options_of("eval")
    add_option_flags(flag, options.values())

    flag = verb("predict", "Decode an answer for each record: one JSON line each, in order.", joins=True)
    run_flags(flag)
    add_option_flags(flag, options_of("predict").values())
    flag("--data", nargs="+", action="extend", required=True, metavar="FILE", help="records; targets may be absent")
    flag("--json", action="store_true", help="print one JSON object that holds all the lines")

    flag = verb("generate", "Write records in the released format, or the game's maze files.", joins=True)
    flag("--family", required=True, help="such as 3x4-rivers, stage:NAME, files:DIR, 5x5-dfs or sokoban; commas mix")
    flag(
        "--task",
        choices=["seq", "per_step", "text", "final_map", "alphamaze", "bundle"],
        help="default: seq, or final_map for a grid world",
    )
    flag(
        "--horizon",
        type=_whole(1),
        help="actions in a walk (default: seq 8, final_map 16, text at most 50)",
    )
    flag("--count", type=_whole(1), required=True)
    flag("--split", choices=["train", "valid", "test"], default="train")
    flag("--seed", type=_whole(0, 2**32 - 1), default=0)
    flag("--policy", choices=["random", "goal"], help="how walks choose their actions (default: random)")
    flag("--reply", choices=["direct", "step_by_step", "reset"], help="AlphaMaze (default: step_by_step)")
    flag("--spelling", choices=["bars", "blog"], help="AlphaMaze: <|up|>, the default, or <up>")
    flag("--levels", metavar="FILE", help="a grid world: begin the walks from this file's boards")
    flag("--out", required=True, metavar="PATH", help="a file (.gz to compress, - for standard output) or a folder")
    flag("--shard_size", type=_whole(1), metavar="N", help="write shards of N records and a manifest into --out")
    flag("--gzip", action="store_true", help="compress the shards")
    flag("--overwrite", action="store_true", help="replace what is there")

    flag = verb("check", "Replay records through the environment, and count those that disagree.")
    flag("files", nargs="+", metavar="FILE", help="files, globs, folders, or - for standard input")
    flag("--family", metavar="WORLD", help="the grid world of final-map records, such as sokoban")

    flag = verb("audit", "Count the validation records that training has seen, with duplicates and label errors.")
    for side in ("--train", "--valid"):
        flag(side, nargs="+", action="extend", required=True, metavar="A,B", help="files, globs or folders")
    flag("--foreign", action="store_true", help="the records are another simulator's, so leave their labels unchecked")
    flag("--family", metavar="WORLD", help="the grid world of final-map records, such as sokoban")

    flag = verb("suite", "Write the fixed suite as files, for a model in another framework.")
    flag("--task", choices=["seq", "text", "alphamaze"], default="seq")
    flag("--out", required=True, metavar="DIR")
    flag("--overwrite", action="store_true", help="replace files that are there")

    flag = verb("probe", "Fit linear probes to each frame of a model's memory.")
    run_flags(flag)
    add_option_flags(flag, [options[name] for name in ("family", "horizon", "count", "seed", "depth")])

    flag = verb("intervene", "Transplant or silence part of a model's memory, and see what its answer follows.")
    run_flags(flag)
    add_option_flags(flag, [options[name] for name in ("family", "horizon", "count", "seed")])
    flag("--at", type=_whole(1), metavar="N", help="edit after this many actions (default: half)")
    flag("--cells", help="all, players, others, or cells such as 0,1/1,1 (default: each of the first three)")
    flag("--channels", metavar="0,2-5", help="default: all")

    flag = verb("show", "Show a maze and a walk; with a run, beside its frames and its belief.")
    flag(
        "maze", nargs="?", metavar="FILE", help="a map, bundle or records; - for standard input (default: a test maze)"
    )
    run_flags(flag, required=False)
    flag("--player", metavar="NAME", help="let this player play the maze, such as builtin:explorer")
    flag("--record", type=_whole(1), metavar="N", help="which record of the file (default: 1)")
    flag("--family", help="of the generated maze, such as 6x8-rivers; or a grid world, such as sokoban")
    flag("--horizon", type=_whole(1), help="actions in the generated walk")
    flag("--seed", type=_whole(0, 2**32 - 1), help="picks the generated maze")
    flag("--actions", metavar="up,left", help="take this walk instead")
    flag("--out", metavar="FILE", help="a picture (.png, .svg or .pdf) or an animation (.gif)")
    flag("--overwrite", action="store_true", help="replace an existing picture")

    game.declare(verb, run_flags, _whole)

    flag = verb("import", "Turn a checkpoint of the reference implementation into a run.", function="import_run")
    flag("--checkpoint", required=True, metavar="FILE", help="a .pt or safetensors file")
    flag("--workdir", required=True, metavar="DIR")
    flag("--task", choices=["seq", "per_step", "text"], help="default: what the file says, or else seq")

    flag = verb("solve", "Have an AlphaMaze run solve one maze, and judge its answer.")
    run_flags(flag)
    flag("maze", nargs="?", metavar="FILE", help="a grid, a prompt or one record; - for standard input")
    flag("--seed", type=_whole(0, 2**32 - 1), help="picks the generated maze, if no file is given, and the samples")
    add_option_flags(flag, [options["temperature"]])
    flag("--animate", metavar="FILE.gif", help="draw the walk, move by move")
    flag("--overwrite", action="store_true", help="replace an existing animation")

    flag = verb("export", "Write a run's model as one file to share or, for AlphaMaze, as a `transformers` folder.")
    run_flags(flag)
    flag("--out", required=True, metavar="PATH", help="a .safetensors file or, for AlphaMaze, a folder")
    flag("--overwrite", action="store_true", help="replace a model that is there")

    flag = verb("report", "Compare runs over seeds and with the paper, as tables, a plot or a page.")
    flag("folders", nargs="+", metavar="DIR", help="run folders, or folders of them")
    flag("--format", choices=["markdown", "csv", "latex"], help="default: markdown; csv has the comparison alone")
    flag("--against", metavar="NAME", help="the runs that others are paired with (default: the first)")
    flag("--split", choices=["valid", "test"], help="the scores to compare (default: test)")
    flag("--html", metavar="FILE", help="also write one page with the tables, learning curves and wrong predictions")
    curves_flags(flag)
    flag("--plot", metavar="FILE", help="draw accuracy against board size and walk length (.png, .svg or .pdf)")
    flag("--family", choices=["keys", "rivers", "pits", "varied"], help="the plot's mazes (default: rivers)")
    flag("--count", type=_whole(1), help="mazes for each point of the plot (default: 200)")
    trust_flag(flag)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with every `--config.KEY=VALUE` in `overrides`."""
    plain = list[str]()
    overrides = dict[str, str | bool]()
    given = dict[str, str | bool]()
    repeatable = _REPEATABLE_IN_SERVE if argv and argv[0] == "serve" else _REPEATABLE
    for words, flag, value in _with_values(argv):
        if flag.startswith(_OVERRIDE):
            overrides[flag.removeprefix(_OVERRIDE)] = value
        else:
            plain += words
        if flag and given.get(flag, value) != value and flag not in repeatable:
            logging.warning("%s=%s has no effect: the flag is given again.", flag, given[flag])
        given[flag] = value
    if not plain or (plain[0].startswith("-") and plain[0] not in ("-h", "--help", "--version")):
        plain.insert(0, "train")
    arguments = _make_parser().parse_args(plain, argparse.Namespace(overrides=overrides))
    if overrides and arguments.verb not in ("train", "sweep"):
        raise InputError(f"{_OVERRIDE}{next(iter(overrides))} is a flag of train and sweep, not of {arguments.verb}")
    varied = getattr(arguments, "over", None)
    if varied:
        arguments.over = dict(varied)
        if len(arguments.over) < len(varied):
            raise InputError("--over names a key twice; give all its values at once")
    return arguments


def _with_values(argv: Sequence[str]) -> Iterator[tuple[Sequence[str], str, str | bool]]:
    """Each flag's words, name and value. A flag without a value is true, and false with `no` in front."""
    at = 0
    while at < len(argv):
        flag, has_value, value = argv[at].partition("=") if argv[at].startswith("--") else ("", "=", "")
        if flag.startswith(_NEGATED):
            if has_value:
                raise InputError(f"{flag} takes no value")
            yield argv[at : (at := at + 1)], flag.replace(_NEGATED, _OVERRIDE, 1), False
        elif has_value or at + 1 == len(argv) or argv[at + 1].startswith("--"):
            yield argv[at : (at := at + 1)], flag, value if has_value else True
        else:
            yield argv[at : (at := at + 2)], flag, argv[at - 1]
