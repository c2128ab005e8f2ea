"""The verbs of the game, with their flags."""

from argparse import Namespace
from collections.abc import Callable

from maze_jax.commands.output import ANIMATIONS, STILLS, picture_file, print_report, write
from maze_jax.commands.verbs import given_options, open_run

VERBS = ("play",)


def declare(verb: Callable, run_flags: Callable, whole: Callable) -> None:
    """Adds these verbs to the parser."""
    flag = verb("play", "Plan a win with a model's own predictions, and play the plan in the real game.")
    flag("mazes", nargs="*", metavar="MAZE_FILE", help="maps, bundles or records, or folders (default: test mazes)")
    run_flags(flag)
    flag("--max_steps", type=whole(1), metavar="N", help="the budget (default: a bundle's own, or the game's usual)")
    flag("--family", help="generate test mazes of these families, such as 12x12-rivers-winnable")
    flag("--count", type=whole(1), help="how many mazes to generate (default: 100)")
    flag("--seed", type=whole(0, 2**32 - 1), help="the generated mazes' seed (default: the run's data.seed)")
    flag("--out", metavar="FILE", help="draw a game as a picture (.png, .svg or .pdf) or an animation (.gif)")
    flag("--game", type=whole(1), metavar="N", help="which game to draw (default: 1)")
    flag("--overwrite", action="store_true", help="replace an existing picture")


def play(flags: Namespace) -> None:
    out = picture_file(flags, "out", STILLS + ANIMATIONS)
    played = open_run(flags).play(flags.mazes or None, **given_options(flags, "max_steps family count seed"))
    write(out, lambda: played.scene(flags.game or 1).picture(flags.out.rpartition(".")[2].lower()))
    print_report(flags, played)
