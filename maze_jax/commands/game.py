"""The verbs of the game: `play` and `serve`."""

import contextlib
import os
import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from maze_jax.commands.flags import MAX_SEED, add_run_flags, add_trust_flag, given_options, refuse_flags, whole
from maze_jax.commands.output import ANIMATIONS, STILLS, picture_file, picture_format, print_report, write
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import open_run
from maze_jax.errors import InputError


def play_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("mazes", nargs="*", metavar="MAZE_FILE", help="maps, bundles or records, or folders (default: test mazes)")
    add("--player", metavar="NAME", help="random, human, filter, builtin:explorer, a run's folder or module:Class")
    add_run_flags(parser, required=False)
    add("--max_steps", type=whole(1), metavar="N", help="the budget (default: a bundle's own, or the game's usual)")
    add("--family", help="generate mazes of these families, such as stage:CLASSIC/EASY/pits/4x4 or 8x8-rivers")
    add("--count", type=whole(1), help="how many mazes to generate (default: 100; 106 of the scored stages)")
    add("--split", choices=["train", "valid", "test"], help="with --player: of the generated mazes (default: test)")
    add(
        "--seed",
        type=whole(0, MAX_SEED),
        help="of the generated mazes and the player (default: 0; with --workdir, the run's data.seed)",
    )
    add("--save", metavar="FILE", help="with --player: keep each game there, and resume from those that it holds")
    add("--out", metavar="FILE", help="draw a game as a picture (.png, .svg or .pdf) or an animation (.gif)")
    add("--game", type=whole(1), metavar="N", help="which game to draw (default: 1)")
    add("--overwrite", action="store_true", help="replace an existing picture")


def play(flags: Namespace) -> None:
    if flags.player is not None:
        refuse_flags(flags, ["workdir", "checkpoint"], "--player")
        _score_player(flags)
    elif flags.workdir:
        refuse_flags(flags, ["split", "save"], "--workdir, whose model plans on the map")
        _play_plans(flags)
    else:
        raise InputError("play needs --player=NAME, or --workdir=DIR")


def serve_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="FOLDER", help="the API's mazes (default: generate those of a named stage)")
    add("--workdir", action="append", metavar="DIR", help="offer this run's world model or player; repeatable")
    add("--player", action="append", metavar="NAME", help="offer this player, such as module:Class; repeatable")
    add_trust_flag(parser)
    add("--no_browser", action="store_true", help="only print the page's address")
    add("--port", type=whole(0, 65535), default=8000, metavar="N", help="0 takes a free one (default: %(default)s)")
    add("--host", default="127.0.0.1", help="whoever reaches this address can play (default: %(default)s)")


def serve(flags: Namespace) -> None:
    start_jax(flags)
    from maze_jax.api.serving import GameServer

    with _output_to_standard_error():
        server = GameServer(
            flags.folder,
            host=flags.host,
            port=flags.port,
            runs=flags.workdir or (),
            players=flags.player or (),
            trust_code=flags.trust_code,
        )
    print_report(flags, server.address)
    if sys.stdout.isatty() and not (flags.no_browser or flags.json):
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[server.address.url], daemon=True).start()
    with _output_to_standard_error():
        server.run()


def _score_player(flags: Namespace) -> None:
    out = picture_file(flags, "out", STILLS + ANIMATIONS)
    if out and flags.save and os.path.realpath(out) == os.path.realpath(flags.save):
        raise InputError(f"{out} is named for two outputs")
    start_jax(flags)
    from maze_jax.api import playing

    options = given_options(flags, "family", "count", "split", "seed", "max_steps", "save", "trust_code")
    with _output_to_standard_error():
        played = playing.play(flags.mazes or None, flags.player, **options)
    print_report(flags, played)  # First, so that a picture that fails does not cost the scores.
    with _output_to_standard_error():
        write(out, lambda: played.picture(picture_format(flags.out), flags.game or 1))


def _play_plans(flags: Namespace) -> None:
    out = picture_file(flags, "out", STILLS + ANIMATIONS)
    played = open_run(flags).play(flags.mazes or None, **given_options(flags, "max_steps", "family", "count", "seed"))
    write(out, lambda: played.scene(flags.game or 1).picture(picture_format(flags.out)))
    print_report(flags, played)


@contextlib.contextmanager
def _output_to_standard_error() -> Iterator[None]:
    """Keeps what a player prints out of the results, even if a program that it starts does the printing."""
    stdout = sys.stdout
    stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(original, 1)
        os.close(original)
