"""What a run would cost on this machine, found by compiling its step and timing a few. Nothing is written."""

import dataclasses
import time
from collections.abc import Sequence

import jax
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.config.fields import flatten
from maze_jax.data.epochs import read_ahead
from maze_jax.devices import cluster, parallel, shards
from maze_jax.nn.spec import Parameters, count_values, product_flops
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.step import Learner, State, initial_state
from maze_jax.training.task import Task
from maze_jax.training.weights import first_weights
from maze_jax.trees import take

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
    config = task.config
    began = time.perf_counter()
    trainable, frozen = first_weights(task)
    learner = task.learner(objective, frozen)
    state = initial_state(config, trainable)
    with read_ahead(objective.dataset(learner.host_rows), 0, learner.max_steps) as host_batches:
        first = next(host_batches)
        flops = objective.flops_per_example() or _widest_flops(learner, state, first)
        memory = _device_bytes(learner, state, first)
        state = learner.advance(state, [first], 1).state
        compile_seconds = time.perf_counter() - began

        # The calls grow, as in training, and the last one counts.
        count = 1
        seconds = 0.0
        while cluster.gather(seconds < _SECONDS_TIMED).all():
            count = min(2 * count, learner.max_steps)
            began = time.perf_counter()
            state = learner.advance(state, [next(host_batches) for _ in range(count)], count).state
            seconds_per_step = (time.perf_counter() - began) / count
            seconds += count * seconds_per_step
    return Estimate(
        config=dataclasses.asdict(config),
        parameters=count_values(trainable),
        flops_per_example=flops,
        memory_bytes=memory,
        devices=parallel.describe_devices(),
        compile_seconds=compile_seconds,
        seconds_per_step=seconds_per_step,
        estimated_seconds=compile_seconds + config.steps * seconds_per_step,
        ignored=ignored,
    )


def _device_bytes(learner: Learner, state: State, host_batch: Tree) -> int:
    """Returns what XLA plans for one call on each device: its arguments, its results and its working memory."""
    plan = learner.program(state).lower(*learner.arguments(state, [host_batch], 0)).compile().memory_analysis()
    return plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes + plan.temp_size_in_bytes


def _widest_flops(learner: Learner, state: State, host_batch: Tree) -> float:
    """Returns the cost of one example's gradient under the last of the losses, which is the widest."""
    objective = learner.objective
    rows = len(learner.host_rows) // jax.local_device_count()

    def loss(trainable: Parameters, frozen: Parameters, batch: Tree, row_keys: jax.Array) -> jax.Array:
        _, losses = objective.losses(batch)
        return losses[-1](Weights(trainable, frozen), batch, row_keys).total

    weights = Weights(shards.shapes(state.trainable), learner.frozen)
    inputs = np.uint32(0), np.arange(rows), objective.constants(), weights, np.int32(0), take(host_batch, slice(rows))
    batch, row_keys = jax.eval_shape(learner.draw_batch, *inputs)
    return product_flops(jax.make_jaxpr(jax.grad(loss))(*weights, batch, row_keys).jaxpr) / rows
