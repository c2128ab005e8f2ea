"""The optimiser and its schedule."""

import optax

from maze_jax.config.schema import Config
from maze_jax.nn.spec import Parameters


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


def make_optimizer(config: Config, updates_per_step: int = 1) -> optax.GradientTransformation:
    settings, by_step = config.optimizer, make_schedule(config)
    schedule = by_step if updates_per_step == 1 else lambda count: by_step(count // updates_per_step)

    def muon(parameters: Parameters) -> optax.GradientTransformation:
        axes = {name: matrix_axes(name, parameters) for name in parameters}
        return optax.contrib.muon(
            schedule,
            weight_decay=settings.weight_decay,
            adam_b1=settings.b1,
            adam_b2=settings.b2,
            muon_weight_dimension_numbers=lambda _: axes,
        )

    if settings.name == "muon":  # Made late, since Optax would show `matrix_axes` the kernels without their biases.
        update = optax.GradientTransformation(
            lambda parameters: muon(parameters).init(parameters),
            lambda gradient, state, parameters: muon(parameters).update(gradient, state, parameters),  # type: ignore[arg-type, misc]
        )
    else:
        update = optax.adamw(schedule, b1=settings.b1, b2=settings.b2, weight_decay=settings.weight_decay)
    clip = optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity()
    return optax.chain(clip, update)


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
