"""The optimiser and its schedule."""

import jax.numpy as jnp
import optax

from maze_jax.aliases import Tree
from maze_jax.config.schema import Config
from maze_jax.devices import shards
from maze_jax.nn.spec import Parameters
from maze_jax.training.muon import scale_by_muon


def make_schedule(config: Config) -> optax.Schedule:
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
    settings, by_step = config.optimizer, make_schedule(config)
    schedule = by_step if updates_per_step == 1 else lambda count: by_step(count // updates_per_step)

    def muon(parameters: Tree) -> optax.GradientTransformation:
        axes = {name: own for name in parameters if (own := matrix_axes(name, parameters))}
        decay, descend = optax.add_decayed_weights(settings.weight_decay), optax.scale_by_learning_rate(schedule)
        return optax.partition(
            {
                "muon": optax.chain(
                    scale_by_muon(axes, in_pmap=in_pmap), optax.identity(), decay, descend
                ),  # Optax's stored places.
                "adam": optax.adamw(schedule, settings.b1, settings.b2, weight_decay=0.0, nesterov=True),
            },
            {name: "muon" if name in axes else "adam" for name in parameters},
        )

    def clip(gradient: Tree, _: Tree) -> Tree:
        return optax.tree.scale(jnp.minimum(settings.clip_norm / shards.norm(gradient), 1), gradient)

    if settings.name == "muon":  # Made late, since it needs the parameters' names.
        update = optax.GradientTransformation(
            lambda parameters: muon(parameters).init(parameters),
            lambda gradient, state, parameters: muon(parameters).update(gradient, state, parameters),  # type: ignore[arg-type, misc]
        )
    else:
        update = optax.adamw(schedule, b1=settings.b1, b2=settings.b2, weight_decay=settings.weight_decay)
    return optax.chain(optax.stateless(clip) if settings.clip_norm else optax.identity(), update)


def matrix_axes(name: str, parameters: Parameters) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon takes each kernel as a matrix of inputs by outputs. Embeddings, biases and norms go to Adam.

    A convolution's window counts as inputs. The bias shows which axes are outputs, and which stack several layers.
    """
    shape = parameters[name].shape
    if not name.endswith("kernel") or len(shape) < 2:
        return None
    has_heads = len(shape) == 3 and name.endswith(("query.kernel", "key.kernel", "value.kernel"))
    bias = parameters.get(name.removesuffix("kernel") + "bias")
    ends = (
        [(stacked, bias.ndim - stacked) for stacked in range(bias.ndim)]
        if bias is not None and bias.ndim < len(shape)
        else []
    )
    fitting = (
        (first, last) for first, last in ends if bias is not None and shape[:first] + shape[-last:] == bias.shape
    )
    stacked, outputs = next(fitting, (0, 1 + has_heads))
    axes = tuple(range(len(shape)))
    return optax.contrib.MuonDimensionNumbers(axes[stacked:-outputs], axes[-outputs:])
