"""The optimiser and its schedule: AdamW, or Muon for the matrices with Adam for the rest.

Our Muon has the results and the state of `optax.contrib.muon`, but works on many matrices at once and on sharded
ones. Optax runs a loop for each matrix, which is half of the kernels of a small model's step.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from optax.contrib import MuonDimensionNumbers, MuonState

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.config.schema import Config
from maze_jax.devices import shards
from maze_jax.devices.parallel import AXIS
from maze_jax.nn.spec import Parameters, is_adapter

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
_MAX_BATCHED_SIDE = 1024  # A larger matrix keeps a device busy by itself.

MatrixAxes = Mapping[str, MuonDimensionNumbers]


def make_schedule(config: Config) -> optax.Schedule:
    """Returns the learning rate at each step: a linear warm-up, and then the config's schedule."""
    peak = config.optimizer.learning_rate
    warmup = min(config.optimizer.warmup_steps, config.steps // 2)
    after_warmup = {
        "constant": optax.constant_schedule(peak),
        "cosine": optax.cosine_decay_schedule(peak, config.steps - warmup),
        "linear": optax.linear_schedule(peak, 0.0, config.steps - warmup),
    }[config.optimizer.schedule]
    if not warmup:
        return after_warmup
    return optax.join_schedules([optax.linear_schedule(peak / (warmup + 1), peak, warmup), after_warmup], [warmup])


def make_optimizer(config: Config, updates_per_step: int = 1, *, in_pmap: bool = False) -> optax.GradientTransformation:
    """Returns the config's optimiser, after clipping. The layout of its state is that of stored checkpoints."""
    settings = config.optimizer
    by_step = make_schedule(config)
    schedule = by_step if updates_per_step == 1 else lambda count: by_step(count // updates_per_step)
    norm = shards.norm if config.shard_weights else optax.tree.norm

    def clip(gradients: Tree, _: Tree) -> Tree:
        return optax.tree.scale(jnp.minimum(settings.clip_norm / norm(gradients), 1), gradients)

    if settings.name == "adamw":
        optimizer = optax.adamw(schedule, b1=settings.b1, b2=settings.b2, weight_decay=settings.weight_decay)
    else:
        optimizer = _muon(config, schedule, in_pmap)
    return optax.chain(optax.stateless(clip) if settings.clip_norm else optax.identity(), optimizer)


def matrix_axes(name: str, parameters: Parameters) -> MuonDimensionNumbers | None:
    """Returns a kernel's axes of inputs and of outputs, or None for what Adam takes: embeddings, biases and norms.

    A convolution's window counts as inputs.
    """
    shape = parameters[name].shape
    if not name.endswith("kernel") or len(shape) < 2:
        return None
    has_heads = len(shape) == 3 and name.endswith(("query.kernel", "key.kernel", "value.kernel"))
    stacked = 0
    outputs = 2 if has_heads else 1
    # A bias shows which leading axes stack several layers, and which trailing ones are outputs.
    bias = parameters.get(name.removesuffix("kernel") + "bias")
    if bias is not None and bias.ndim < len(shape):
        for leading in range(bias.ndim):
            trailing = bias.ndim - leading
            if shape[:leading] + shape[-trailing:] == bias.shape:
                stacked = leading
                outputs = trailing
                break
    axes = tuple(range(len(shape)))
    return MuonDimensionNumbers(axes[stacked:-outputs], axes[-outputs:])


def _muon(config: Config, schedule: optax.Schedule, in_pmap: bool) -> optax.GradientTransformation:
    settings = config.optimizer

    def for_parameters(parameters: Tree) -> optax.GradientTransformation:
        all_axes = {name: matrix_axes(name, parameters) for name in parameters}
        matrices = {name: axes for name, axes in all_axes.items() if axes}
        if settings.name == "muon_lora":
            matrices |= dict.fromkeys(filter(is_adapter, parameters), MuonDimensionNumbers())
        muon = optax.chain(
            _scale_by_muon(matrices, is_sharded=config.shard_weights, in_pmap=in_pmap),
            optax.identity(),  # Optax has a stage here, and the stored state keeps its place.
            optax.add_decayed_weights(settings.weight_decay),
            optax.scale_by_learning_rate(schedule),
        )
        adam = optax.adamw(schedule, settings.b1, settings.b2, weight_decay=0.0, nesterov=True)
        labels = {name: "muon" if name in matrices else "adam" for name in parameters}
        return optax.partition({"muon": muon, "adam": adam}, labels)

    # The optimiser needs the parameters' names, so it is made when it first sees them.
    def init(parameters: Tree) -> optax.OptState:
        return for_parameters(parameters).init(parameters)

    def update(gradients: Tree, state: Tree, parameters: Tree = None) -> tuple[Tree, optax.OptState]:
        return for_parameters(parameters).update(gradients, state, parameters)

    return optax.GradientTransformation(init, update)


def _scale_by_muon(axes: MatrixAxes, *, is_sharded: bool, in_pmap: bool) -> optax.GradientTransformation:
    """Returns Nesterov's momentum, made orthogonal, for the arrays that `axes` names."""

    def init(parameters: Tree) -> MuonState:
        return MuonState(jnp.int32(0), optax.tree.zeros_like(parameters), jnp.asarray(_NEWTON_SCHULZ_COEFFICIENTS))

    def update(gradients: Tree, state: Tree, parameters: Tree = None) -> tuple[Tree, MuonState]:
        momentum = optax.tree.update_moment(gradients, state.mu, _MOMENTUM, 1)
        count = state.count + 1
        nesterov = jax.tree.map(
            lambda old, new: _MOMENTUM * old + (1 - _MOMENTUM) * new,
            optax.tree.bias_correction(momentum, _MOMENTUM, count + 1),
            optax.tree.bias_correction(gradients, _MOMENTUM, count),
        )
        matrices = {name: shards.whole(nesterov[name]) if is_sharded else nesterov[name] for name in axes}
        if in_pmap and jax.device_count() > 1 and not platforms.choices().saves_launches:
            updates = _orthogonalize_across_devices(matrices, axes)
        else:
            updates = _orthogonalize(matrices, axes)
        if is_sharded:
            updates = {name: shards.held_like(nesterov[name], array) for name, array in updates.items()}
        return nesterov | updates, state._replace(count=count, mu=momentum)

    return optax.GradientTransformation(init, update)


def _orthogonalize_across_devices(matrices: Parameters, axes: MatrixAxes) -> Parameters:
    """Gives each device some of the matrices. On a CPU they are a fifth of a small model's step."""
    shares: list[Parameters] = [{} for _ in range(jax.device_count())]
    for name in sorted(matrices, key=lambda name: -matrices[name].size):
        lightest = min(shares, key=lambda share: sum(array.size for array in share.values()))
        lightest[name] = matrices[name]
    zeros = {name: jnp.zeros_like(array) for name, array in matrices.items()}
    branches = [lambda share=share: zeros | _orthogonalize(share, axes) for share in shares]
    return jax.lax.psum(jax.lax.switch(jax.lax.axis_index(AXIS), branches), AXIS)


def _orthogonalize(matrices: Parameters, axes: MatrixAxes) -> Parameters:
    """Turns every matrix to be wide, and runs those that are alike as one batch."""
    batches = defaultdict(list)
    wide = {}
    is_tall = {}
    for name, array in matrices.items():
        inputs, outputs = (math.prod(array.shape[axis] for axis in np.atleast_1d(side)) for side in axes[name])
        stack = array.reshape(-1, inputs, outputs)  # Stacked layers come first, and outputs last.
        is_tall[name] = inputs > outputs
        wide[name] = stack.mT if is_tall[name] else stack
        # An accelerator pads all small matrices into one batch. A CPU would pay for the padding.
        kind = () if platforms.choices().saves_launches else wide[name].shape[1:]
        batches[name if max(inputs, outputs) > _MAX_BATCHED_SIDE else kind].append(name)

    results = {}
    for names in batches.values():
        for name, stack in zip(names, _newton_schulz([wide[name] for name in names]), strict=True):
            stack = stack.mT if is_tall[name] else stack * math.sqrt(stack.shape[2] / stack.shape[1])
            results[name] = stack.reshape(matrices[name].shape)
    return results


def _newton_schulz(stacks: Sequence[jax.Array]) -> list[jax.Array]:
    """Orthogonalises stacks of shape [N, rows, columns] together. Padding with zeros changes nothing in them."""
    rows, columns = np.max([stack.shape[1:] for stack in stacks], 0)
    padded = [jnp.pad(stack, [(0, 0), (0, rows - stack.shape[1]), (0, columns - stack.shape[2])]) for stack in stacks]
    x = jnp.concatenate(padded)
    x /= jnp.linalg.norm(x, axis=(1, 2), keepdims=True) + 1e-8
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS

    def iterate(_: jax.Array, x: jax.Array) -> jax.Array:
        gram = x @ x.mT
        return linear * x + (cubic * gram + quintic * (gram @ gram)) @ x

    x = jax.lax.fori_loop(0, _NEWTON_SCHULZ_ITERATIONS, iterate, x, unroll=platforms.choices().saves_launches)
    parts = jnp.split(x, np.cumsum([len(stack) for stack in stacks])[:-1])
    return [part[:, : stack.shape[1], : stack.shape[2]] for part, stack in zip(parts, stacks, strict=True)]
