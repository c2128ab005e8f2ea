"""The command line. Its verbs are listed in `commands/parser.py`."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags, logging

from maze_jax.commands.flags import warn_of_lone_flags
from maze_jax.commands.parser import parse
from maze_jax.commands.process import exit_process
from maze_jax.errors import MazeJaxError, RunError, optional_module
from maze_jax.io.guard import outputs_guarded


def main(argv: Sequence[str]) -> int:
    """Runs one verb, and returns its exit status."""
    try:
        arguments = parse(argv)
        if any("gs://" in word for word in argv):
            optional_module("gcsfs", "gcs")
        warn_of_lone_flags(arguments)
        with outputs_guarded():
            status = arguments.function(arguments) or 0
        sys.stdout.flush()
        return status
    except MazeJaxError as error:
        print(f"maze-jax: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("maze-jax: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        _abandon_output()
        return 141
    except OSError as error:
        print(f"maze-jax: cannot go on: {error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_output()
        return RunError.exit_status
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        advice = "lower config.batch_size or the model's size, or raise config.microbatches"
        print(f"maze-jax: out of memory; {advice}", file=sys.stderr)
        return RunError.exit_status


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return True
    import jax  # It is imported late, so that a refusal of a flag need not wait for it.

    if not isinstance(error, jax.errors.JaxRuntimeError):
        return False
    # A CPU gives the code INTERNAL to a computation whose input could not be allocated, so only its text tells.
    return "Out of memory" in str(error) or getattr(error, "error_code_string", "") == "RESOURCE_EXHAUSTED"


def _abandon_output() -> None:
    """Points standard output nowhere. Else Python tries to flush it again as it exits, and complains."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run() -> NoReturn:
    gc.set_threshold(100_000, 50, 100)  # Importing and tracing make millions of objects, and few cycles.
    flags.FLAGS.mark_as_parsed()  # Else absl's handler complains of each message.
    logging.use_absl_handler()
    logging.set_verbosity(logging.WARNING)
    logging.get_absl_handler().setFormatter(None)
    # Orbax's faults reach us as errors.
    logging.get_absl_handler().addFilter(lambda record: "orbax" not in record.pathname)
    exit_process(lambda: main(sys.argv[1:]))


if __name__ == "__main__":
    run()
