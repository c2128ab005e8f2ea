"""The compiled call: many optimiser steps, each on a batch that it draws itself."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax.models.parameters import Parameters
from maze_jax.training import parallel
from maze_jax.training.optimizer import make_optimizer
from maze_jax.training.task import Draw, Loss, Task, Weights

INIT_STREAM, _STEP_STREAM = 0, 1
_FLOPS_IN_CACHE = 1.5e9  # Of a gradient whose activations still fit the cache of a CPU.


class State(NamedTuple):
    step: jax.Array
    trainable: Parameters
    optimizer: optax.OptState


class Stepper:
    """Advances a state. The result does not depend on how the steps are cut into calls, or on the devices."""

    def __init__(self, task: Task, frozen: Parameters) -> None:
        self._task = task
        self._optimizer = make_optimizer(task.config)
        self.metric_names = ("loss", "grad_norm", *task.metric_names)
        self._block = min(task.lookahead, task.config.steps_per_call)
        self._capacity = -(-task.config.steps_per_call // self._block) * self._block
        self._rows = parallel.host_rows(task.config.batch_size)
        self._device_rows = parallel.distribute(np.array(self._rows, np.int32).reshape(jax.local_device_count(), -1))
        self.frozen, self._constants = parallel.replicate((frozen, task.constants()))
        self._seed = parallel.replicate(np.uint32(task.config.seed))  # An argument, so that seeds share a program.
        self._parts = _parts(task, self._device_rows.shape[1])
        self._call = parallel.pmap_update(self._advance)

    def feed(self, steps: range) -> Any:
        """The host's part of these steps' batches, on the devices."""

        def by_device(column: np.ndarray) -> np.ndarray:
            column = column[np.minimum(np.arange(self._capacity), len(steps) - 1)]
            return column.reshape(self._capacity, *self._device_rows.shape, *column.shape[2:]).swapaxes(0, 1)

        fed = self._task.feed(steps, self._rows)
        return parallel.distribute(jax.tree.map(by_device, fed))

    def __call__(self, state: State, fed: Any, count: int) -> tuple[State, np.ndarray]:
        """Takes `count` steps, and gives each step's (sum, weight) of each metric: [count, metrics, 2]."""
        with jax.transfer_guard("disallow"):
            shared = self.frozen, self._constants, self._seed, parallel.replicate(np.int32(count))
            state, metrics = self._call(state, shared, (self._device_rows, fed))
            return state, jax.device_get(metrics)[:count]

    def _advance(self, state: State, shared: tuple, own: tuple) -> tuple[State, jax.Array]:
        (frozen, constants, seed, count), (rows, fed) = shared, own
        stream = jax.random.fold_in(jax.random.key(seed), _STEP_STREAM)

        def run_block(block: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            begin, weights = block * self._block, Weights(carry[0].trainable, frozen)

            def draw(step: jax.Array, fed: Any) -> tuple[Any, jax.Array]:
                step_key, draw_key, loss_key = jax.random.split(jax.random.fold_in(stream, step), 3)
                for_rows = jax.vmap(jax.random.fold_in, (None, 0))
                batch = self._task.draw(Draw(step_key, rows, for_rows(draw_key, rows), fed, constants, weights))
                return batch, for_rows(loss_key, rows)

            block_fed = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, begin, self._block), fed)
            drawn = _map_steps(draw, carry[0].step + jnp.arange(self._block), block_fed)

            def run_step(offset: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
                state, metrics = self._step(carry[0], frozen, *jax.tree.map(lambda x: x[offset], drawn))
                return state, carry[1].at[begin + offset].set(metrics)

            return jax.lax.fori_loop(0, jnp.minimum(count - begin, self._block), run_step, carry)

        metrics = jnp.zeros((self._capacity, len(self.metric_names), 2))
        return jax.lax.fori_loop(0, -(-count // self._block), run_block, (state, metrics))

    def _step(self, state: State, frozen: Parameters, batch: Any, row_keys: jax.Array) -> tuple[State, jax.Array]:
        gradient, sums = parallel.total(self._accumulate(Weights(state.trainable, frozen), batch, row_keys))
        gradient = jax.tree.map(lambda x: x / jnp.maximum(sums[0, 1], 1e-30), gradient)
        updates, optimizer = self._optimizer.update(gradient, state.optimizer, state.trainable)
        trainable: Any = optax.apply_updates(state.trainable, updates)
        metrics = sums.at[1].set(jnp.stack([optax.tree.norm(gradient), 1.0]))
        return State(state.step + 1, trainable, optimizer), metrics

    def _accumulate(self, weights: Weights, batch: Any, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
        """The gradient and the metrics, summed over this device's rows."""
        if self._parts == 1:
            return self._gradient(weights, batch, row_keys)

        def add(sums: tuple, part: tuple) -> tuple[tuple, None]:
            return jax.tree.map(jnp.add, sums, self._gradient(weights, *part)), None

        parts = jax.tree.map(lambda x: x.reshape(self._parts, -1, *x.shape[1:]), (batch, row_keys))
        zeros = jax.tree.map(jnp.zeros_like, weights.trainable), jnp.zeros((len(self.metric_names), 2))
        return jax.lax.scan(add, zeros, parts)[0]

    def _gradient(self, weights: Weights, batch: Any, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
        def objective(loss: Callable[..., Loss], trainable: Parameters) -> tuple[jax.Array, jax.Array]:
            result = loss(Weights(trainable, weights.frozen), batch, row_keys)
            pairs = [(result.total, result.weight), (0, 0), *(result.metrics[n] for n in self._task.metric_names)]
            return result.total, jnp.array(pairs, jnp.float32)

        index, losses = self._task.losses(batch)
        branches = [jax.grad(functools.partial(objective, loss), has_aux=True) for loss in losses]
        return jax.lax.switch(index, branches, weights.trainable)


def _parts(task: Task, rows: int) -> int:
    """In how many parts a device takes its rows: `microbatches` or, where that is faster on a CPU, a multiple."""
    parts = task.config.microbatches
    flops = task.flops_per_example() if jax.default_backend() == "cpu" else None
    fitting = (count for count in range(parts, rows, parts) if rows % count == 0)
    return next((count for count in fitting if rows // count * flops <= _FLOPS_IN_CACHE), rows) if flops else parts


def _map_steps(draw: Callable[[jax.Array, Any], Any], steps: jax.Array, fed: Any) -> Any:
    """`vmap`, except for one step: under `vmap`, a sampler's loop would copy its whole cache for every token."""
    if len(steps) > 1:
        return jax.vmap(draw)(steps, fed)
    return jax.tree.map(lambda x: x[None], draw(steps[0], jax.tree.map(lambda x: x[0], fed)))
