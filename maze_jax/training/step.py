"""The compiled call: many optimiser steps, each on a batch that it draws itself."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.config.schema import Config
from maze_jax.devices import parallel, shards
from maze_jax.nn.cost import product_flops
from maze_jax.nn.spec import Parameters, count_values, in_precision
from maze_jax.training import packing
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.training.optimizer import make_optimizer
from maze_jax.trees import take

T = TypeVar("T")
INIT_STREAM, _STEP_STREAM = 0, 1
STEPS_SCOPE = "steps"  # Names the loop over one block of drawn batches, in a profile or a compiled program.
_MAX_PACKED = 1 << 25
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
        self._optimizer = make_optimizer(config, objective.updates_per_batch, in_pmap=True)
        self.metric_names = ("loss", "grad_norm", *objective.metric_names)
        self.max_steps = min(config.steps_per_call, objective.max_steps_per_call)
        self._block = min(objective.prefetch_steps, self.max_steps)
        self._capacity = -(-self.max_steps // self._block) * self._block
        self._rows = parallel.host_rows(config.batch_size)
        self._device_rows = parallel.distribute(np.array(self._rows, np.int32).reshape(jax.local_device_count(), -1))
        needed = {name: array for name, array in frozen.items() if objective.needs(name)}
        self._needed, self._constants = parallel.replicate((needed, objective.constants()))
        self.frozen = frozen | self._needed
        self.sample: Tree = ()  # Of the last step taken.
        self._seed = parallel.replicate(np.uint32(config.seed))  # An argument, so that seeds share a program.
        self._parts = _parts(config, objective, self._device_rows.shape[1])
        self._config = config
        self._call: Tree = None  # Made for the first state, whose structure says what is sharded.

    def host_batch(self, steps: range) -> object:
        """The host's part of these steps' batches, on the devices."""

        def by_device(column: np.ndarray) -> np.ndarray:
            column = column[np.minimum(np.arange(self._capacity), len(steps) - 1)]
            return column.reshape(self._capacity, *self._device_rows.shape, *column.shape[2:]).swapaxes(0, 1)

        host_batch = self._objective.host_batch(steps, self._rows)
        return parallel.distribute(jax.tree.map(by_device, host_batch))

    def __call__(self, state: State, host_batch: object, count: int) -> tuple[State, np.ndarray]:
        """Takes `count` steps, and gives each step's (sum, weight) of each metric: [count, metrics, 2]."""
        self._call = self._call or self.program(state)
        with jax.transfer_guard("disallow"):
            arrays, metrics, self.sample = self._call(*self.arguments(state, host_batch, count))
            return jax.tree.unflatten(jax.tree.structure(state), arrays), jax.device_get(metrics)[:count]

    def arguments(self, state: State, host_batch: object, count: int) -> tuple:
        """Of `program`."""
        shared = self._needed, self._constants, self._seed, parallel.replicate(np.int32(count))
        return state, shared, (self._device_rows, host_batch)

    def program(self, state: State, devices: Sequence[Tree] | None = None) -> Tree:
        """The pmapped call, which gives the next state's leaves. `devices` may be such as can only be compiled for."""

        @in_precision(self._config)
        def advance(state: State, *arguments: Tree) -> tuple:
            after, *rest = self._advance(packing.pack(state) if _packs(self._config, state) else state, *arguments)
            # Across hosts, pmap must hash its results' axes, and a dictionary has no hash.
            return tuple(jax.tree.leaves(packing.unpack(after))), *rest

        axes = shards.axes(state)
        flat_axes = tuple(jax.tree.leaves(axes, lambda axis: axis is None))
        return parallel.pmap_update(advance, axes, (flat_axes, None, None), devices)

    def device_bytes(self, state: State, host_batch: object) -> int:
        """What XLA plans for one call on each device: its arguments, its results and its working memory."""
        self._call = self._call or self.program(state)
        plan = self._call.lower(*self.arguments(state, host_batch, 0)).compile().memory_analysis()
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

        trainable = shards.shapes(state.trainable)
        batch, keys = jax.eval_shape(draw, Weights(trainable, self.frozen), self._constants, host_batch)
        return product_flops(jax.make_jaxpr(jax.grad(total))(trainable, self.frozen, batch, keys).jaxpr) / len(keys)

    def _advance(self, state: State, shared: tuple, own: tuple) -> _Carry:
        (frozen, constants, seed, count), (rows, host_batch) = shared, own
        stream = jax.random.fold_in(jax.random.key(seed), _STEP_STREAM)

        def run_block(block: jax.Array, carry: _Carry) -> _Carry:
            begin, weights = block * self._block, Weights(shards.whole(packing.unpack(carry[0].trainable)), frozen)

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

            with jax.named_scope(STEPS_SCOPE):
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
        gradient, sums = self._accumulate(Weights(state.trainable, frozen), batch, row_keys)
        gradient, sums = (
            (gradient, parallel.total(sums)) if shards.any_in(gradient) else parallel.total((gradient, sums))
        )
        gradient = jax.tree.map(lambda x: x / jnp.maximum(sums[0, 1], 1e-30), gradient)
        updates, optimizer = self._optimizer.update(gradient, state.optimizer, state.trainable)
        trainable: Tree = optax.apply_updates(state.trainable, updates)
        metrics = sums.at[1].set(jnp.stack([shards.norm(gradient), 1.0]))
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
            trainable = packing.unpack(trainable)
            trainable = {name: x if self._objective.gathers(name) else shards.whole(x) for name, x in trainable.items()}
            result = loss(Weights(trainable, weights.frozen), batch, row_keys)
            pairs = [(result.total, result.weight), (0, 0), *(result.metrics[n] for n in self._objective.metric_names)]
            return result.total, jnp.array(pairs, jnp.float32)

        index, losses = self._objective.losses(batch)
        if shards.any_in(weights.trainable):  # The devices gather together, so all take the widest one's loss.
            index = jax.lax.pmax(index, parallel.AXIS)
        branches = [jax.grad(functools.partial(total, loss), has_aux=True) for loss in losses]
        return jax.lax.switch(index, branches, weights.trainable)


def _parts(config: Config, objective: Objective, rows: int) -> int:
    """In how many parts a device takes its rows: `microbatches` or, where that is faster on a CPU, a multiple."""
    parts = config.microbatches
    if not platforms.choices().fits_cache:
        return parts
    flops = objective.flops_per_example()
    most = objective.max_rows_on_cpu or (_FLOPS_IN_CACHE / flops if flops else rows)
    return next((count for count in range(parts, rows, parts) if rows % count == 0 and rows // count <= most), rows)


def _packs(config: Config, state: State) -> bool:
    """Muon needs its matrices apart, and a large model cannot spare the second copy."""
    if not platforms.choices().saves_launches or config.optimizer.name != "adamw" or shards.any_in(state):
        return False
    return {x.dtype.name for x in state.trainable.values()} == {"float32"} and count_values(
        state.trainable
    ) <= _MAX_PACKED


def _map_steps(draw: Callable[[jax.Array, object], T], steps: jax.Array, host_batch: object) -> T:
    """`vmap`, except for one step: under `vmap`, a sampler's loop would copy its whole cache for every token."""
    if len(steps) > 1:
        return jax.vmap(draw)(steps, host_batch)
    return jax.tree.map(lambda x: x[None], draw(steps[0], jax.tree.map(lambda x: x[0], host_batch)))


def placed_state(
    config: Config, trainable: Parameters, step: int = 0, optimizer: optax.OptState | None = None
) -> State:
    """A state on the devices. Without the optimiser's, that is made there, so that no device holds all of it."""
    place = shards.scatter if config.shard_weights else parallel.replicate
    count: Tree = np.int32(step)
    state = place(State(count, trainable, optimizer or ()))
    if optimizer is not None:
        return state
    init = make_optimizer(config).init
    places = shards.shardings(jax.eval_shape(init, state.trainable))
    return state._replace(optimizer=jax.jit(init, out_shardings=places)(state.trainable))
