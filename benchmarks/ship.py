"""Makes a run the package's `builtin:NAME`, with the command that trained it and scores that are measured here."""

import argparse
import json
import shlex
import subprocess
import sys

import msgspec
from etils import epath

import maze_jax
from maze_jax.runs.builtin import FOLDER, SUFFIX
from maze_jax.runs.model_file import Card, ModelFile, RecordedScore, write_model


def _validation_score(run: maze_jax.Run) -> float:
    if run.result is None:
        raise SystemExit(f"{run.workdir} has not finished")
    return run.result.valid.accuracy


def measure(metric: str, command: str) -> RecordedScore:
    """Runs a `maze-jax` command, and returns that key of its JSON."""
    arguments = [sys.executable, "-m", "maze_jax.main", *shlex.split(command)[1:], "--json"]
    printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout
    return RecordedScore(command, metric, json.loads(printed)[metric])


def add_card(path: epath.Path, card: Card) -> None:
    contents = ModelFile(path).contents
    write_model(path, contents._replace(description=msgspec.structs.replace(contents.description, card=card)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="without builtin:")
    parser.add_argument("runs", nargs="+", help="runs that differ in their seed; the best on validation is taken")
    parser.add_argument("--command", required=True, help="the command that trained them, without --config.seed")
    parser.add_argument("--score", nargs=2, action="append", required=True, metavar=("JSON_KEY", "COMMAND"))
    flags = parser.parse_args()

    best = max(map(maze_jax.load_run, flags.runs), key=_validation_score)
    path = epath.Path(FOLDER, flags.name + SUFFIX)
    best.export(path, overwrite=True)
    card = Card(f"{flags.command} --config.seed={best.config['seed']}", [measure(*score) for score in flags.score])
    add_card(path, card)
    print(f"builtin:{flags.name}", *card.lines(), sep="\n  ")


if __name__ == "__main__":
    main()
