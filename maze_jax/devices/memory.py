"""Refusing, before anything is allocated, a size that cannot fit. These are lower bounds: activations come on top."""

import dataclasses
import os
from collections.abc import Iterable

import jax

from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.nn.spec import Shapes

_COPIES = 3  # A trainable array has a gradient and at least one moment.


def check_weights_fit(config: Config, shapes: Shapes, trainable: Iterable[str]) -> None:
    sizes = {name: like.size * like.dtype.itemsize for name, like in shapes.items()}
    parts = jax.device_count() if config.shard_weights else 1  # Scoring still takes one whole copy.
    needed = sum(sizes.values()) + (_COPIES - 1) * sum(sizes[name] for name in trainable) // parts
    model = config.model  # type: ignore[attr-defined]
    raised = [
        f"config.model.{field.name} ({value:,})"
        for field in dataclasses.fields(model)
        if type(field.default) is int and type(value := getattr(model, field.name)) is int and value > field.default
    ]
    _check(needed, f"a model with {' and '.join(raised)}" if raised else f"the model {model.name}")


def check_batch_fits(config: Config, row_bytes: int) -> None:
    """Refuses a batch that is too large. `row_bytes` is what a device holds at once for each of its rows."""
    _check(config.batch_size // jax.device_count() * row_bytes, f"config.batch_size ({config.batch_size:,})")


def _check(needed: int, subject: str) -> None:
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // jax.local_device_count()
    statistics = jax.local_devices()[0].memory_stats() or {}
    limit = statistics.get("bytes_limit") or host
    if needed > limit:
        raise InputError(
            f"{subject} needs over {needed / 2**30:,.1f} GiB on each device, which has {limit / 2**30:,.1f}"
        )
