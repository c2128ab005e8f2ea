"""The verbs that use a stored run's model: `eval`, `predict`, `probe`, `intervene`, `show`, `solve` and `export`."""

from argparse import ArgumentParser, Namespace

import maze_jax
from maze_jax.commands.flags import MAX_SEED, add_option_flags, add_run_flags, given_options, refuse_flags, whole
from maze_jax.commands.output import ANIMATIONS, STILLS, output_file, picture_file, picture_format, print_report, write
from maze_jax.commands.process import start_jax
from maze_jax.config.options import options_of
from maze_jax.errors import InputError
from maze_jax.io.storage import json_lines

_WALK_OPTIONS = ("family", "horizon", "count", "seed")


def open_run(flags: Namespace) -> "maze_jax.Run":
    """Starts JAX to suit the run that the flags name, and loads it."""
    from maze_jax.runs.model_file import find_run

    start_jax(flags, find_run(flags.workdir).config())
    return maze_jax.load_run(flags.workdir, flags.checkpoint, trust_code=flags.trust_code)


def eval_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_flags(parser, required=False)
    add("--data", nargs="+", action="extend", metavar="FILE", help="files, globs or folders of records")
    add("--suite", action="store_true", help="score the fixed suite")
    add("--predictions", metavar="FILE", help="score these answers to --data, as `predict` writes them, not a run")
    add("--foreign", action="store_true", help="with --predictions: the records are another simulator's")
    add("--errors", metavar="FILE", help="write each wrong record there")
    add("--overwrite", action="store_true", help="replace an existing --errors file")
    add_option_flags(parser, "eval")


def evaluate(flags: Namespace) -> None:
    names = list(options_of("eval"))
    if flags.predictions:
        need_a_model = [name for name in names if name not in ("data", "depth")]
        refuse_flags(flags, ["workdir", "checkpoint", "suite", *need_a_model], "--predictions, which need no model")
        if not flags.data:
            raise InputError("--predictions needs --data=FILE, the records that they answer")
    elif not flags.workdir:
        raise InputError("eval needs --workdir=DIR, or --predictions=FILE")

    if flags.suite:
        of_suite = options_of("suite")
        refuse_flags(flags, ["errors", *(name for name in names if name not in of_suite)], "--suite, which is fixed")
        print_report(flags, open_run(flags).evaluate_suite(**given_options(flags, *of_suite)))
        return

    errors = output_file(flags, "errors")
    if flags.predictions:
        start_jax(flags)
        options = given_options(flags, "depth", "foreign")
        scores = maze_jax.score_predictions(flags.predictions, flags.data, **options, mistakes=bool(errors))
    else:
        scores = open_run(flags).evaluate(**given_options(flags, *names), mistakes=bool(errors))
    write(errors, lambda: json_lines(each.to_dict() for each in scores.mistakes or ()))
    print_report(flags, scores)


def predict_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_flags(parser)
    add("--data", nargs="+", action="extend", required=True, metavar="FILE", help="records; targets may be absent")
    add_option_flags(parser, "predict")


def predict(flags: Namespace) -> None:
    options = given_options(flags, *options_of("predict"))
    print_report(flags, open_run(flags).predictions(flags.data, **options))


def probe_flags(parser: ArgumentParser) -> None:
    add_run_flags(parser)
    add_option_flags(parser, "eval", only=[*_WALK_OPTIONS, "depth"])


def probe(flags: Namespace) -> None:
    options = given_options(flags, *_WALK_OPTIONS, "depth")
    print_report(flags, open_run(flags).probe(**options))


def intervene_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_flags(parser)
    add_option_flags(parser, "eval", only=_WALK_OPTIONS)
    add("--at", type=whole(1), metavar="N", help="edit after this many actions (default: half)")
    add("--cells", help="all, players, others, or cells such as 0,1/1,1 (default: each of the first three)")
    add("--channels", metavar="0,2-5", help="default: all")


def intervene(flags: Namespace) -> None:
    options = given_options(flags, *_WALK_OPTIONS, "at", "cells", "channels")
    print_report(flags, open_run(flags).intervene(**options))


def show_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("maze", nargs="?", metavar="FILE", help="a map, bundle or records; - for standard input (default: a test maze)")
    add_run_flags(parser, required=False)
    add("--player", metavar="NAME", help="let this player play the maze, such as builtin:explorer")
    add("--record", type=whole(1), metavar="N", help="which record of the file (default: 1)")
    add("--family", help="of the generated maze, such as 6x8-rivers; or a grid world, such as sokoban")
    add("--horizon", type=whole(1), help="actions in the generated walk")
    add("--seed", type=whole(0, MAX_SEED), help="picks the generated maze")
    add("--actions", metavar="up,left", help="take this walk instead")
    add("--out", metavar="FILE", help="a picture (.png, .svg or .pdf) or an animation (.gif)")
    add("--overwrite", action="store_true", help="replace an existing picture")


def show(flags: Namespace) -> None:
    out = picture_file(flags, "out", STILLS + ANIMATIONS)
    start_jax(flags)
    run = maze_jax.load_run(flags.workdir, flags.checkpoint, trust_code=flags.trust_code) if flags.workdir else None
    options = given_options(flags, "maze", "actions", "player", "record", "family", "horizon", "seed", "trust_code")
    scene = maze_jax.show(run=run, **options)
    write(out, lambda: scene.picture(picture_format(flags.out)))
    print_report(flags, scene)


def solve_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_flags(parser)
    add("maze", nargs="?", metavar="FILE", help="a grid, a prompt or one record; - for standard input")
    add("--seed", type=whole(0, MAX_SEED), help="picks the generated maze, if no file is given, and the samples")
    add_option_flags(parser, "eval", only=["temperature"])
    add("--animate", metavar="FILE.gif", help="draw the walk, move by move")
    add("--overwrite", action="store_true", help="replace an existing animation")


def solve(flags: Namespace) -> None:
    gif = picture_file(flags, "animate", ANIMATIONS)
    solution = open_run(flags).solve(**given_options(flags, "maze", "seed", "temperature"))
    write(gif, lambda: solution.scene.picture("gif"))
    print_report(flags, solution)


def export_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_flags(parser)
    add("--out", required=True, metavar="PATH", help="a .safetensors file or, for AlphaMaze, a folder")
    add("--overwrite", action="store_true", help="replace a model that is there")


def export(flags: Namespace) -> None:
    print_report(flags, open_run(flags).export(flags.out, overwrite=flags.overwrite))
