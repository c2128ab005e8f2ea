"""The compiled call: many optimiser steps, each on a batch that it draws itself."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax.aliases import Tree
from maze_jax.config.schema import Config
from maze_jax.nn.cost import product_flops
from maze_jax.nn.spec import Parameters
from maze_jax.training import parallel
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.training.optimizer import make_optimizer
from maze_jax.trees import take

T = TypeVar("T")
INIT_STREAM, _STEP_STREAM = 0, 1
_FLOPS_IN_CACHE = 1.5e9  # Of a gradient whose activations still fit the cache of a CPU.


class State(NamedTuple):
    step: jax.Array
    trainable: Parameters
    optimizer: optax.OptState


_Carry = tuple[State, jax.Array, Tree]  # With each step's metrics, and the last one's sample.


class Stepper:
    """Advances a state. The result does not depend on how the steps are cut into calls, or on the devices."""

    def __init__(self, config: Config, objective: Objective, frozen: Parameters) -> None:
        self._objective = objective
        self._optimizer = make_optimizer(config, objective.updates_per_batch)
        self.metric_names = ("loss", "grad_norm", *objective.metric_names)
        self.most_steps = min(config.steps_per_call, objective.most_steps_per_call)
        self._block = min(objective.prefetch_steps, self.most_steps)
        self._capacity = -(-self.most_steps // self._block) * self._block
        self._rows = parallel.host_rows(config.batch_size)
        self._device_rows = parallel.distribute(np.array(self._rows, np.int32).reshape(jax.local_device_count(), -1))
        needed = {name: array for name, array in frozen.items() if objective.needs(name)}
        self._needed, self._constants = parallel.replicate((needed, objective.constants()))
        self.frozen = frozen | self._needed
        self.sample: Tree = ()  # Of the last step taken.
        self._seed = parallel.replicate(np.uint32(config.seed))  # An argument, so that seeds share a program.
        self._parts = _parts(config, objective, self._device_rows.shape[1])
        self._call = parallel.pmap_update(self._advance)

    def host_batch(self, steps: range) -> object:
        """The host's part of these steps' batches, on the devices."""

        def by_device(column: np.ndarray) -> np.ndarray:
            column = column[np.minimum(np.arange(self._capacity), len(steps) - 1)]
            return column.reshape(self._capacity, *self._device_rows.shape, *column.shape[2:]).swapaxes(0, 1)

        host_batch = self._objective.host_batch(steps, self._rows)
        return parallel.distribute(jax.tree.map(by_device, host_batch))

    def __call__(self, state: State, host_batch: object, count: int) -> tuple[State, np.ndarray]:
        """Takes `count` steps, and gives each step's (sum, weight) of each metric: [count, metrics, 2]."""
        with jax.transfer_guard("disallow"):
            shared = self._needed, self._constants, self._seed, parallel.replicate(np.int32(count))
            state, metrics, self.sample = self._call(state, shared, (self._device_rows, host_batch))
            return state, jax.device_get(metrics)[:count]

    def device_bytes(self, state: State, host_batch: object) -> int:
        """What XLA plans for one call on each device: its arguments, its results and its working memory."""
        shared = self._needed, self._constants, self._seed, parallel.replicate(np.int32(0))
        plan = self._call.lower(state, shared, (self._device_rows, host_batch)).compile().memory_analysis()  # type: ignore[attr-defined]
        return (
            plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes + plan.temp_size_in_bytes
        )

    def widest_flops(self, state: State, host_batch: object) -> float:
        """Of one example's gradient under the last of the losses, for an objective that cannot count its own."""

        def draw(weights: Weights, constants: object, host_batch: object) -> tuple[object, jax.Array]:
            key, rows = jax.random.key(0), jnp.arange(self._device_rows.shape[1])
            keys = jax.random.split(key, len(rows))
            return self._objective.draw(
                BatchInputs(key, rows, keys, take(host_batch, (0, 0)), constants, weights)
            ), keys

        def total(trainable: Parameters, frozen: Parameters, batch: object, keys: jax.Array) -> jax.Array:
            return self._objective.losses(batch)[1][-1](Weights(trainable, frozen), batch, keys).total

        batch, keys = jax.eval_shape(draw, Weights(state.trainable, self.frozen), self._constants, host_batch)
        return product_flops(jax.make_jaxpr(jax.grad(total))(state.trainable, self.frozen, batch, keys).jaxpr) / len(
            keys
        )

    def _advance(self, state: State, shared: tuple, own: tuple) -> _Carry:
        (frozen, constants, seed, count), (rows, host_batch) = shared, own
        stream = jax.random.fold_in(jax.random.key(seed), _STEP_STREAM)

        def run_block(block: jax.Array, carry: _Carry) -> _Carry:
            begin, weights = block * self._block, Weights(carry[0].trainable, frozen)

            def draw(step: jax.Array, host_batch: object) -> tuple[object, jax.Array]:
                step_key, draw_key, loss_key = jax.random.split(jax.random.fold_in(stream, step), 3)
                for_rows = jax.vmap(jax.random.fold_in, (None, 0))
                batch = self._objective.draw(
                    BatchInputs(step_key, rows, for_rows(draw_key, rows), host_batch, constants, weights)
                )
                return batch, for_rows(loss_key, rows)

            block_batch = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, begin, self._block), host_batch)
            drawn = _map_steps(draw, carry[0].step + jnp.arange(self._block), block_batch)

            def run_step(offset: jax.Array, carry: _Carry) -> _Carry:
                batch, row_keys = jax.tree.map(lambda x: x[offset], drawn)
                state, metrics = self._step(carry[0], frozen, batch, row_keys)
                return state, carry[1].at[begin + offset].set(metrics), self._objective.sample(batch)

            return jax.lax.fori_loop(0, jnp.minimum(count - begin, self._block), run_step, carry)

        metrics = jnp.zeros((self._capacity, len(self.metric_names), 2))
        start = state, metrics, self._objective.blank_sample()
        state, metrics, sample = jax.lax.fori_loop(0, -(-count // self._block), run_block, start)
        return state, metrics, parallel.total(jax.tree.map(lambda x: jnp.where(rows[0] == 0, x, 0), sample))

    def _step(self, state: State, frozen: Parameters, batch: object, row_keys: jax.Array) -> tuple[State, jax.Array]:
        if self._objective.updates_per_batch == 1:
            after, metrics = self._update(state, frozen, batch, row_keys)
        else:
            after, each = jax.lax.scan(
                lambda state, _: self._update(state, frozen, batch, row_keys),
                state,
                length=self._objective.updates_per_batch,
            )
            metrics = each.sum(0)
        after = after._replace(step=state.step + 1)
        return optax.tree.where(
            jnp.isfinite(metrics[0, 0]), after, state
        ) if self._objective.can_fail else after, metrics

    def _update(self, state: State, frozen: Parameters, batch: object, row_keys: jax.Array) -> tuple[State, jax.Array]:
        gradient, sums = parallel.total(self._accumulate(Weights(state.trainable, frozen), batch, row_keys))
        gradient = jax.tree.map(lambda x: x / jnp.maximum(sums[0, 1], 1e-30), gradient)
        updates, optimizer = self._optimizer.update(gradient, state.optimizer, state.trainable)
        trainable: Tree = optax.apply_updates(state.trainable, updates)
        metrics = sums.at[1].set(jnp.stack([optax.tree.norm(gradient), 1.0]))
        return State(state.step, trainable, optimizer), metrics

    def _accumulate(self, weights: Weights, batch: object, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
        """The gradient and the metrics, summed over this device's rows."""
        if self._parts == 1:
            return self._gradient(weights, batch, row_keys)

        def add(sums: tuple, part: tuple) -> tuple[tuple, None]:
            return jax.tree.map(jnp.add, sums, self._gradient(weights, *part)), None

        parts = jax.tree.map(lambda x: x.reshape(self._parts, -1, *x.shape[1:]), (batch, row_keys))
        zeros = jax.tree.map(jnp.zeros_like, weights.trainable), jnp.zeros((len(self.metric_names), 2))
        return jax.lax.scan(add, zeros, parts)[0]

    def _gradient(self, weights: Weights, batch: object, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
        def total(loss: Callable[..., Loss], trainable: Parameters) -> tuple[jax.Array, jax.Array]:
            result = loss(Weights(trainable, weights.frozen), batch, row_keys)
            pairs = [(result.total, result.weight), (0, 0), *(result.metrics[n] for n in self._objective.metric_names)]
            return result.total, jnp.array(pairs, jnp.float32)

        index, losses = self._objective.losses(batch)
        branches = [jax.grad(functools.partial(total, loss), has_aux=True) for loss in losses]
        return jax.lax.switch(index, branches, weights.trainable)


def _parts(config: Config, objective: Objective, rows: int) -> int:
    """In how many parts a device takes its rows: `microbatches` or, where that is faster on a CPU, a multiple."""
    parts = config.microbatches
    if jax.default_backend() != "cpu":
        return parts
    flops = objective.flops_per_example()
    most = objective.most_rows_on_cpu or (_FLOPS_IN_CACHE / flops if flops else rows)
    return next((count for count in range(parts, rows, parts) if rows % count == 0 and rows // count <= most), rows)


def _map_steps(draw: Callable[[jax.Array, object], T], steps: jax.Array, host_batch: object) -> T:
    """`vmap`, except for one step: under `vmap`, a sampler's loop would copy its whole cache for every token."""
    if len(steps) > 1:
        return jax.vmap(draw)(steps, host_batch)
    return jax.tree.map(lambda x: x[None], draw(steps[0], jax.tree.map(lambda x: x[0], host_batch)))


def first_state(config: Config, trainable: Parameters) -> State:
    step: Tree = np.int32(0)
    return State(step, trainable, jax.jit(make_optimizer(config).init)(trainable))
