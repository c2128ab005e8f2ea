"""The optimiser and its schedule."""

import optax

from maze_jax.config.schema import Config
from maze_jax.models.parameters import Parameters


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


def make_optimizer(config: Config) -> optax.GradientTransformation:
    settings, schedule = config.optimizer, make_schedule(config)
    if settings.name == "muon":
        update = optax.contrib.muon(
            schedule,
            weight_decay=settings.weight_decay,
            adam_b1=settings.b1,
            adam_b2=settings.b2,
            muon_weight_dimension_numbers=_matrices,
        )
    else:
        update = optax.adamw(schedule, b1=settings.b1, b2=settings.b2, weight_decay=settings.weight_decay)
    clip = optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity()
    return optax.chain(clip, update)


def _matrices(parameters: Parameters) -> dict[str, optax.contrib.MuonDimensionNumbers | None]:
    """Muon takes the layers' matrices. Embeddings, biases and norms go to Adam."""
    return {name: optax.contrib.MuonDimensionNumbers() if name.endswith("kernel") else None for name in parameters}
