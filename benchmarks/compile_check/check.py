"""One preset's check. It sets up JAX, so it needs a process of its own."""

import contextlib
import os
import time
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp

from benchmarks.compile_check import h100
from benchmarks.compile_check.kernels import count_kernels
from benchmarks.compile_check.steps import Step, abstract_step
from maze_jax import platforms
from maze_jax.aliases import Json, Tree
from maze_jax.config.loading import load_config
from maze_jax.config.schema import Config


def lower_for_tpu(config: Config) -> str:
    """Returns the step as StableHLO. It fails on an operation that a TPU lacks, and needs no libtpu."""
    with platforms.as_on("tpu"):
        return _for_tpu(abstract_step(config))


def _for_tpu(step: Step) -> str:
    with platforms.as_on("tpu"), _without_callbacks():
        return jax.jit(step.program()).trace(*step.arguments).lower(lowering_platforms=("tpu",)).as_text()


def _without_callbacks() -> contextlib.AbstractContextManager:
    """A call to the host, such as a tokenizer's, can be lowered only for a device that is there."""

    def unknown(function: object, shapes: Tree, *_: object, **__: object) -> Tree:
        return jax.lax.optimization_barrier(jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes))

    return mock.patch.object(jax, "pure_callback", unknown)


def check(folder: str, preset: str, devices: int, overrides: dict[str, str], dump: str | None) -> Json:
    os.chdir(folder)  # The user's paths start there.
    os.environ["XLA_FLAGS"] = f"{h100.XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)  # The step divides its rows by this.
    jax.config.update("jax_enable_compilation_cache", False)
    config = load_config(preset, overrides)
    cards = h100.devices(devices)
    with platforms.as_on("cuda"), h100.with_cudnn(), _without_callbacks():
        step = abstract_step(config)
        began = time.process_time()
        compiled = step.program(cards).lower(*step.arguments).compile()
        seconds = time.process_time() - began
    text = compiled.as_text()
    memory = compiled.memory_analysis()
    if dump:
        Path(dump).parent.mkdir(parents=True, exist_ok=True)
        Path(dump).write_text(text)
    kernels, open_loops = count_kernels(text, step.steps_a_block)
    return {
        "lowers_for_tpu": bool(_for_tpu(step)),
        "devices": devices,
        "kernels_per_step": round(kernels),
        "loops_of_unknown_length": open_loops,
        "compile_seconds": round(seconds, 1),
        "bytes_per_device": memory.argument_size_in_bytes + memory.temp_size_in_bytes,
    }
