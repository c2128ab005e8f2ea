"""Starting and ending a process. JAX is imported late, so that a refusal comes at once."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from maze_jax.config.schema import Config
from maze_jax.errors import InputError, RunError


def start_jax(arguments: argparse.Namespace, *configs: Config) -> None:
    """Turns the compilation cache on, joins a cluster if the flags ask for one, and lays a CPU out for the configs."""
    joins = arguments.joins and _asks_for_cluster(arguments)
    import jax

    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "maze-jax").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    if joins:
        from maze_jax.training import cluster

        cluster.join(arguments.coordinator, arguments.num_processes, arguments.process_id, arguments.heartbeat_timeout)
    else:
        from maze_jax.training.cores import lay_out_cpu

        lay_out_cpu(configs)


def exit_process(main: Callable[[], int]) -> NoReturn:
    """Exits with the status of `main`. A failed member of a cluster does not wait for the others to exit."""
    try:
        status = main()
    except Exception as error:
        if not _in_cluster():
            raise
        if re.search(r"Gloo|NCCL|UNAVAILABLE|DEADLINE_EXCEEDED", str(error)):
            cause = str(error).splitlines()[0][:200]
            print(f"maze-jax: lost another host ({cause}); run the same command to resume", file=sys.stderr)
        else:
            traceback.print_exc()
        status = RunError.exit_status
    if status and _in_cluster():
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _in_cluster() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _asks_for_cluster(arguments: argparse.Namespace) -> bool:
    given = [value is not None for value in (arguments.coordinator, arguments.num_processes, arguments.process_id)]
    if not any(given):
        return arguments.distributed
    if not all(given):
        raise InputError("--coordinator, --num_processes and --process_id go together")
    if not re.fullmatch(r".+:[0-9]{1,5}", arguments.coordinator):
        raise InputError(f"--coordinator is {arguments.coordinator!r}, but must be HOST:PORT")
    if arguments.process_id >= arguments.num_processes:
        raise InputError(f"--process_id must be below --num_processes ({arguments.num_processes})")
    return True
