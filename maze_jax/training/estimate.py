"""What a run would cost on this machine, found by compiling its step and timing a few. Nothing is written."""

import dataclasses
import time
from collections.abc import Sequence

from maze_jax.config.fields import flatten
from maze_jax.devices import cluster, parallel
from maze_jax.nn.spec import count_values
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table
from maze_jax.training.objective import Objective
from maze_jax.training.step import Stepper, placed_state
from maze_jax.training.task import Task
from maze_jax.training.weights import first_weights

_SECONDS_TIMED = 3.0


class Estimate(Report, frozen=True, kw_only=True):
    """`memory_bytes` is for each device. `estimated_seconds` covers compiling and the steps, but not validation."""

    config: dict[str, object]
    parameters: int
    flops_per_example: float
    memory_bytes: int
    devices: str
    compile_seconds: float
    seconds_per_step: float
    estimated_seconds: float
    ignored: Sequence[str]

    def blocks(self) -> list[Section]:
        rows = [
            ["Parameters that train", f"{self.parameters:,}"],
            ["MFLOPs of one example's gradient", f"{self.flops_per_example / 1e6:,.1f}"],
            ["Memory of a step on each device", f"{self.memory_bytes / 2**20:,.1f} MiB"],
            ["Devices", self.devices],
            ["Compiling", f"{self.compile_seconds:,.0f} s"],
            ["One step", f"{1000 * self.seconds_per_step:,.1f} ms"],
            ["Estimated time, without validation", f"{self.estimated_seconds / 60:,.1f} minutes"],
        ]
        return ["\n".join(f"{key} = {value!r}" for key, value in flatten(self.config)), Table(["Cost", "Value"], rows)]


def estimate(task: Task, objective: Objective, ignored: Sequence[str]) -> Estimate:
    config, began = task.config, time.perf_counter()
    trainable, frozen = first_weights(task)
    stepper, state = Stepper(config, objective, frozen), placed_state(config, trainable)
    first = stepper.host_batch(range(1))
    flops, memory = (
        objective.flops_per_example() or stepper.widest_flops(state, first),
        stepper.device_bytes(state, first),
    )
    state = stepper(state, first, 1)[0]
    compile_seconds, count, taken, seconds = time.perf_counter() - began, 1, 0, 0.0
    while cluster.gather(seconds < _SECONDS_TIMED).all():  # The calls grow, as in training, and the last one counts.
        count, began = min(2 * count, stepper.max_steps), time.perf_counter()
        state = stepper(state, stepper.host_batch(range(taken, taken + count)), count)[0]
        taken, seconds = taken + count, seconds + (last := time.perf_counter() - began)
    return Estimate(
        config=dataclasses.asdict(config),
        parameters=count_values(trainable),
        flops_per_example=flops,
        memory_bytes=memory,
        devices=parallel.describe_devices(),
        compile_seconds=compile_seconds,
        seconds_per_step=last / count,
        estimated_seconds=compile_seconds + config.steps * last / count,
        ignored=ignored,
    )
