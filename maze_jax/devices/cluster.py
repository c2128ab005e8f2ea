"""Joining other processes, and agreeing with them. With one process, nothing here communicates."""

import ipaddress
import json
import os
import sys
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from maze_jax.aliases import Json
from maze_jax.devices import parallel
from maze_jax.errors import InputError, MazeJaxError, RunError

T = TypeVar("T")


def join(
    coordinator: str | None,
    num_processes: int | None,
    process_id: int | None,
    heartbeat_timeout: int,
    kind: str | None = None,
) -> None:
    """Joins a cluster at the given address or, without one, one that JAX detects: of any kind, or of that one."""
    # Gloo prints to standard output, which is for results.
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # The loop handles SIGTERM itself, the same way with one process and with many.
    jax.config.update("jax_enable_preemption_service", False)
    settings: Json = {"heartbeat_timeout_seconds": heartbeat_timeout, "cluster_detection_method": kind}
    if coordinator:
        settings |= {
            "coordinator_address": coordinator,
            "num_processes": num_processes,
            "process_id": process_id,
            "cluster_detection_method": "deactivate",
            "coordinator_bind_address": coordinator if _is_loopback(coordinator) else None,
        }
    try:
        jax.distributed.initialize(**settings)
    except ValueError as error:
        raise InputError(
            f"cannot join a cluster ({error}); give --coordinator, --num_processes and --process_id"
        ) from None
    # Gloo connects at the first collective and waits only 30 s, by which one host may compile longer than another.
    parallel.RowMap(lambda shared, rows: rows)((), np.arange(jax.device_count()), 1)


def is_leader() -> bool:
    return jax.process_index() == 0


def gather(*numbers: float) -> np.ndarray:
    """Returns every process's numbers, as [processes, numbers]."""
    if jax.process_count() == 1:
        return np.array([numbers])
    return multihost_utils.process_allgather(np.array(numbers, np.int32))


def on_leader(action: Callable[[], T]) -> T:
    """Runs an action on process 0 alone. Every process gets its JSON result, or its refusal."""
    if jax.process_count() == 1:
        return action()
    outcome: Json = {}
    if is_leader():
        try:
            outcome["result"] = action()
        except MazeJaxError as error:
            outcome = {"error": str(error), "is_input": isinstance(error, InputError)}
    # A broadcast needs one shape on all hosts. Powers of two keep the number of compiled programs small.
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    padded = np.zeros(1 << int(gather(len(message))[0, 0]).bit_length(), np.int32)
    padded[: len(message)] = message
    outcome = json.loads(multihost_utils.broadcast_one_to_all(padded).astype(np.uint8).tobytes().rstrip(b"\0"))
    if "error" in outcome:
        raise (InputError if outcome["is_input"] else RunError)(outcome["error"])
    return outcome["result"]


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
