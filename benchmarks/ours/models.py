"""Training and scoring, through the same classes as `train` and `eval`."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Result, measure
from maze_jax.config import load_config
from maze_jax.data.epochs import read_ahead
from maze_jax.devices import parallel
from maze_jax.devices.cores import lay_out_cpu
from maze_jax.models.tokens import transcribe
from maze_jax.nn.spec import without_rounding
from maze_jax.training.objective import BatchInputs, Weights
from maze_jax.training.step import Learner, initial_state
from maze_jax.training.weights import first_weights
from maze_jax.trees import take
from maze_jax.world.data.stream import StreamSource
from maze_jax.world.objective import WorldObjective
from maze_jax.world.task import WorldTask


class _Trainer:
    def __init__(self, config: str, overrides: dict[str, Any]) -> None:
        self.task = task = _task(config, overrides)
        self.objective = task.objective()
        self.data = self.objective.provenance()["data"]
        self.step = 0
        self.state = initial_state(task.config, first_weights(task).trainable)
        self._learner = Learner(task.config, self.objective, {})
        self._dataset = self.objective.dataset(self._learner.host_rows)

    def advance(self, steps: int) -> int:
        with read_ahead(self._dataset, self.step, steps) as host_batches:
            self.state, metrics, *_ = self._learner.advance(
                self.state, list(itertools.islice(host_batches, steps)), steps
            )
        if not np.isfinite(metrics).all():
            raise FloatingPointError("the loss is not finite")
        self.step += steps
        return steps * self.task.config.batch_size


def train(config: str, overrides: dict[str, Any], repeats: int, profile: str | None = None) -> Result:
    """Measures examples a second. Mix A's three groups take turns, so every call has as many steps of each."""
    trainer = _Trainer(config, overrides)
    flops = trainer.objective.flops_per_example()
    steps = 3 if jax.default_backend() == "cpu" and flops > 1e8 else 96
    result = _measure_and_trace(lambda: trainer.advance(steps), repeats, profile)
    return result | {"flops_per_second": flops * result["median"], "devices": jax.device_count(), "data": trainer.data}


def score(config: str, overrides: dict[str, Any], repeats: int, profile: str | None = None) -> Result:
    """Measures records a second, with all that `eval` reports."""
    task = _task(config, overrides)
    weights = first_weights(task)
    return _measure_and_trace(lambda: task.evaluate(weights, "valid").records, repeats, profile)


def draw(config: str, overrides: dict[str, Any], repeats: int) -> Result:
    """Measures examples a second, generated and encoded as training does it."""
    task = _task(config, overrides)
    source = StreamSource(task.config)
    rows = WorldObjective.prefetch_steps * task.config.batch_size

    def example(seed: jax.Array) -> Any:
        keys = jax.random.split(jax.random.key(seed))
        encoded = task.predictor.encode(
            take(source.draw(BatchInputs(keys[0], jnp.arange(1), keys[1:], (), (), Weights({}, {}))).walks, 0)
        )
        return encoded, transcribe(encoded, task.config.model.context_length, with_map=True)

    call = parallel.map_rows(example)
    seeds = parallel.distribute(np.arange(rows, dtype=np.uint32))
    return measure(lambda: jax.block_until_ready(call(seeds)) and rows, repeats)


def learn(config: str, overrides: dict[str, Any], seconds: float) -> Result:
    """Trains until validation is all right, or for `seconds`. Compiling and validating count."""
    began = time.perf_counter()
    accuracy = 0.0
    trainer = _Trainer(config, overrides)
    task = trainer.task
    while accuracy < 1 and trainer.step < task.config.steps and time.perf_counter() - began < seconds:
        trainer.advance(task.config.steps_per_call)
        accuracy = task.evaluate(Weights(trainer.state.trainable, {}), "valid").accuracy
    return {"accuracy": accuracy, "steps": trainer.step, "seconds": time.perf_counter() - began, "data": trainer.data}


def matmul(precision: str, repeats: int) -> Result:
    """Measures the FLOP/s of one large product: the most that XLA gets from this machine."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), precision)
    product = jax.jit(without_rounding(jnp.dtype(precision))(jnp.matmul))
    return measure(lambda: product(matrix, matrix).block_until_ready().size * 2 * side, repeats)


def _measure_and_trace(call: Callable[[], int], repeats: int, profile: str | None) -> Result:
    """Tracing slows a call, so the traced one is not timed."""
    result = measure(call, repeats)
    if profile:
        with jax.profiler.trace(profile):
            call()
    return result


def _task(config: str, overrides: dict[str, Any]) -> WorldTask:
    loaded: Any = load_config(config, overrides)
    lay_out_cpu([loaded])
    return WorldTask(loaded)
