"""The training step, and the compiled call that takes many of them on every device."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax import platforms
from maze_jax.aliases import Json, Tree
from maze_jax.config.schema import Config
from maze_jax.devices import parallel, shards
from maze_jax.devices.parallel import AXIS
from maze_jax.errors import InputError
from maze_jax.nn.spec import Parameters, count_values, in_precision
from maze_jax.training import packing
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.training.optimizer import make_optimizer

INIT_STREAM = 0  # Each use of the seed has a random stream of its own.
_STEP_STREAM = 1
STEPS_SCOPE = "steps"  # Names the loop over one block of drawn batches, in a profile or a compiled program.
_MAX_PACKED = 1 << 25  # A larger model cannot spare a second copy of its parameters.
_FLOPS_IN_CACHE = 1.5e9  # The cost of the largest gradient whose activations still fit the cache of a CPU.


class State(NamedTuple):
    step: jax.Array
    trainable: Parameters
    optimizer: optax.OptState


class Steps(NamedTuple):
    """The outcome of one compiled call.

    Attributes:
        metrics: [steps, metrics, 2], a sum and a weight for each of `Learner.metric_names`.
        samples: lines for `samples.jsonl`, from the last step.
        failure: why the call took fewer steps than it was asked to. The state is still good.
    """

    state: State
    metrics: np.ndarray
    samples: Sequence[Json] = ()
    failure: str | None = None


class Learner:
    """Minimises an objective. The result does not depend on how the steps are cut into calls, or on the devices.

    Read it from the top: `train_step` is one step, and `advance` takes many. A subclass can replace the step.
    """

    def __init__(self, config: Config, objective: Objective, frozen: Parameters, updates_per_step: int = 1) -> None:
        self.config = config
        self.objective = objective
        self.optimizer = make_optimizer(config, updates_per_step, in_pmap=True)
        self.metric_names = ("loss", "grad_norm", *objective.metric_names)
        self.max_steps = min(config.steps_per_call, objective.max_steps_per_call)
        self.block_size = min(objective.prefetch_steps, self.max_steps)
        # The arrays of a call have room for whole blocks, however many steps it takes.
        self._capacity = -(-self.max_steps // self.block_size) * self.block_size

        self.host_rows = parallel.host_rows(config.batch_size)
        rows = np.array(self.host_rows, np.int32).reshape(jax.local_device_count(), -1)
        self._microbatches = _count_microbatches(config, objective, rows.shape[1])
        self._replicated = parallel.local_sharding(split=False)
        self._distributed = parallel.local_sharding(split=True)
        self._rows = jax.device_put(rows, self._distributed)
        # The seed is an argument of the program, so that all seeds share one compilation.
        inputs = frozen, objective.constants(), np.uint32(config.seed)
        self._frozen, self._constants, self._seed = jax.device_put(inputs, self._replicated)
        self.frozen = self._frozen
        self._program: Tree = None

    def train_step(
        self, state: State, frozen: Parameters, batch: Tree, row_keys: jax.Array
    ) -> tuple[State, jax.Array, Tree]:
        """Takes one step on this device's rows. Returns the next state, the metrics and any `aux` arrays."""
        gradients, sums = self.compute_gradients(Weights(state.trainable, frozen), batch, row_keys)
        state, metrics = self.apply_gradients(state, gradients, sums)
        return state._replace(step=state.step + 1), metrics, ()

    def compute_gradients(self, weights: Weights, batch: Tree, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
        """Returns the gradients and the metrics, summed over this device's rows."""

        def loss_fn(loss: Callable[..., Loss], batch: Tree, row_keys: jax.Array, trainable: Tree) -> Tree:
            result = loss(Weights(self._for_loss(trainable), weights.frozen), batch, row_keys)
            return result.total, self._stack_metrics(result)

        def gradients_of(batch: Tree, row_keys: jax.Array) -> tuple[Parameters, jax.Array]:
            # Batches of different widths have a loss each, so that a narrow one does not pay for the widest.
            index, losses = self.objective.losses(batch)
            if self.config.shard_weights:  # The devices gather weights together, so all take the same branch.
                index = jax.lax.pmax(index, AXIS)
            branches = [jax.grad(functools.partial(loss_fn, loss, batch, row_keys), has_aux=True) for loss in losses]
            return jax.lax.switch(index, branches, weights.trainable)

        if self._microbatches == 1:
            return gradients_of(batch, row_keys)

        def accumulate(totals: Tree, microbatch: Tree) -> tuple[Tree, None]:
            return jax.tree.map(jnp.add, totals, gradients_of(*microbatch)), None

        microbatches = jax.tree.map(lambda x: x.reshape(self._microbatches, -1, *x.shape[1:]), (batch, row_keys))
        zeros = optax.tree.zeros_like(weights.trainable), jnp.zeros((len(self.metric_names), 2))
        return jax.lax.scan(accumulate, zeros, microbatches)[0]

    def apply_gradients(self, state: State, gradients: Tree, sums: jax.Array) -> tuple[State, jax.Array]:
        """Averages over all devices, and updates the weights. Returns the state and the metrics."""
        if self.config.shard_weights:  # The gradient of a gathered array is summed over the devices already.
            sums = jax.lax.psum(sums, AXIS)
        else:
            gradients, sums = jax.lax.psum((gradients, sums), AXIS)
        loss_weight = jnp.maximum(sums[0, 1], 1e-30)
        gradients = jax.tree.map(lambda x: x / loss_weight, gradients)

        updates, optimizer_state = self.optimizer.update(gradients, state.optimizer, state.trainable)
        trainable: Tree = optax.apply_updates(state.trainable, updates)

        grad_norm = shards.norm(gradients) if self.config.shard_weights else optax.tree.norm(gradients)
        metrics = sums.at[1].set(jnp.stack([grad_norm, 1.0]))
        return State(state.step, trainable, optimizer_state), metrics

    def draw_batch(
        self, seed: jax.Array, rows: jax.Array, constants: Tree, weights: Weights, step: jax.Array, host_batch: Tree
    ) -> tuple[Tree, jax.Array]:
        """Returns a step's batch and its keys for the loss."""
        step_key, draw_keys, loss_keys = step_keys(seed, step, rows)
        return self.objective.draw(BatchInputs(step_key, rows, draw_keys, host_batch, constants, weights)), loss_keys

    def train_steps(self, state: State, shared: Tree, per_device: Tree) -> tuple[State, jax.Array, Tree]:
        """Takes `count` steps on one device. The batches of a block of steps are drawn together, which is faster."""
        frozen, constants, seed, count = shared
        rows, host_batches = per_device

        def run_block(block: jax.Array, carry: Tree) -> Tree:
            state = carry[0]
            begin = block * self.block_size
            draw = functools.partial(self.draw_batch, seed, rows, constants, self._for_drawing(state, frozen))
            steps = state.step + jnp.arange(self.block_size)
            from_host = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, begin, self.block_size), host_batches)
            batches = _map_steps(draw, steps, from_host)

            def run_step(offset: jax.Array, carry: Tree) -> Tree:
                state, all_metrics, _ = carry
                batch, row_keys = jax.tree.map(lambda x: x[offset], batches)
                state, metrics, aux = self.train_step(state, frozen, batch, row_keys)
                return state, all_metrics.at[begin + offset].set(metrics), aux

            with jax.named_scope(STEPS_SCOPE):
                return jax.lax.fori_loop(0, jnp.minimum(count - begin, self.block_size), run_step, carry)

        blocks = -(-count // self.block_size)
        no_metrics = jnp.zeros((self._capacity, len(self.metric_names), 2))
        state, metrics, aux = jax.lax.fori_loop(0, blocks, run_block, (state, no_metrics, self.blank_aux()))
        # pmap does not check that an unmapped result is the same everywhere, so all devices take the first one's.
        aux = jax.lax.psum(jax.tree.map(lambda x: jnp.where(rows[0] == 0, x, 0), aux), AXIS)
        return state, metrics, aux

    def advance(self, state: State, host_batches: Sequence[Tree], count: int) -> Steps:
        """Takes `count` steps in one compiled call. `host_batches` has an entry for each, and `state` is donated."""
        arguments = self.arguments(state, host_batches, count)
        with jax.transfer_guard("disallow"):
            leaves, metrics, aux = self.program(state)(*arguments)
            metrics, aux = jax.device_get((metrics, aux))
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)
        return self.finish_call(state, metrics[:count], aux)

    def blank_aux(self) -> Tree:
        """Returns zeros in the shapes of the `aux` result of `train_step`."""
        return ()

    def finish_call(self, state: State, metrics: np.ndarray, aux: Tree) -> Steps:
        """Runs on the host after each compiled call, with the `aux` result of its last step."""
        return Steps(state, metrics)

    def arguments(self, state: State, host_batches: Sequence[Tree], count: int) -> tuple:
        """Returns the arguments for the compiled call."""

        def by_device(*arrays: np.ndarray) -> np.ndarray:
            padded = np.stack(arrays)[np.minimum(np.arange(self._capacity), len(arrays) - 1)]
            return padded.reshape(self._capacity, *self._rows.shape, *padded.shape[2:]).swapaxes(0, 1)

        from_host = jax.device_put(jax.tree.map(by_device, *host_batches), self._distributed)
        shared = self._frozen, self._constants, self._seed, jax.device_put(np.int32(count), self._replicated)
        return state, shared, (self._rows, from_host)

    def program(self, state: State, devices: Sequence[Tree] | None = None) -> Tree:
        """Returns `train_steps` under pmap, made at the first call. `devices` need not be able to run it."""
        if self._program is not None and devices is None:
            return self._program
        packs = _packs_parameters(self.config, state)

        @in_precision(self.config)
        def advance(state: State, shared: Tree, per_device: Tree) -> tuple:
            state, metrics, aux = self.train_steps(packing.pack(state) if packs else state, shared, per_device)
            # Across hosts, pmap must hash its results' axes, and a dictionary has no hash.
            leaves = tuple(jax.tree.leaves(packing.unpack(state) if packs else state))
            return leaves, metrics, aux

        state_axes = shards.axes(state) if self.config.shard_weights else jax.tree.map(lambda _: None, state)
        leaf_axes = tuple(jax.tree.leaves(state_axes, lambda axis: axis is None))
        program = jax.pmap(
            advance,
            AXIS,
            in_axes=(state_axes, None, 0),
            out_axes=(leaf_axes, None, None),
            devices=devices,
            donate_argnums=0,
        )
        if devices is None:
            self._program = program
        return program

    def _for_loss(self, trainable: Tree) -> Parameters:
        """Returns the weights as the loss takes them: by name, and whole unless it gathers them itself."""
        if isinstance(trainable, packing.Packed):
            return packing.unpack(trainable)
        if self.config.shard_weights:
            return {name: x if self.objective.gathers(name) else shards.whole(x) for name, x in trainable.items()}
        return trainable

    def _for_drawing(self, state: State, frozen: Parameters) -> Weights:
        trainable = shards.whole(state.trainable) if self.config.shard_weights else self._for_loss(state.trainable)
        return Weights(trainable, frozen)

    def _stack_metrics(self, loss: Loss) -> jax.Array:
        """Returns [metrics, 2], in the order of `metric_names`. `apply_gradients` fills in the gradient's norm."""
        if set(loss.metrics) != set(self.objective.metric_names):
            raise InputError(
                f"the loss of {type(self.objective).__name__} has the metrics {sorted(loss.metrics)}, "
                f"but its metric_names are {sorted(self.objective.metric_names)}"
            )
        pairs = [(loss.total, loss.weight), (0, 0), *(loss.metrics[name] for name in self.objective.metric_names)]
        for name, pair in zip(self.metric_names, pairs, strict=True):
            chex.assert_rank(list(pair), 0, custom_message=f"{name} must be two scalars: a sum and a weight")
        return jnp.array(pairs, jnp.float32)


def step_keys(seed: jax.Array, step: jax.Array, rows: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns a step's own key, and each row's keys for drawing and for the loss. They depend on nothing else."""
    stream = jax.random.fold_in(jax.random.key(seed), _STEP_STREAM)
    step_key, draw_key, loss_key = jax.random.split(jax.random.fold_in(stream, step), 3)
    key_for_each_row = jax.vmap(jax.random.fold_in, (None, 0))
    return step_key, key_for_each_row(draw_key, rows), key_for_each_row(loss_key, rows)


def initial_state(
    config: Config, trainable: Parameters, step: int = 0, optimizer_state: optax.OptState | None = None
) -> State:
    """Puts a state on the devices. A new optimiser state is made there, so that no device holds all of it."""
    place = shards.scatter if config.shard_weights else parallel.replicate
    step_array: Tree = np.int32(step)
    # An array made from a Python number has a weak type. A step would change that type, and so be compiled again.
    arrays: Tree = jax.tree.map(np.asarray, trainable)
    state = place(State(step_array, arrays, optimizer_state or ()))
    if optimizer_state is not None:
        return state
    init = make_optimizer(config).init
    shardings = shards.shardings(jax.eval_shape(init, state.trainable))
    return state._replace(optimizer=jax.jit(init, out_shardings=shardings)(state.trainable))


def _count_microbatches(config: Config, objective: Objective, rows: int) -> int:
    """Returns `config.microbatches` or, on a CPU, its smallest multiple whose microbatches fit the cache."""
    if not platforms.choices().fits_cache:
        return config.microbatches
    flops = objective.flops_per_example()
    max_rows = objective.max_rows_on_cpu or (_FLOPS_IN_CACHE / flops if flops else rows)
    for count in range(config.microbatches, rows, config.microbatches):
        if rows % count == 0 and rows // count <= max_rows:
            return count
    return rows


def _packs_parameters(config: Config, state: State) -> bool:
    """Returns whether the optimiser should see one vector, which saves kernels. Muon needs its matrices apart."""
    if config.optimizer.name != "adamw" or config.shard_weights or not platforms.choices().saves_launches:
        return False
    is_float32 = all(array.dtype == jnp.float32 for array in state.trainable.values())
    return is_float32 and count_values(state.trainable) <= _MAX_PACKED


def _map_steps(draw: Callable[[jax.Array, Tree], Tree], steps: jax.Array, host_batches: Tree) -> Tree:
    """Is `vmap`, except for one step: under `vmap`, a sampler's loop would copy its whole cache for every token."""
    if len(steps) > 1:
        return jax.vmap(draw)(steps, host_batches)
    drawn = draw(steps[0], jax.tree.map(lambda x: x[0], host_batches))
    return jax.tree.map(lambda x: x[None], drawn)
