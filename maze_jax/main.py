"""The command line. Each verb is a module of `maze_jax.commands`, imported when called."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags, logging

from maze_jax.commands.parser import parse
from maze_jax.errors import MazeJaxError, optional_module


def main(argv: Sequence[str]) -> int:
    """Runs one verb, and returns its exit status."""
    try:
        arguments = parse(argv)
        if any("gs://" in word for word in argv):
            optional_module("gcsfs", "gcs")
        return importlib.import_module(f"maze_jax.commands.{arguments.module}").run(arguments)
    except MazeJaxError as error:
        print(f"maze-jax: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("maze-jax: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Else Python complains again as it exits.
        return 141


def run() -> NoReturn:
    flags.FLAGS.mark_as_parsed()  # Grain and Orbax read absl flags, which stay at their defaults.
    logging.use_absl_handler()
    logging.set_verbosity(logging.WARNING)
    logging.get_absl_handler().setFormatter(None)
    # Orbax's faults reach us as errors.
    logging.get_absl_handler().addFilter(lambda record: "orbax" not in record.pathname)
    from maze_jax.commands.process import exit_process

    exit_process(lambda: main(sys.argv[1:]))


if __name__ == "__main__":
    run()
