"""One JAX device for each core of a CPU.

XLA spreads each operation over the cores, which gains almost nothing on models this small. Giving each core its
own rows of the batch does. docs/performance.md has the figures.
"""

import importlib.metadata
import importlib.util
import math
import os
from collections.abc import Sequence
from pathlib import Path

import jax

from maze_jax.config.schema import Config
from maze_jax.platforms import IS_TUNED_JAXLIB

# By default jaxlib 0.10.2 hands small sums to YNNPACK, which is slow at them, and uses half of an AVX-512 register.
_FASTER_IN_0_10 = "--xla_cpu_experimental_ynn_fusion_type=individual_dot --xla_cpu_prefer_vector_width=512"
# For `cellular`, this compiles in three fifths of the time, and a step takes a tenth longer.
_LESS_OPTIMISED = "--xla_backend_optimization_level=1"
_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # A container sees all of its host's cores, but may use only this share.


def lay_out_cpu(configs: Sequence[Config]) -> None:
    """Does what `use_each_core` does, if that suits all the configs that this process will run.

    If all of them train for less time than they compile, XLA is also told to optimise less.
    """
    if configs and all(config.runs_best_on_each_core for config in configs):
        batch_size = math.gcd(*(config.batch_size // config.microbatches for config in configs))
        _lay_out(batch_size, [_LESS_OPTIMISED] if all(config.is_short for config in configs) else [])


def use_each_core(batch_size: int | None = None) -> None:
    """Makes each core of a CPU a JAX device, which trains small models faster. The command line does so itself.

    Call it before JAX computes anything. It yields to an accelerator, a cluster, or your own device count.

    Args:
        batch_size: the number of devices will divide it, as it must divide every later batch.
    """
    _lay_out(batch_size, [])


def _lay_out(batch_size: int | None, xla_flags: Sequence[str]) -> None:
    if _may_have_accelerator() or jax.distributed.is_initialized() or _count_is_given():
        return
    cores = usable_cores()
    devices = device_count(cores, batch_size or cores)
    if devices == 1 < cores:  # XLA then spreads each operation over the cores.
        return
    try:
        jax.config.update("jax_num_cpu_devices", devices)
    except RuntimeError:  # The backend has started.
        return
    os.environ.setdefault("PJRT_NPROC", "1")  # XLA's threads for one operation.
    flags = [_FASTER_IN_0_10, *xla_flags] if IS_TUNED_JAXLIB else xla_flags
    if flags:
        # The later of two settings holds, so the user's come last.
        os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")]).strip()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, _QUOTA.read_text().split())
    except (OSError, ValueError):  # There is none, or it says "max".
        return cores
    return min(cores, math.ceil(quota / period))


def device_count(cores: int, batch_size: int) -> int:
    """Returns the most devices that divide the batch, or one if that would leave over half the cores idle."""
    most = max(count for count in range(1, cores + 1) if batch_size % count == 0)
    return most if 2 * most >= cores else 1


def _may_have_accelerator() -> bool:
    if jax.config.jax_platforms:  # type: ignore[attr-defined]
        return jax.config.jax_platforms != "cpu"  # type: ignore[attr-defined]
    plugins = importlib.metadata.entry_points(group="jax_plugins")
    return bool(plugins) or any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


def _count_is_given() -> bool:
    flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return flag or jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
