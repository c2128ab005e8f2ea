"""Starting and ending a process. JAX is imported late, so that a refusal comes at once."""

import argparse
import gc
import os
import re
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from maze_jax.config.schema import Config
from maze_jax.errors import InputError, RunError
from maze_jax.signals import MAY_END_PROCESS


def start_jax(arguments: argparse.Namespace, *configs: Config) -> None:
    """Turns the compilation cache on, joins a cluster if the flags ask for one, and lays a CPU out for the configs."""
    joins = arguments.joins and _asks_for_cluster(arguments)
    import jax

    from maze_jax.commands.compile_cache import keep_programs
    from maze_jax.platforms import refuse_fallback

    jax.config.update("jax_enable_x64", False)  # With it, a seed would give other mazes and other weights.
    if is_real := not getattr(arguments, "dry_run", False):
        keep_programs(in_cluster=joins)
    if joins:
        from maze_jax.devices import cluster

        patience = arguments.heartbeat_timeout or 60
        cluster.join(arguments.coordinator, arguments.num_processes, arguments.process_id, patience, arguments.cluster)
    else:
        from maze_jax.devices.cores import lay_out_cpu

        lay_out_cpu(configs)
    if is_real:
        refuse_fallback()


def exit_process(main: Callable[[], int]) -> NoReturn:
    """Exits with the status of `main`. A failed member of a cluster does not wait for the others to exit."""
    MAY_END_PROCESS.set()
    try:
        status = main()
    except Exception as error:
        if not _in_cluster():
            raise
        # JAX has one type for all faults at run time, so only the text tells a lost host from a fault of ours.
        if re.search(r"Gloo|NCCL|UNAVAILABLE|DEADLINE_EXCEEDED", str(error)):
            cause = str(error).splitlines()[0][:200]
            print(f"maze-jax: lost another host ({cause}); run the same command to resume", file=sys.stderr)
        else:
            traceback.print_exc()
        status = RunError.exit_status
    if status and _in_cluster():
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # Else Python searches millions of objects for cycles as it ends.
    sys.exit(status)


def _in_cluster() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _asks_for_cluster(arguments: argparse.Namespace) -> bool:
    given = [value is not None for value in (arguments.coordinator, arguments.num_processes, arguments.process_id)]
    if not any(given):
        return arguments.distributed
    if arguments.cluster:
        raise InputError("give --cluster or --coordinator, not both")
    if not all(given):
        raise InputError("--coordinator, --num_processes and --process_id go together")
    if not re.fullmatch(r".+:[0-9]{1,5}", arguments.coordinator):
        raise InputError(f"--coordinator is {arguments.coordinator!r}, but must be HOST:PORT")
    if arguments.process_id >= arguments.num_processes:
        raise InputError(f"--process_id must be below --num_processes ({arguments.num_processes})")
    return True
